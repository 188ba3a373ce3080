"""Scripts built on cv2.detail and on the stitching package."""

import cv2
import numpy as np
import pytest
from scenes import photo, view

from cvlearnedkp import InputError, detail

FRAMES = [view(yaw) for yaw in (-150, -120, -112)]


def focal_lengths(features, matches):
    _, cameras = cv2.detail_HomographyBasedEstimator().apply(features, matches, None)
    for camera in cameras:
        camera.R = camera.R.astype(np.float32)
    _, cameras = cv2.detail_BundleAdjusterRay().apply(features, matches, cameras)
    return [camera.focal for camera in cameras]


def test_the_stand_ins_feed_opencvs_estimators(detector):
    features = detail.computeImageFeatures(detector, FRAMES)
    matches = detail.BestOf2NearestMatcher(False, 0.65).apply2(features)
    assert [each.img_idx for each in features] == [0, 1, 2]
    assert matches[5].confidence > 3, "OpenCV would have discarded this pair"
    assert list(cv2.detail.leaveBiggestComponent(features, matches, 1.0)) == [0, 1, 2]
    np.testing.assert_allclose(focal_lengths(features, matches), 380, rtol=0.01)
    # Between centred coordinates, a pan of 30 degrees moves the middle by f tan(30).
    np.testing.assert_allclose(matches[1].H[:2, 2] / matches[1].H[2, 2], [-219.4, 0], atol=2)
    np.testing.assert_allclose(matches[3].H @ matches[1].H, np.eye(3), atol=1e-6)


def test_install_converts_an_unchanged_script(monkeypatch):
    for module in (cv2, cv2.detail):
        for name in [n for n in vars(module) if "BestOf2" in n or "computeImageFeatures" in n]:
            monkeypatch.setattr(module, name, getattr(module, name))
    detail.install()
    features = [cv2.detail.computeImageFeatures2(cv2.ORB_create(), frame) for frame in FRAMES]
    matcher = cv2.detail_BestOf2NearestMatcher(False, match_conf=0.3)
    matches = matcher.apply2(features)
    matcher.collectGarbage()
    assert features[0].descriptors.get().shape[1] == 128 and matches[5].confidence > 3
    np.testing.assert_allclose(focal_lengths(features, matches), 380, rtol=0.01)


@pytest.mark.parametrize("finder", [cv2.ORB_create(), cv2.SIFT_create()], ids=type)
def test_our_matcher_takes_opencvs_features(finder):
    first, second = (cv2.detail.computeImageFeatures2(finder, frame) for frame in FRAMES[1:])
    assert detail.BestOf2NearestMatcher().apply(first, second).num_inliers > 50


def test_opencvs_matcher_takes_our_features(detector):
    features = detail.computeImageFeatures(detector, FRAMES[:2])
    assert cv2.detail_BestOf2NearestMatcher(False, 0.3).apply2(features)[1].num_inliers > 100


def test_range_mask_and_affine_variants(detector):
    features = detail.computeImageFeatures(detector, FRAMES)

    def linked(matches):
        return [index for index, info in enumerate(matches) if info.confidence > 1]

    for width in (1, 2):
        tried = cv2.detail_BestOf2NearestRangeMatcher(width).apply2(features)
        wanted = [index for index, info in enumerate(tried) if info.src_img_idx >= 0]
        assert linked(detail.BestOf2NearestRangeMatcher(width).apply2(features)) == wanted
    assert linked(detail.BestOf2NearestMatcher().apply2(features, np.eye(3, k=2, dtype="u1"))) == [
        2,
        6,
    ]
    page = photo("motorcycle")
    features = detail.computeImageFeatures(detector, [page[:400, :500], page[50:, 200:]])
    found = detail.AffineBestOf2NearestMatcher().apply2(features)[1].H
    np.testing.assert_allclose(found, [[1, 0, -200], [0, 1, -50], [0, 0, 1]], atol=0.5)


def test_nothing_crashes(detector):
    blank = detail.computeImageFeatures2(detector, np.zeros((1, 1), np.uint8))
    full = detail.computeImageFeatures2(detector, FRAMES[0])
    matcher = detail.BestOf2NearestMatcher()
    assert [info.confidence for info in matcher.apply2([blank, full])] == [0] * 4
    assert (len(matcher.apply2([])), len(matcher.apply2([full]))) == (0, 1)
    full.keypoints = full.keypoints[:5]
    bare = cv2.detail.ImageFeatures()
    bare.img_size, bare.keypoints = full.img_size, full.keypoints
    for features in ([full], [bare], [cv2.detail.ImageFeatures()], [None], None):
        with pytest.raises(InputError):
            matcher.apply2(features)
    for finder in (None, cv2.Feature2D(), cv2.SIFT()):
        with pytest.raises(InputError, match="featuresFinder"):
            detail.computeImageFeatures2(finder, FRAMES[0])


def test_the_stitching_package(tmp_path):
    stitching = pytest.importorskip("stitching")
    stitcher = detail.adapt_stitcher(stitching.Stitcher(crop=False))
    masks = [np.full((300, 400), 255, np.uint8)] * 3
    for panorama in (stitcher.stitch(FRAMES, masks), stitcher.stitch_verbose(FRAMES, [], tmp_path)):
        assert panorama.shape[1] == pytest.approx(380 * np.radians(38 + 55.5), rel=0.02)
    page = photo("motorcycle")
    flat = detail.adapt_stitcher(stitching.AffineStitcher(crop=False))
    np.testing.assert_allclose(
        flat.stitch([page[:, :500], page[:, 250:]]).shape, page.shape, atol=4
    )
