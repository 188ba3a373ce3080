import cv2
import numpy as np
import pytest
from scenes import matched_points, photo, transfer, turned

from cvlearnedkp import InputError, MultiScale, create_detector, create_matcher


@pytest.mark.parametrize("inner", [cv2.SIFT_create(200), create_detector(200)], ids=type)
def test_the_last_block_is_the_plain_descriptor(image, inner):
    keypoints, plain = inner.detectAndCompute(image, None)
    multi = MultiScale(inner, scales=(1, 6, 3))
    found, rows = multi.detectAndCompute(image, None)
    assert rows.shape == (len(keypoints), multi.descriptorSize()) and multi.scales == (6, 3, 1)
    assert [(k.pt, k.size) for k in found] == [(k.pt, k.size) for k in keypoints]
    np.testing.assert_allclose(rows[:, 256:], plain, atol=1)
    assert np.abs(rows[:, :128] - plain).mean() > 10


def test_a_second_scale_finds_more_correct_matches():
    first = photo("motorcycle")
    second, truth = turned(first, 30, 0.8)
    second = np.uint8(np.random.default_rng(0).normal(second, 40).clip(0, 255))

    def correct(method, matcher):
        (a, rows_a), (b, rows_b) = (method.detectAndCompute(i, None) for i in (first, second))
        a, b = matched_points(a, b, matcher.match(rows_a, rows_b))
        return (np.linalg.norm(transfer(truth, a) - b, axis=1) < 3).sum()

    sift = cv2.SIFT_create()
    assert correct(MultiScale(sift), create_matcher(scales=2)) > correct(sift, create_matcher())


@pytest.mark.parametrize("side", [1, 20, 33, 70])
def test_extreme_scales_on_small_images(image, side):
    multi = MultiScale(cv2.SIFT_create(), scales=(16, 1, 1 / 16))
    crop = image[100 : 100 + side, 150 : 150 + side]
    assert len(multi.detectAndCompute(crop, None)[0]) == len(cv2.SIFT_create().detect(crop))


def test_keypoints_that_a_descriptor_drops_at_any_scale_are_dropped(image):
    class Fussy(MultiScale):
        def _compute(self, grey, keypoints):
            kept = tuple(k for k in keypoints if k.size < k.pt[0])
            return kept, np.float32([[k.size] * 128 for k in kept])

    keypoints = [cv2.KeyPoint(x, 50, 10) for x in (40, 20, 90)]
    kept, rows = MultiScale(Fussy(cv2.SIFT_create(), [1])).compute(image, keypoints)
    assert [k.pt[0] for k in kept] == [40, 90] and rows[:, ::128].tolist() == [[30, 10]] * 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((cv2.ORB_create(),), "float descriptors"),
        ((cv2.FastFeatureDetector_create(),), "float descriptors"),
        (("sift",), "Feature2D"),
        ((cv2.SIFT(),), "built directly"),
        ((cv2.SIFT_create(), ()), "at least one"),
        ((cv2.SIFT_create(), (3, 0)), "at least"),
    ],
)
def test_errors_name_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        MultiScale(*arguments)
