"""The detector keeps SIFT's contract."""

import cv2
import numpy as np
import pytest
from scenes import photo

from cvlearnedkp import InputError, create_detector


def fields(keypoints):
    return [(k.pt, k.size, k.angle, k.response, k.octave, k.class_id) for k in keypoints]


def test_results_have_sifts_types_and_ranges(image):
    detector = create_detector(300)
    keypoints, rows = detector.detectAndCompute(image=image, mask=None)
    assert type(keypoints) is tuple and {type(k) for k in keypoints} == {cv2.KeyPoint}
    assert all(0 <= k.angle < 360 and (k.octave, k.class_id) == (0, -1) for k in keypoints)
    assert rows.shape == (300, detector.descriptorSize()) == (300, 128)
    assert rows.dtype == np.float32 and rows.flags.c_contiguous and rows.flags.writeable
    np.testing.assert_array_equal(rows, rows.astype(np.uint8))
    assert 380 < np.median(np.linalg.norm(rows - rows[::-1], axis=1)) < 430
    assert (detector.descriptorType(), detector.defaultNorm()) == (cv2.CV_32F, cv2.NORM_L2)


def test_has_every_method_of_sift(detector):
    assert set(dir(cv2.SIFT_create())) - set(dir(detector)) - {"__module__"} <= {"create", "save"}


def test_passes_for_a_feature2d_and_is_refused_cleanly_by_cpp(detector, image):
    assert isinstance(detector, cv2.Feature2D)
    with pytest.raises(cv2.error):
        cv2.detail.computeImageFeatures2(detector, image)


@pytest.mark.parametrize("model", ["fast", "accurate"])
@pytest.mark.parametrize("upright", [False, True])
def test_detect_then_compute_equals_detect_and_compute(image, upright, model):
    detector = create_detector(model=model, upright=upright)
    keypoints, rows = detector.detectAndCompute(image, None)
    assert fields(detector.detect(image)) == fields(keypoints)
    again, computed = detector.compute(image, list(keypoints))
    assert fields(again) == fields(keypoints) and again[0] is not keypoints[0]
    np.testing.assert_array_equal(computed, rows)
    np.testing.assert_allclose(detector.compute(image, keypoints[::-50])[1], rows[::-50], atol=1)
    assert all(k.angle == 0 for k in keypoints) == upright


def test_extract_gives_the_same_keypoints_as_arrays(detector, image):
    features, batch = detector.extract(image), detector.extract([image[:100], image])
    keypoints, _ = detector.detectAndCompute(image, None)
    np.testing.assert_array_equal(features.xy, cv2.KeyPoint_convert(keypoints))
    np.testing.assert_array_equal(batch[1].descriptors, features.descriptors)
    np.testing.assert_allclose(np.linalg.norm(features.descriptors, axis=1), 1, atol=1e-5)
    assert (np.diff(features.score) <= 0).all() and 0 < features.score[-1] < features.score[0] < 1


def test_lists_of_images(detector, image):
    images, masks = [image, image[::-1]], [None, np.zeros(image.shape[:2], np.uint8)]
    found = detector.detect(images=images, masks=masks)
    assert [fields(each) for each in found] == [fields(detector.detect(image)), []]
    keypoints, rows = detector.compute(images=images, keypoints=[found[0][:3], found[0][:5]])
    assert [len(each) for each in (*keypoints, *rows)] == [3, 5, 3, 5]
    assert detector.detect([]) == ()
    with pytest.raises(InputError, match="each of 2 images"):
        detector.detect(images, [None])


@pytest.mark.parametrize("nfeatures", [0, -1, None])
def test_no_limit(nfeatures):
    image = photo("motorcycle")
    everything = create_detector(nfeatures).extract(image)
    best = create_detector(np.int64(2100)).extract(image)
    assert len(everything) > len(best) == 2100
    np.testing.assert_allclose(everything.descriptors[:2100], best.descriptors, atol=1e-5)


