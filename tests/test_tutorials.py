"""The calls that OpenCV's tutorials make, run with SIFT and again with the one line changed."""

import cv2
import numpy as np
import pytest
from scenes import matched_points, photo, transfer, turned, view

import cvlearnedkp


@pytest.fixture(params=[cv2.SIFT_create, cvlearnedkp.create_detector])
def create(request):
    return request.param


def test_introduction_to_sift(create):
    grey, sift = cv2.cvtColor(photo("coffee"), cv2.COLOR_BGR2GRAY), create()
    keypoints = sift.detect(grey, None)
    picture = cv2.drawKeypoints(
        grey, keypoints, None, flags=cv2.DRAW_MATCHES_FLAGS_DRAW_RICH_KEYPOINTS
    )
    keypoints, rows = sift.compute(grey, keypoints)
    assert rows.shape == (len(keypoints), 128) and (np.ptp(picture, axis=2) > 0).mean() > 0.01


def test_feature_matching_and_homography(create):
    box = cv2.cvtColor(photo("motorcycle")[100:400, 200:560], cv2.COLOR_BGR2GRAY)
    scene, truth = turned(cv2.cvtColor(photo("motorcycle"), cv2.COLOR_BGR2GRAY), 50, 0.7)
    (a, rows_a), (b, rows_b) = (create().detectAndCompute(each, None) for each in (box, scene))
    corners = np.float32([[0, 0], [0, 299], [359, 299], [359, 0]])
    for matcher in (
        cv2.BFMatcher(),
        cv2.FlannBasedMatcher({"algorithm": 1, "trees": 5}, {"checks": 50}),
        cv2.DescriptorMatcher_create(cv2.DescriptorMatcher_FLANNBASED),
    ):
        pairs = matcher.knnMatch(rows_a, rows_b, k=2)
        kept = [[int(m.distance < 0.7 * n.distance), 0] for m, n in pairs]
        assert cv2.drawMatchesKnn(box, a, scene, b, pairs, None, matchesMask=kept).any()
        good = [pair[0] for pair, (keep, _) in zip(pairs, kept, strict=True) if keep]
        found, inliers = cv2.findHomography(*matched_points(a, b, good), cv2.RANSAC, 5.0)
        drawn = cv2.drawMatches(box, a, scene, b, good, None, matchesMask=inliers.ravel().tolist())
        wanted = transfer(truth, np.add(corners, (200, 100)))
        assert drawn.any() and np.abs(transfer(found, corners) - wanted).max() < 1.5


@pytest.mark.parametrize("maker", [cv2.Stitcher.create, cvlearnedkp.create_stitcher])
def test_high_level_stitching(maker):
    status, panorama = maker(cv2.Stitcher_PANORAMA).stitch([view(y) for y in (-170, -150, -130)])
    assert status == cv2.Stitcher_OK and panorama.shape[1] == pytest.approx(630, abs=40)
