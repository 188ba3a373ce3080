"""Images as they come give the clean image's result, or an error that names the cause."""

import cv2
import numpy as np
import pytest
from scenes import with_exif_rotation

from cvlearnedkp import InputError, create_detector, pyramid
from cvlearnedkp.files import list_images, read_image, replacing
from cvlearnedkp.model_file import shipped_models

FORMS = {
    "grey": lambda i: cv2.cvtColor(i, cv2.COLOR_BGR2GRAY),
    "one channel": lambda i: cv2.cvtColor(i, cv2.COLOR_BGR2GRAY)[..., None],
    "bgra": lambda i: cv2.cvtColor(i, cv2.COLOR_BGR2BGRA),
    "16 bits": lambda i: i.astype(np.uint16) * 257,
    "big-endian": lambda i: (i.astype(np.uint16) * 257).astype(">u2"),
    "12 bits": lambda i: np.rint(i * (4095 / 255)).astype(np.uint16),
    "12 bits with alpha": lambda i: cv2.cvtColor(FORMS["12 bits"](i), cv2.COLOR_BGR2BGRA),
    "0 to 1": lambda i: i / 255,
    "0 to 255": lambda i: i.astype(np.float32),
    "fortran": np.asfortranarray,
    "strided": lambda i: np.repeat(i[::-1], 2, 1)[::-1, ::2],
    "read-only": lambda i: np.broadcast_to(i, i.shape),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_features(detector, image, form):
    found, wanted = detector.extract([FORMS[form](image), image])
    np.testing.assert_array_equal(found.descriptors, wanted.descriptors)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "imread"),
        ("photo.jpg", "path"),
        ([[1, 2], [3, 4]], "not list"),
        (np.zeros((0, 0), np.uint8), "empty"),
        (np.zeros(9, np.uint8), "height x width"),
        (np.zeros((20, 20, 2), np.uint8), "1, 3 or 4 channels"),
        (np.zeros((3, 20, 20), np.uint8), "channels-first"),
        (np.zeros((20, 20), np.int64), "int64"),
        (np.full((20, 20), np.nan), "NaN"),
        (np.full((20, 20), 4000.0), "0..255"),
        (np.broadcast_to(np.uint8(0), (30_000, 30_000)), "limit"),
    ],
)
def test_bad_images_are_named(detector, image, cause):
    with pytest.raises(InputError, match=cause):
        detector.detectAndCompute(image, None)


@pytest.mark.parametrize("shape", [(20, 9000), (9000, 20)])
def test_long_strips_have_keypoints_all_along(detector, image, shape):
    strip = np.tile(image, (30, 30, 1))[100:, 100:][: shape[0], : shape[1]]
    xy = detector.extract(strip).xy
    assert (xy > 0).all() and (xy < shape[::-1]).all() and np.ptp(xy) > 8000


@pytest.mark.parametrize("model", shipped_models())
def test_tiles_leave_no_seams(model, image, monkeypatch):
    detector = create_detector(model=model)
    whole = detector.extract(image)
    monkeypatch.setattr(pyramid, "TILE_SIDE", 200)
    tiled = detector.extract(image)
    np.testing.assert_allclose(tiled.xy, whole.xy, atol=1e-3)
    np.testing.assert_allclose(tiled.descriptors, whole.descriptors, atol=1e-4)


def test_files_are_read_upright_and_at_full_brightness(tmp_path, image):
    (tmp_path / "téléphone.JPG").write_bytes(with_exif_rotation(image))
    assert np.abs(read_image(tmp_path / "téléphone.JPG") - image.astype(int)).mean() < 3
    cv2.imwrite(str(tmp_path / "deep.tif"), FORMS["12 bits"](image))
    np.testing.assert_array_equal(read_image(tmp_path / "deep.tif"), image)


def test_folders_are_listed_in_counting_order_without_strays(tmp_path):
    for name in ("10.JPG", "9.png", "notes.txt", "._9.png"):
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["9.png", "10.JPG"]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "out.png"
    path.write_text("earlier")
    with pytest.raises(OSError), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("no space left")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