@pytest.mark.parametrize(("width", "least_size"), [(1250, 6 / 1.3), (1251, 6)])
def test_accurate_enlarges_images_of_up_to_its_limit(width, least_size):
    image = np.tile(photo("motorcycle"), (2, 2, 1))[:1000, :width]
    detector = create_detector(model="accurate")
    keypoints, rows = detector.detectAndCompute(image, None)
    assert min(k.size for k in keypoints) == pytest.approx(least_size)
    np.testing.assert_array_equal(detector.compute(image, keypoints)[1], rows)


@pytest.mark.parametrize("model", ["fast", "accurate"])
@pytest.mark.parametrize("convert", [np.uint8, np.bool_, lambda m: m[..., None], cv2.UMat])
def test_mask_comes_before_the_budget(image, convert, model):
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[100:, 200:] = 7
    keypoints, _ = create_detector(50, model=model).detectAndCompute(image, convert(mask))
    assert len(keypoints) == 50
    assert all(mask[int(k.pt[1] + 0.5), int(k.pt[0] + 0.5)] for k in keypoints)


def test_umat_and_output_buffer(detector, image):
    _, rows = detector.detectAndCompute(image, None)
    np.testing.assert_array_equal(detector.detectAndCompute(cv2.UMat(image), None)[1].get(), rows)
    buffer = np.zeros_like(rows)
    assert detector.detectAndCompute(image, None, descriptors=buffer)[1] is buffer
    np.testing.assert_array_equal(buffer, rows)
    assert detector.detectAndCompute(image, None, buffer[:5])[1].shape == rows.shape


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (8, 8), (64, 64), (203, 317), (480, 640, 3)])
@pytest.mark.parametrize("grey", [0, 131, 255])
def test_blank_image_gives_sifts_empty_result(detector, shape, grey):
    blank = np.full(shape, grey, np.uint8)
    assert repr(detector.detectAndCompute(blank, None)) == repr(
        cv2.SIFT_create().detectAndCompute(np.zeros((64, 64), np.uint8), None)
    )
    assert detector.extract(blank).descriptors.shape == (0, 128)


def test_absent_arguments_behave_as_with_sift(detector, image):
    keypoints = detector.detect(image)[:3]
    assert detector.detect(None) == ()
    assert detector.compute(None, keypoints)[1] is None
    assert detector.compute(image, None)[0] == ()
    assert detector.detectAndCompute(image, None, useProvidedKeypoints=True)[0] == ()


def test_keypoints_that_cannot_be_described_keep_their_place(detector, image):
    places = [(50, 60, 7), (np.nan, 5, 7), (9000, 5, 7), (50, 60, 0), (0, 0, 1e6), (50, 60, 7)]
    keypoints, rows = detector.compute(image, [cv2.KeyPoint(*p, class_id=4) for p in places])
    assert rows.any(1).tolist() == [True, False, False, False, True, True]
    assert [(k.angle, k.class_id) for k in keypoints] == [(-1, 4)] * 6


def test_contrast_threshold_thins_and_other_sift_settings_warn(image):
    detector = create_detector(0)
    before = detector.extract(image)
    detector.setContrastThreshold(0.3)
    after = detector.extract(image)
    assert 0 < len(after) < len(before)
    np.testing.assert_array_equal(after.xy, before.xy[: len(after)])
    with pytest.warns(UserWarning, match="no effect"):
        detector.setSigma(2.0)
    assert detector.getSigma() == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d, i: create_detector(500.0), "nfeatures must be a whole number"),
        (lambda d, i: create_detector(model="best"), "neither a file nor a shipped model"),
        (lambda d, i: create_detector(device="tpu"), "device must be"),
        (lambda d, i: create_detector(upright="no"), "upright"),
        (lambda d, i: d.compute(i, np.zeros((4, 2))), "cv2.KeyPoint objects"),
        (lambda d, i: d.compute(i, iter([])), "list or tuple"),
        (lambda d, i: d.detect(i, np.ones((5, 5), np.uint8)), r"shape \(300, 400\)"),
        (lambda d, i: d.detect(i, np.ones(i.shape[:2])), "uint8 or bool"),
    ],
)
def test_errors_are_opencvs_and_name_the_cause(detector, image, call, cause):
    with pytest.raises(cv2.error, match=cause) as caught:
        call(detector, image)
    assert isinstance(caught.value, ValueError) and caught.value.msg == str(caught.value)
