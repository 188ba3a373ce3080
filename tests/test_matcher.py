"""With one scale the matcher equals cv2.BFMatcher, in every form of call."""

import cv2
import numpy as np
import pytest
from scenes import matched_points, photo, transfer, turned

from cvlearnedkp import InputError, create_matcher

RNG = np.random.default_rng(0)
QUERIES, TRAIN, MORE = (RNG.integers(4, size=(n, 12)).astype(np.float32) for n in (40, 90, 7))
MASK, MORE_MASK = (RNG.binomial(1, 0.5, (40, n)).astype(np.uint8) for n in (90, 7))
MASK[5] = MORE_MASK[5] = 0


def plain(result):
    if isinstance(result, cv2.DMatch):
        return result.queryIdx, result.trainIdx, result.imgIdx, result.distance
    assert type(result) is tuple
    return [plain(each) for each in result]


def by_row(result):
    """OpenCV leaves the order of ties within a radius open."""
    return [sorted(plain(row), key=lambda match: match[::-1]) for row in result]


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.match(QUERIES, TRAIN),
        lambda m: m.match(QUERIES.astype(np.uint8), TRAIN.astype(np.uint8)),
        lambda m: m.match(queryDescriptors=QUERIES / 4, trainDescriptors=TRAIN / 4, mask=MASK),
        lambda m: m.match(cv2.UMat(QUERIES), cv2.UMat(TRAIN)),
        lambda m: m.match(np.asfortranarray(QUERIES), TRAIN[::-2]),
        lambda m: m.match(None, TRAIN),
        lambda m: m.match(QUERIES),
        lambda m: m.knnMatch(QUERIES, 2),
        lambda m: m.knnMatch(QUERIES, TRAIN, 2),
        lambda m: m.knnMatch(QUERIES, MORE, k=50),
        lambda m: m.knnMatch(QUERIES, TRAIN[:0], k=2),
        lambda m: m.knnMatch(QUERIES, trainDescriptors=TRAIN, k=np.int64(3), mask=MASK),
        lambda m: m.knnMatch(QUERIES, TRAIN, 3, MASK, True),
    ],
)
def test_two_arrays(call):
    assert plain(call(create_matcher())) == plain(call(cv2.BFMatcher()))


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.match(QUERIES),
        lambda m: m.match(QUERIES, [MASK, MORE_MASK]),
        lambda m: m.knnMatch(QUERIES, 3),
        lambda m: m.knnMatch(QUERIES, k=3, masks=[MASK, MORE_MASK], compactResult=True),
        lambda m: m.match(QUERIES, MORE),
        lambda m: m.clone().match(QUERIES),
        lambda m: m.clone(emptyTrainData=True).match(QUERIES),
    ],
)
def test_stored_collection(call):
    ours, theirs = create_matcher(), cv2.BFMatcher()
    for matcher in (ours, theirs):
        matcher.add([TRAIN])
        matcher.add([MORE])
        matcher.train()
    assert plain(call(ours)) == plain(call(theirs))
    assert len(ours.getTrainDescriptors()) == 2 and not ours.empty()
    ours.clear()
    assert ours.empty()


@pytest.mark.parametrize("radius", [0.01, 4, float(np.sqrt(np.float32(19))), 1e30])
def test_radius_includes_its_bound(radius):
    wanted = by_row(cv2.BFMatcher().radiusMatch(QUERIES, TRAIN, radius, MASK))
    matcher = create_matcher(scales=2)
    assert list(map(plain, matcher.radiusMatch(QUERIES, TRAIN, radius, MASK))) == wanted
    matcher.add([TRAIN])
    compact = matcher.radiusMatch(QUERIES, maxDistance=radius, masks=[MASK], compactResult=True)
    assert list(map(plain, compact)) == [row for row in wanted if row]


def test_cross_check():
    a, b = (RNG.standard_normal((count, 9), np.float32).round(1) * 10 for count in (60, 80))
    a, b = a.round(), b.round()
    ours, theirs = create_matcher(cv2.NORM_L2, True), cv2.BFMatcher(cv2.NORM_L2, True)
    assert plain(ours.match(a, b)) == plain(theirs.match(a, b))
    assert plain(ours.knnMatch(a, b, k=1)) == plain(theirs.knnMatch(a, b, k=1))
    batch = ours.match_pairs([(a, None), (a, b)])
    assert [found.train.tolist() for found in batch] == [[], [m.trainIdx for m in ours.match(a, b)]]
    assert all(MASK[m.queryIdx, m.trainIdx] for m in ours.match(QUERIES, TRAIN, MASK))


def test_blank_images_match_nothing_and_keep_their_index():
    matcher = create_matcher()
    matcher.add([None, TRAIN[:0], QUERIES])
    assert matcher.match(QUERIES, None) == matcher.knnMatch(None, None, k=2) == ()
    assert matcher.knnMatch(QUERIES, None, k=2) == ((),) * 40
    assert plain(matcher.match(QUERIES[3:4])) == [(0, 3, 2, 0)]


def test_has_every_method_of_a_descriptor_matcher():
    matcher = create_matcher()
    assert isinstance(matcher, cv2.DescriptorMatcher)
    assert set(dir(cv2.BFMatcher())) - set(dir(matcher)) - {"__module__"} <= {"create", "save"}


@pytest.mark.parametrize("order", ["coarse-to-fine", "fine-to-coarse"])
def test_pruning_keeps_the_ratio_test_meaningful(detector, order):
    second, truth = turned(photo("motorcycle"), 40, 0.8)
    (keypoints_a, a), (keypoints_b, b) = (
        detector.detectAndCompute(image, None) for image in (photo("motorcycle"), second)
    )
    pruned, exact = (
        {plain(m): m for m, n in matcher.knnMatch(a, b, k=2) if m.distance < 0.75 * n.distance}
        for matcher in (create_matcher(scales=2, order=order), create_matcher())
    )
    assert len(pruned.keys() & exact) > 0.97 * len(exact)
    # The local block alone loses the true second neighbour more often.
    assert len(pruned) < (1.15 if order == "coarse-to-fine" else 1.2) * len(exact)
    xy_a, xy_b = matched_points(keypoints_a, keypoints_b, pruned.values())
    assert (np.linalg.norm(transfer(truth, xy_a) - xy_b, axis=1) < 3).mean() > 0.95


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.match(QUERIES.astype(float), TRAIN), "float32 or uint8"),
        (lambda m: m.match(QUERIES, TRAIN.astype(np.uint8)), "cannot be compared"),
        (lambda m: m.match(QUERIES, TRAIN[:, :5]), "cannot be compared"),
        (lambda m: m.match(QUERIES, TRAIN, MORE_MASK), "shape"),
        (lambda m: m.match(QUERIES, masks=[MASK]), "1 masks for 0"),
        (lambda m: m.knnMatch(QUERIES, TRAIN, k=0), "k must be at least 1"),
        (lambda m: m.knnMatch(QUERIES, TRAIN), "k, mask"),
        (lambda m: m.knnMatch(QUERIES, TRAIN, 2, compact=True), "compactResult"),
        (lambda m: m.add(TRAIN), "list"),
        (lambda m: m.add([TRAIN, TRAIN[:, :5]]), "cannot be compared"),
        (lambda m: create_matcher(crossCheck=True).knnMatch(QUERIES, TRAIN, 2), "k must be 1"),
        (lambda m: create_matcher(scales=5).match(QUERIES, TRAIN), "5 scales"),
        (lambda m: create_matcher(order="down"), "coarse-to-fine"),
        (lambda m: create_matcher(cv2.NORM_HAMMING), "NORM_L2"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call(create_matcher())
