"""The shipped model finds true geometry, through the steps that SIFT scripts take."""

import cv2
import numpy as np
import pytest
from scenes import matched_points, photo, transfer, turned
from skimage import data

from cvlearnedkp.model_file import SHIPPED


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


@pytest.mark.parametrize(("degrees", "zoom"), [(45, 1), (90, 0.6), (180, 1.3), (290, 0.35)])
def test_angle_and_size_follow_the_camera(detector, degrees, zoom):
    second, truth = turned(photo("motorcycle"), degrees, zoom)
    a, b = detector.extract([photo("motorcycle"), second])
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


def test_the_default_model_is_at_most_2_mb():
    assert (SHIPPED / "fast.cvkp").stat().st_size <= 2_000_000
