"""The part detector, with the shipped car model."""

import json
import pickle
import zipfile

import cv2
import numpy as np
import pytest
from scenes import write_images
from toys import drawn_car, toy, write_toys

from cvlearnedkp import InputError, create_matcher, create_part_detector
from cvlearnedkp.archive import SHIPPED
from cvlearnedkp.cli import main
from cvlearnedkp.parts.annotations import read_coco
from cvlearnedkp.parts.crops import Box, crop, crop_matrix, mapped
from cvlearnedkp.parts.templates import Templates

CAR, WHEELS = drawn_car()
BOX = 34, 74, 572, 190


@pytest.fixture
def parts():
    return create_part_detector("car")


def places(detector, keypoints):
    return {detector.part_names[keypoint.class_id]: keypoint.pt for keypoint in keypoints[::-1]}


@pytest.mark.parametrize("boxes", [None, BOX, np.array([BOX])])
def test_wheels_are_found_and_named(parts, boxes):
    keypoints, rows = parts.detectAndCompute(CAR, None, boxes=boxes)
    found = places(parts, keypoints)
    np.testing.assert_allclose([found["front_wheel"], found["back_wheel"]], WHEELS, atol=10)
    assert isinstance(parts, cv2.Feature2D) and rows.shape == (len(keypoints), 1024)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    assert places(parts, parts.detect(CAR, boxes=boxes)) == found
    np.testing.assert_array_equal(parts.compute(CAR, keypoints, boxes=boxes)[1], rows)


def test_parts_match_between_two_cars(parts):
    other = cv2.resize(drawn_car((200, 160, 90))[0], None, fx=0.7, fy=0.8)
    (a, rows_a), (b, rows_b) = (parts.detectAndCompute(image, None) for image in (CAR, other))
    matches = create_matcher(crossCheck=True).match(rows_a, rows_b)
    misses = [np.multiply(a[m.queryIdx].pt, (0.7, 0.8)) - b[m.trainIdx].pt for m in matches]
    assert (np.linalg.norm(misses, axis=1) < 20).sum() >= max(4, len(matches) - 1)


def test_each_box_is_an_object_of_its_own(parts):
    image, boxes = np.vstack([CAR, CAR]), [BOX, np.add(BOX, (0, 300, 0, 0))]
    keypoints, rows = parts.detectAndCompute(image, None, boxes=boxes)
    first, second = (places(parts, [k for k in keypoints if k.octave == n]) for n in (0, 1))
    np.testing.assert_allclose(
        np.subtract(second["back_wheel"], first["back_wheel"]), (0, 300), atol=1
    )
    np.testing.assert_array_equal(parts.compute(image, keypoints, boxes=boxes)[1], rows)
    assert parts.detect(image, boxes=[]) == ()


def test_masks_thresholds_and_copies(parts):
    mask = np.zeros(CAR.shape[:2], np.uint8)
    mask[:, :320] = 1
    wanted = [k.pt for k in parts.detect(CAR) if k.pt[0] < 319.5]
    assert [k.pt for k in pickle.loads(pickle.dumps(parts)).detect(CAR, mask)] == wanted
    assert create_part_detector(threshold=1).detect(CAR) == ()
    for shape in (300, 400), (1, 1), (2, 5000):
        assert parts.detect(np.full(shape, 128, np.uint8)) == ()


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ((1, 2, 3), "x, y, width, height"),
        ("box", "x, y, width, height"),
        ((700, 0, 50, 50), "covers no pixel"),
        ((0, 0, np.nan, 50), "covers no pixel"),
        ((0.1, 0.2, 0.7, 0.6), "shares of the image"),
        ([BOX] * 1001, "limit"),
    ],
)
def test_bad_boxes_are_named(parts, boxes, cause):
    with pytest.raises(InputError, match=cause):
        parts.detect(CAR, boxes=boxes)


@pytest.mark.parametrize("box", [Box(20, 30, 900, 500), Box(400.5, 200, 80, 90)])
def test_a_crop_shows_each_point_where_its_matrix_says(box):
    image = cv2.GaussianBlur(
        cv2.circle(np.zeros((600, 1000, 3), np.uint8), (437, 251), 9, (255,) * 3, -1), (0, 0), 3
    )
    matrix = crop_matrix(box, 128)
    picture = crop(image, box, matrix, 128)[..., 0]
    (x, y), spot = mapped(matrix, np.array([437, 251])), np.zeros((128, 128), np.uint8)
    moments = cv2.moments(picture * cv2.circle(spot, (int(x), int(y)), 25, 1, -1))
    np.testing.assert_allclose(
        np.divide([moments["m10"], moments["m01"]], moments["m00"]), (x, y), atol=0.06
    )


