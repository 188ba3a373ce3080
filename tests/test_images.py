"""Images as they come give the clean image's result, or an error that names the cause."""

import cv2
import numpy as np
import pytest
from PIL import Image
from scenes import photo, with_exif_rotation

from cvlearnedkp import (
    InputError,
    MultiScale,
    create_detector,
    create_part_detector,
    create_stitcher,
    detail,
    match_images,
    peaks,
)
from cvlearnedkp.files import list_images, read_image, replacing
from cvlearnedkp.model_file import shipped_models
from cvlearnedkp.onnx_graph import OnnxGraph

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
    "umat": cv2.UMat,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_features(detector, image, form):
    found, wanted = detector.extract([FORMS[form](image), image])
    np.testing.assert_array_equal(found.descriptors, wanted.descriptors)


OTHER_CALLS = {
    "compute": lambda i: create_detector().compute(i, [cv2.KeyPoint(99, 99, 9)])[1],
    "multiscale": lambda i: MultiScale(cv2.SIFT_create(20)).detectAndCompute(i)[1],
    "match": lambda i: [match.trainIdx for match in match_images(i, photo("astronaut"))[2]],
    "detail": lambda i: detail.computeImageFeatures2(create_detector(), i).descriptors,
    "stitch": lambda i: create_stitcher(1).stitch([i, photo("astronaut")[:300, 99:]])[1],
    "parts": lambda i: create_part_detector(threshold=0.01).detectAndCompute(i)[1],
}


@pytest.mark.parametrize("name", OTHER_CALLS)
def test_every_interface_takes_images_as_they_come(image, name):
    def result(form):
        found = OTHER_CALLS[name](form(image))
        return found.get() if isinstance(found, cv2.UMat) else found

    wanted = result(np.copy)
    assert len(wanted)
    for form in ("12 bits with alpha", "0 to 1", "strided", "umat"):
        np.testing.assert_array_equal(result(FORMS[form]), wanted)
    for bad, cause in [("a.jpg", "path"), (image.T, "channels-first"), (image * np.nan, "NaN")]:
        with pytest.raises(InputError, match=cause):
            OTHER_CALLS[name](bad)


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
def test_tiles_leave_no_seams(model, image, monkeypatch, in_floats):
    detector = create_detector(model=model)
    whole = detector.extract(image)
    monkeypatch.setattr(OnnxGraph, "most_pixels", 200**2)
    tiled = detector.extract(image)
    np.testing.assert_allclose(tiled.xy, whole.xy, atol=1e-3)
    np.testing.assert_allclose(tiled.descriptors, whole.descriptors, atol=1e-4)


@pytest.mark.parametrize("model", ["fast", "accurate"])
@pytest.mark.parametrize("budget", [0, 300])
def test_large_images_searched_a_level_at_a_time_give_the_same(image, monkeypatch, budget, model):
    detector, mask = create_detector(budget, model=model), np.tri(300, 400, 50, bool)
    images, masks = [image, image, image * 0], [None, mask, None]
    wanted = detector.extract(images, masks)
    monkeypatch.setattr(peaks, "MOST_PIXELS_AT_ONCE", 0)
    for found, expected in zip(detector.extract(images, masks), wanted, strict=True):
        np.testing.assert_equal(vars(found), vars(expected))


def test_files_are_read_upright_and_at_full_brightness(tmp_path, image):
    (tmp_path / "téléphone.JPG").write_bytes(with_exif_rotation(image))
    assert np.abs(read_image(tmp_path / "téléphone.JPG") - image.astype(int)).mean() < 3
    cv2.imwrite(str(tmp_path / "deep.tif"), FORMS["12 bits"](image))
    np.testing.assert_array_equal(read_image(tmp_path / "deep.tif"), image)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("cmyk.JPEG", "CMYK"), ("lossless.WebP", "RGB"), ("alpha.PNG", "RGBA"), ("日本.tiff", "RGB")],
)
def test_files_as_other_programs_save_them(tmp_path, image, name, mode):
    Image.fromarray(image[..., ::-1]).convert(mode).save(tmp_path / name, lossless=True)
    (path,) = list_images(tmp_path)
    assert np.abs(read_image(path) - image.astype(int)).mean() < (4 if mode == "CMYK" else 1e-9)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp", ".ppm", ".jp2"])
def test_damaged_files_are_named_or_read(tmp_path, image, suffix):
    sound, rng = cv2.imencode(suffix, image[:40, :40])[1], np.random.default_rng(0)
    for trial in range(60):
        data = sound[: rng.integers(200) if trial % 2 else None].copy()
        data[rng.integers(1 + len(data[:200]), size=2) - 1 if len(data) else []] = 255
        (tmp_path / "photo").write_bytes(data.tobytes())
        try:
            assert read_image(tmp_path / "photo").ndim == 3
        except InputError as error:
            assert "photo: it is damaged" in str(error) or "limit" in str(error)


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
