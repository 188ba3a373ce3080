"""Settings and models: round trips, files of each released format, and damaged ones."""

import gzip
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import photo
from scipy.special import logit
from toys import toy

from cvlearnedkp import InputError, create_detector, create_matcher, create_part_detector
from cvlearnedkp.archive import SHIPPED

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


@pytest.mark.parametrize("name", ["model-1-integer.cvkp", "model-2.cvkp"])
def test_a_stored_models_integer_networks_describe_as_its_floats_do(image, request, name):
    keypoints, rows = create_detector(99, model=STORED / name).detectAndCompute(image)
    request.getfixturevalue("in_floats")
    wanted = create_detector(model=STORED / name).compute(image, keypoints)[1]
    assert len(rows) == 99 and 0 < np.median(np.linalg.norm(rows - wanted, axis=1)) < 15


def test_a_format_3_model_keeps_its_enlargement(image):
    assert create_detector(model=STORED / "model-3.cvkp").extract(image).size.min() == 4


@pytest.mark.parametrize(("width", "penalties"), [(1250, [0, 0.5, 1, 1]), (1251, [0, 0, 0, 0])])
def test_a_format_4_model_marks_down_the_coarse_levels_of_small_images(width, penalties):
    image = np.tile(photo("motorcycle"), (2, 2, 1))[:1000, :width]
    plain, marked = (create_detector(0, model=STORED / f"model-{n}.cvkp") for n in (3, 4))
    a, b = plain.extract(image), marked.extract(image)
    for size, penalty in zip(np.unique(a.size), penalties, strict=False):
        first, second = (np.argmax(each.size == size) for each in (a, b))
        np.testing.assert_allclose(a.xy[first], b.xy[second], atol=1e-3)
        lost = logit(a.score[first]) - logit(b.score[second])
        assert lost == pytest.approx(penalty, abs=1e-3)


def test_a_format_1_part_model_opens_with_its_templates():
    detector, (image, box, wanted) = create_part_detector(STORED / "parts-1.cvparts"), toy(1)
    found = {detector.part_names[k.class_id]: k.pt for k in detector.detect(image, boxes=box)}
    np.testing.assert_allclose([found[name] for name in wanted], list(wanted.values()), atol=0.3)


def test_a_format_1_checkpoint_resumes(tmp_path):
    pytest.importorskip("torch")
    from training import checkpoints, optimizer, recipes

    (tmp_path / "c").write_bytes(gzip.decompress((STORED / "checkpoint-1.gz").read_bytes()))
    recipe = recipes.RECIPES["fast"]()
    owners = {"recipe": recipe, "optimizer": optimizer.Optimizer(recipe)}
    assert checkpoints.Checkpoint(tmp_path / "c", {"model": "fast"}, owners).step == 14_000
    assert all((parameter == 1).all() for parameter in recipe.parameters())


def test_loading_a_model_never_unpickles(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(tmp_path / "rows.npy", np.array([Marker()]))
    with (
        zipfile.ZipFile(STORED / "parts-1.cvparts") as old,
        zipfile.ZipFile(tmp_path / "p", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, (tmp_path / name).read_bytes() if name == "rows.npy" else old.read(name)
            )
    (tmp_path / "m").write_bytes(pickle.dumps(Marker()))
    for load in (
        lambda: create_part_detector(tmp_path / "p"),
        lambda: create_detector(model=tmp_path / "m"),
    ):
        with pytest.raises(InputError, match="damaged"):
            load()
    assert not (tmp_path / "ran").exists()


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
        (lambda header, parts: header.update(format=5), "format 5.*upgrade"),
        (lambda header, parts: header["spec"].pop("strides"), "damaged"),
        (lambda header, parts: header["spec"].update(pyramid_step=1), "damaged"),
        (lambda header, parts: header["spec"].update(enlargement=30), "enlargement"),
        (lambda h, parts: h["spec"].update(enlargement=2, scale_extrema=True), "enlargement"),
        (lambda header, parts: header["spec"].update(level_penalties=[]), "level penalties"),
        (lambda header, parts: header["spec"].update(level_penalties=[0, -1]), "level penalties"),
        (lambda header, parts: header["spec"].update(level_penalties=1), "damaged"),
        (lambda header, parts: header["spec"].update(strides=[4]), "damaged"),
        (lambda header, parts: header["spec"].update(blocks=[64]), "damaged"),
        (lambda header, parts: parts.pop("dense.onnx"), "damaged"),
        (lambda header, parts: parts.update({"dense.integer": b"nonsense"}), "cannot be run"),
        (lambda header, parts: header["integer"]["dense"].update(outputs=[0]), "cannot be run"),
        (lambda header, parts: header["integer"]["dense"].pop("layers"), "damaged"),
        (lambda h, parts: (h.pop("integer"), parts.update({"dense.onnx": b"no"})), "cannot be run"),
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
