"""The shipped model finds true geometry, through the steps that SIFT scripts take."""

import cv2
import numpy as np
import pytest
from scenes import matched_points, photo, transfer, turned
from skimage import data

from cvlearnedkp import create_detector, match_features
from cvlearnedkp.archive import SHIPPED
from cvlearnedkp.model_file import shipped_models


def ratio_test(matcher, rows_a, rows_b):
    pairs = matcher.knnMatch(rows_a, rows_b, k=2)
    return [best for best, second in pairs if best.distance < 0.75 * second.distance]


def root(rows):
    return np.sqrt(rows / rows.sum(1, keepdims=True))


SCRIPTS = {
    "brute force": lambda a, b: ratio_test(cv2.BFMatcher(), a, b),
    "flann": lambda a, b: ratio_test(cv2.FlannBasedMatcher({"algorithm": 1, "trees": 5}, {}), a, b),
    "rootsift": lambda a, b: ratio_test(cv2.BFMatcher(), root(a), root(b)),
    "uint8": lambda a, b: ratio_test(cv2.BFMatcher(), a.astype(np.uint8), b.astype(np.uint8)),
    "threshold": lambda a, b: [m for m in cv2.BFMatcher().match(a, b) if m.distance < 200],
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_sift_scripts_recover_a_homography(detector, script):
    first = photo("motorcycle")
    second, truth = turned(first, 130, 0.7)
    second = (255 * (second / 255) ** 1.8).astype(np.uint8)
    (keypoints_a, rows_a), (keypoints_b, rows_b) = (
        detector.detectAndCompute(image, None) for image in (first, second)
    )
    matches = SCRIPTS[script](rows_a, rows_b)
    a, b = matched_points(keypoints_a, keypoints_b, matches)
    assert len(matches) > 300
    assert (np.linalg.norm(transfer(truth, a) - b, axis=1) < 3).mean() > 0.9
    found, _ = cv2.findHomography(a, b, cv2.RANSAC, 3)
    assert np.abs(transfer(found, a) - transfer(truth, a)).mean() < 0.5
    assert cv2.drawMatches(first, keypoints_a, second, keypoints_b, matches, None).any()


@pytest.mark.parametrize("model", ["fast", "accurate"])
@pytest.mark.parametrize(("degrees", "zoom"), [(45, 1), (90, 0.6), (180, 1.3), (290, 0.35)])
def test_angle_and_size_follow_the_camera(model, degrees, zoom):
    second, truth = turned(photo("motorcycle"), degrees, zoom)
    a, b = create_detector(model=model).extract([photo("motorcycle"), second])
    matches = ratio_test(cv2.BFMatcher(), a.descriptors, b.descriptors)
    i, j = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
    assert len(matches) > 100
    assert abs(np.median((b.angle[j] - a.angle[i]) % 360) - degrees) < 3
    assert 1 / 1.35 < np.median(b.size[j] / a.size[i]) / zoom < 1.35
    # A bias in the positions would show here, doubled by a half turn.
    assert np.abs(np.median(b.xy[j] - transfer(truth, a.xy[i]), axis=0)).max() < 0.25


def test_a_real_stereo_pair_gives_more_correct_matches_than_sift(detector):
    *images, disparity = data.stereo_motorcycle()

    def correct(method):
        (keypoints_a, rows_a), (keypoints_b, rows_b) = (
            method.detectAndCompute(image, None) for image in images
        )
        a, b = matched_points(keypoints_a, keypoints_b, ratio_test(cv2.BFMatcher(), rows_a, rows_b))
        a[:, 0] -= disparity[tuple(a.round().astype(int).T[::-1])]
        return (np.linalg.norm(a - b, axis=1) < 3).sum()

    assert correct(detector) > 1.1 * correct(cv2.SIFT_create(2048))


@pytest.mark.parametrize(
    "finder", [cv2.SIFT_create(500), cv2.ORB_create(), cv2.GFTTDetector_create(500)], ids=type
)
def test_foreign_keypoints_match_under_rotation(detector, finder):
    second, truth = turned(photo("motorcycle"), 70)
    (keypoints_a, rows_a), (keypoints_b, rows_b) = (
        detector.compute(image, finder.detect(image)) for image in (photo("motorcycle"), second)
    )
    matches = cv2.BFMatcher(crossCheck=True).match(rows_a, rows_b)
    a, b = matched_points(keypoints_a, keypoints_b, matches)
    assert (np.linalg.norm(transfer(truth, a) - b, axis=1) < 3).sum() > 150


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_the_nearest_wrong_row_is_about_as_far_as_sifts(model):
    def distance(method):
        a, b = (method.detectAndCompute(photo(n), None)[1] for n in ("motorcycle", "astronaut"))
        return np.median([match.distance for match in cv2.BFMatcher().match(a, b)])

    assert distance(create_detector(model=model)) == pytest.approx(
        distance(cv2.SIFT_create()), 0.15
    )


@pytest.mark.parametrize("model", ["accurate", "rank", "siamese"])
def test_the_other_models_match_a_turned_photo(model):
    second, truth = turned(photo("motorcycle"), 130, 0.7)
    a, b = create_detector(model=model).extract([photo("motorcycle"), second])
    found = match_features(a, b)
    misses = np.linalg.norm(transfer(truth, a.xy[found.query]) - b.xy[found.train], axis=1)
    assert len(misses) > 400 and np.median(misses) < 0.7


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_noise_gives_no_keypoints_but_weak_texture_does(model):
    detector, noise = create_detector(model=model), np.random.default_rng(0).normal(size=(512, 512))
    for sigma in (1, 3, 8):
        assert not detector.detect(np.uint8(128 + sigma * noise))
    # Half of the photo keeps a tenth of its contrast.
    gain = np.repeat([1, 0.1], 256)
    faded = np.uint8(128 + (photo("gravel")[..., 0] - 128.0) * gain + noise)
    assert (detector.extract(faded).xy[:, 0] > 270).mean() > 0.15


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_keypoints_cover_more_of_a_photo_than_sifts(model):
    def squares(method):
        xy = cv2.KeyPoint.convert(method.detect(photo("motorcycle"), None))
        return len(np.unique(xy // 48, axis=0))

    assert squares(create_detector(500, model=model)) > 1.4 * squares(cv2.SIFT_create(500))


def test_accurate_keeps_the_keypoints_that_match_at_a_third_of_the_size():
    second, truth = turned(photo("motorcycle"), 20, 1 / 3)
    a, b = create_detector(500, model="accurate").extract([photo("motorcycle"), second])
    matches = cv2.BFMatcher(crossCheck=True).match(a.descriptors, b.descriptors)
    query, train = np.transpose([(match.queryIdx, match.trainIdx) for match in matches])
    assert (np.linalg.norm(transfer(truth, a.xy[query]) - b.xy[train], axis=1) < 3).sum() > 54


def test_accurate_does_not_favour_the_edges():
    xy = create_detector(model="accurate").extract(photo("gravel")).xy
    inset = np.minimum(xy, 511 - xy).min(1)
    rim, inside = ((inset > 3) & (inset < 7)).sum() / (505**2 - 497**2), (inset > 40).sum() / 431**2
    assert rim < 1.2 * inside


@pytest.mark.parametrize("model", ["fast", "accurate", "rgb-thermal"])
def test_integer_networks_agree_with_the_floats(model, image, request):
    found = create_detector(model=model).extract(image)
    request.getfixturevalue("in_floats")
    wanted = create_detector(model=model).extract(image)
    places = (np.c_[each.xy, each.size] for each in (found, wanted))
    distances = np.linalg.norm(next(places)[:, None] - next(places), axis=2)
    misses, twins = distances.min(1), distances.argmin(1)
    assert (misses < 0.3).mean() > 0.85 and 0 < np.median(misses) < 0.08
    assert np.median((found.descriptors * wanted.descriptors[twins]).sum(1)) > 0.997


@pytest.mark.parametrize("model", shipped_models())
def test_models_keep_to_their_sizes_and_are_silent_on_blank_images(model):
    assert (SHIPPED / f"{model}.cvkp").stat().st_size <= (10e6 if model == "accurate" else 2e6)
    for value in (0, 77, 255):
        assert not create_detector(model=model).detect(np.full((203, 317), value, np.uint8))
