import itertools

import cv2
import numpy as np
import pytest
from scenes import matched_points, photo, transfer, turned
from skimage import data

from cvlearnedkp import Features, InputError, _kernels, match_features, match_images


def test_a_scene_with_depth_gives_more_matches_than_the_ratio_test(detector):
    left, right, disparity = data.stereo_motorcycle()
    right, turn = turned(right, 100, 0.75)
    keypoints_a, keypoints_b, verified = match_images(left, right)
    pairs = cv2.BFMatcher().knnMatch(*(f.descriptors for f in detector.extract([left, right])), k=2)

    def errors(matches):
        a, b = matched_points(keypoints_a, keypoints_b, matches)
        a[:, 0] -= disparity[tuple(a.round().astype(int).T[::-1])]
        known = np.isfinite(a[:, 0])
        return np.linalg.norm(transfer(turn, a[known]) - b[known], axis=1)

    plain = errors([best for best, second in pairs if best.distance < 0.75 * second.distance])
    assert (errors(verified) < 3).sum() > 1.1 * (plain < 3).sum()
    assert (errors(verified) < 3).mean() > 0.8
    assert [m.distance for m in verified] == sorted(m.distance for m in verified)
    assert cv2.drawMatches(left, keypoints_a, right, keypoints_b, verified, None).any()


def test_swapping_gives_the_same_pairs_and_each_keypoint_once(image):
    other, _ = turned(image, 200, 1.2)
    forward = [(m.queryIdx, m.trainIdx) for m in match_images(image, other)[2]]
    assert forward == [(m.trainIdx, m.queryIdx) for m in match_images(other, image)[2]]
    assert len(dict(forward)) == len(set(dict(forward).values())) == len(forward) > 300


def test_unrelated_and_blank_images_give_next_to_nothing(detector):
    names = ["astronaut", "brick", "coffee", "gravel", "motorcycle", "page", "rocket"]
    features = detector.extract([*map(photo, names), np.zeros((50, 50), np.uint8)])
    assert max(len(match_features(a, b).query) for a, b in itertools.combinations(features, 2)) < 15


@pytest.mark.parametrize("seed", range(5))
def test_kernel_keeps_two_motions_and_rejects_what_disagrees(seed):
    rng = np.random.default_rng(seed)
    a = rng.uniform([0, 0, 6, 0], [800, 600, 12, 360], (1500, 4))
    moves = np.where(a[:, 0] < 400, 0.7 * np.exp(2j), 1.2 * np.exp(-1j))
    xy = (a[:, 0] + 1j * a[:, 1]) * moves + rng.normal(0, 0.3, 1500)
    b = np.column_stack([xy.real, xy.imag, a[:, 2] * abs(moves), a[:, 3] + np.angle(moves, True)])
    b[:300, :2] = rng.permutation(b[:300, :2])
    b[300:350, 2] *= 4
    b[350:400, 3] += 120
    rows = rng.permutation(1500).astype(np.int32)
    kept = rows[_kernels.verify_matches(np.float32(a), np.float32(b), rows, rows, 800)]
    assert (kept < 400).sum() <= 3 and (kept >= 400).sum() > 0.97 * 1100


def test_kernel_accepts_nothing_from_one_point_or_one_line():
    rows = np.arange(200, dtype=np.int32)
    for xs in (0 * rows, 3 * rows):
        frames = np.float32([[x, 5, 6, 0] for x in xs])
        assert not len(_kernels.verify_matches(frames, frames, rows, rows, 200))


def test_errors_name_the_cause(image):
    with pytest.raises(InputError, match="create_detector"):
        match_images(image, image, detector=cv2.SIFT_create())
    with pytest.raises(InputError, match="extract"):
        match_features(image, image)


@pytest.mark.parametrize("shape", [(2,), (1, 2, 128)])
def test_descriptors_that_are_not_rows_are_refused(shape):
    features = Features(np.ones((2, 2), np.float32), *np.ones((3, 2), np.float32), np.ones(shape))
    with pytest.raises(InputError, match="a row for each keypoint"):
        match_features(features, features)
