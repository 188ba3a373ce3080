"""Images as depth and thermal sensors give them, and the models that match them to photos."""

import cv2
import numpy as np
import pytest
from scenes import photo, transfer, turned, write_images
from skimage import data

from cvlearnedkp import InputError, create_detector, detail, match_features
from cvlearnedkp.cli import main
from cvlearnedkp.sensors import sensor_grey

GREY = photo("coins")[..., 0]
FORMS = {
    "14-bit counts in a narrow band": lambda grey: grey.astype(np.uint16) * 2 + 7000,
    "metres": lambda grey: grey / 64 + 0.5,
    "degrees below zero": lambda grey: grey.astype(np.float32) / 8 - 40,
    "signed": lambda grey: grey.astype(np.int16) - 999,
    "three equal channels": lambda grey: np.dstack([grey.astype(np.uint16) * 9] * 3),
    "big-endian, with a channel axis": lambda grey: (grey.astype(">u2") * 9).astype(">u2")[
        ..., None
    ],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_range_gives_the_same_grey(form):
    wanted = sensor_grey(GREY)
    assert (wanted.min(), wanted.max()) == (1, 255)
    np.testing.assert_allclose(sensor_grey(form(GREY)), wanted, atol=1)
    np.testing.assert_array_equal(sensor_grey(wanted), wanted)


@pytest.mark.parametrize(
    ("dtype", "hole"),
    [(np.uint16, 0), (np.uint16, 65535), (np.float32, np.nan), (np.float64, -np.inf)],
)
def test_holes_take_the_nearest_measurement(dtype, hole):
    depth = np.full((40, 60), 900, dtype)
    depth[:, 30:] = 2000
    wanted = sensor_grey(depth)
    depth[5:9, 3:8] = depth[20:, 50:] = depth[10:30, 29] = hole
    depth[10:30, 30] = hole
    np.testing.assert_array_equal(sensor_grey(depth), wanted)


def test_images_without_detail_have_no_keypoints():
    for model in ("rgb-depth", "rgb-thermal"):
        for value in (0, np.nan, 1500):
            assert not create_detector(model=model).detect(np.full((99, 130), value, np.float32))
    with pytest.raises(InputError, match="integers or floats"):
        sensor_grey(np.ones((9, 9), bool))


def depth_in_millimetres():
    """The motorcycle's measured depth, with its real holes. No model was trained on it."""
    return np.nan_to_num(99_000 / (data.stereo_motorcycle()[2] + 31)).astype(np.uint16)


@pytest.mark.parametrize("model", ["rgb-depth", "rgb-thermal"])
def test_every_call_takes_a_sensors_image(model):
    detector, depth = create_detector(200, model=model), depth_in_millimetres()
    keypoints, rows = detector.detectAndCompute(depth, None)
    assert len(keypoints) == 200 and detector.upright
    np.testing.assert_allclose(detector.compute(depth, detector.detect(depth))[1], rows, atol=1)
    metres = np.where(depth, depth / 1024, np.nan)
    np.testing.assert_allclose(detector.extract(metres).xy, [k.pt for k in keypoints], atol=0.01)


def test_a_photo_is_matched_to_its_depth():
    warped, truth = turned(photo("motorcycle"), 12, 0.9)
    a, b = create_detector(model="rgb-depth").extract([depth_in_millimetres(), warped])
    found = match_features(a, b)
    misses = np.linalg.norm(transfer(truth, a.xy[found.query]) - b.xy[found.train], axis=1)
    assert len(misses) > 30 and np.median(misses) < 3


def test_the_command_matches_a_narrow_band_of_inverted_counts(tmp_path, capsys):
    heat = 7400 - cv2.blur(turned(photo("motorcycle"), 15)[0][..., 2], (3, 3)).astype(np.uint16)
    paths = write_images(tmp_path, {"a.png": photo("motorcycle"), "b.png": heat})
    arguments = ["match", *map(str, paths), "--model", "rgb-thermal", "-o", f"{tmp_path}/m.png"]
    assert main(arguments) == 0
    assert int(capsys.readouterr().out.split()[0]) > 300
    assert cv2.imread(f"{tmp_path}/m.png")[:, 800:].std() > 30


def test_detail_passes_raw_values_to_a_cross_sensor_model(image):
    detector, kelvin = create_detector(50, model="rgb-thermal"), 29_300 + image[..., 1].astype("u2")
    found = detail.computeImageFeatures2(detector, kelvin).descriptors.get()
    np.testing.assert_array_equal(found, detector.detectAndCompute(kelvin)[1])