@pytest.mark.parametrize(("others", "similar"), [(900, 14), (20, 2)])
def test_only_the_most_similar_objects_vote(others, similar):
    axes = np.eye(8, dtype=np.float32)
    alike, unlike = (("a", "b"), axes[:2]), (("b", "c"), axes[[0, 3]] + axes[4])
    templates = Templates.none(8).with_objects([unlike] * others + [alike] * similar)
    assert [templates.names[label] for label in templates.vote(axes[[1, 0]])] == ["b", "a"]


def test_templates_teach_names_without_training_and_are_saved(parts, tmp_path):
    for _ in range(25):
        parts.add_template(
            CAR,
            {
                **places(parts, parts.detect(CAR, boxes=BOX)),
                "back_wheel": (0, 0),
                "spare": WHEELS[1],
            },
            BOX,
        )
    with pytest.raises(InputError, match="call save"):
        parts.write(tmp_path / "settings.yml")
    parts.save(tmp_path / "mine.cvparts")
    parts.write(tmp_path / "settings.yml")
    mine = create_part_detector(threshold=1)
    mine.read(tmp_path / "settings.yml")
    assert mine.part_names == (*create_part_detector().part_names, "spare")
    np.testing.assert_allclose(
        places(mine, mine.detect(CAR, boxes=BOX))["spare"], WHEELS[1], atol=10
    )
    for bad, cause in [({}, "one or more"), ({"a": (1, 999)}, "outside"), ({1: (1, 1)}, "text")]:
        with pytest.raises(InputError, match=cause):
            parts.add_template(CAR, bad)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_annotations_as_windows_saves_them(tmp_path, encoding):
    path = write_toys(tmp_path, 2)
    path.write_text(path.read_text().replace("toys/", "toys\\\\"), encoding, newline="\r\n")
    second, (image, box, wanted) = read_coco(path)[1], toy(1)
    assert dict(zip(second.names, second.xy.tolist(), strict=True)) == wanted
    np.testing.assert_equal(second.load(), (image, box))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (('"toy",', '"toy"'), "line 2. column"),
        (('"image_id": 1', '"image_id": 7'), "annotation 2, no image has the id 7"),
        (('"nose",', ""), "annotation 1, there are 9 keypoint values"),
        (('"keypoints"', '"points"'), "no category with keypoints"),
        (('"width": 150', '"width": 300'), "annotated at 300x120"),
        (("toys/1", "toys/9"), "No such file"),
    ],
)
def test_bad_annotations_are_named_and_add_nothing(parts, tmp_path, edit, cause):
    path = write_toys(tmp_path, 2)
    path.write_text(path.read_text().replace(*edit))
    with pytest.raises(InputError, match=cause):
        parts.add_templates(path)
    assert "nose" not in parts.part_names


def test_unusable_part_models_are_named(tmp_path):
    assert (SHIPPED / "car.cvparts").stat().st_size <= 15e6
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("parts.json", '{"format": 2}')
    for path, cause in (
        (tmp_path / "newer", "upgrade"),
        (SHIPPED / "fast.cvkp", "not a .* part model"),
    ):
        with pytest.raises(InputError, match=cause):
            create_part_detector(path)


def test_the_command_names_and_matches(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, {"a.png": CAR, "b.jpg": CAR[:, 10:], "blank.png": CAR * 0})
    assert main(["parts", "a.png", "-o", "out.png", "--box", *map(str, BOX)]) == 0
    assert "front_wheel" in capsys.readouterr().out and cv2.imread("out.png").shape[1] == 1600
    assert main(["parts", "a.png", "b.jpg", "--json", "-o", "out.png"]) == 0
    result = json.loads(capsys.readouterr().out)
    names = [
        [result["parts"][n][i]["name"] for n, i in enumerate(pair)] for pair in result["matches"]
    ]
    assert ["back_wheel"] * 2 in names and cv2.imread("out.png").shape[1] > 3000
    assert main(["parts", "a.png", "blank.png", "-o", "out.png"]) == 1
    assert main(["parts", "a.png", "-o", "a.png"]) == 2
    templates = ["--templates", str(write_toys(tmp_path, 1))]
    assert main(["parts", "a.png", *templates, "-o", "out.png"]) == 0
    assert main(["parts", "a.png", *templates, "-o", "toys/0.png"]) == 2
