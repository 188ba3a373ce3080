"""Settings and models: round trips, files of each released format, and damaged ones."""

import json
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from cvlearnedkp import InputError, create_detector, create_matcher
from cvlearnedkp.model_file import SHIPPED

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", ["s.yml", "s.xml", "s.json", "s.XML", "s.yml.gz", "settings"])
def test_settings_round_trip(tmp_path, detector, name):
    model = shutil.copy(SHIPPED / "fast.cvkp", tmp_path / "[é] \"my' #1: <50%>.cvkp")
    create_detector(77, model=model, upright=True).write(tmp_path / name)
    detector.read(str(tmp_path / name))
    assert (detector.getNFeatures(), detector.upright) == (77, True)
    model.unlink()
    with pytest.raises(InputError, match=r"\[é\] \"my' #1: <50%>.cvkp"):
        create_detector().read(tmp_path / name)


def test_settings_within_a_file_storage(tmp_path, detector):
    storage = cv2.FileStorage(str(tmp_path / "all.yml"), cv2.FileStorage_WRITE)
    create_detector(9).write(storage, "detector")
    create_matcher(crossCheck=True).write(fs=storage, name="matcher")
    storage.release()
    storage, matcher = cv2.FileStorage(str(tmp_path / "all.yml"), 0), create_matcher()
    detector.read(storage.getNode("detector"))
    matcher.read(storage.getNode("matcher"))
    assert (detector.getNFeatures(), matcher.crossCheck) == (9, True)


@pytest.mark.parametrize("name", ["sift.yml", "sift.xml.gz"])
def test_sifts_settings_are_read(tmp_path, detector, name):
    cv2.SIFT_create(123).write(str(tmp_path / name))
    detector.read(tmp_path / name)
    assert detector.getNFeatures() == 123


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("nfeatures: 300", "nfeatures: many"), "nfeatures"),
        (("upright", "uprigth"), "uprigth"),
        (("cvlearnedkpFormat: 1", "cvlearnedkpFormat: 2"), "upgrade"),
        (("upright: 1", "upright: [1"), "cannot read"),
    ],
)
def test_bad_settings_change_nothing(tmp_path, detector, edit, cause):
    (tmp_path / "s.yml").write_text((STORED / "settings-1.yml").read_text().replace(*edit))
    with pytest.raises(InputError, match=cause):
        detector.read(tmp_path / "s.yml")
    assert (detector.getNFeatures(), detector.upright) == (2048, False)


def test_format_1_settings_open_even_when_saved_by_windows(tmp_path, detector):
    (tmp_path / "s.yml").write_text(
        (STORED / "settings-1.yml").read_text(), "utf-8-sig", newline="\r\n"
    )
    detector.read(tmp_path / "s.yml")
    assert (detector.getNFeatures(), detector.upright) == (300, True)


def test_a_format_1_model_gives_the_features_it_was_released_with(image):
    found = create_detector(8, model=STORED / "model-1.cvkp").extract(image)
    wanted = np.load(STORED / "model-1.npz")
    np.testing.assert_allclose(found.xy, wanted["xy"], atol=0.01)
    np.testing.assert_allclose(found.descriptors, wanted["descriptors"], atol=0.005)


def rewritten(path, change):
    with zipfile.ZipFile(SHIPPED / "fast.cvkp") as source, zipfile.ZipFile(path, "w") as target:
        parts = {name: source.read(name) for name in source.namelist()}
        header = json.loads(parts["model.json"])
        change(header, parts)
        for name, data in {**parts, "model.json": json.dumps(header)}.items():
            target.writestr(name, data)
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, parts: header.update(format=2), "format 2.*upgrade"),
        (lambda header, parts: header["spec"].pop("strides"), "damaged"),
        (lambda header, parts: header["spec"].update(pyramid_step=1), "damaged"),
        (lambda header, parts: header["spec"].update(strides=[4]), "damaged"),
        (lambda header, parts: header["spec"].update(blocks=[64]), "damaged"),
        (lambda header, parts: parts.pop("dense.onnx"), "damaged"),
        (lambda header, parts: parts.update({"dense.onnx": b"nonsense"}), "cannot be run"),
    ],
)
def test_unusable_models_are_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        create_detector(model=rewritten(tmp_path / "m.cvkp", change))


@pytest.mark.parametrize("damage", [lambda d: d[:-999], lambda d: d[:99999] + b"xx" + d[100001:]])
def test_truncated_and_corrupted_models_are_named(tmp_path, damage):
    (tmp_path / "m.cvkp").write_bytes(damage((SHIPPED / "fast.cvkp").read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        create_detector(model=tmp_path / "m.cvkp")
