import json
import os

import cv2
import numpy as np
import pytest
from scenes import photo, transfer, turned, view, write_images

from cvlearnedkp import _kernels
from cvlearnedkp.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, image):
    monkeypatch.chdir(tmp_path)
    write_images(
        tmp_path, {"a.png": image, "b ü.webp": turned(image, 60)[0], "c.jpg": photo("coffee")}
    )
    write_images(tmp_path / "pano", {f"{yaw}.jpg": view(-yaw) for yaw in (150, 120, 90)})
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


def test_match_prints_and_draws(run):
    status, out, _ = run("match", "a.png", "b ü.webp", "-o", "m.png")
    assert status == 0 and int(out.split()[0]) > 300 and "Homography" in out
    assert cv2.imread("m.png").shape == (300, 808, 3)


def test_match_json(run, image):
    result = json.loads(run("match", "a.png", "b ü.webp", "--json", "--nfeatures", "500")[1])
    assert result["matched"] and result["keypoints"] == [500, 500]
    assert result["inliers"] <= result["matches"] == len(result["points"])
    corners = [(0, 0), (399, 299)]
    wanted = transfer(turned(image, 60)[1], corners)
    np.testing.assert_allclose(transfer(np.array(result["homography"]), corners), wanted, atol=1)


def test_match_says_when_photos_do_not_match(run):
    status, out, _ = run("match", "a.png", "c.jpg", "-o", "m.png")
    assert status == 1 and "do not match" in out and "Homography" not in out
    result = json.loads(run("match", "a.png", "c.jpg", "--json")[1])
    assert (result["matched"], result["homography"]) == (False, None)


def test_names_that_are_not_unicode(run):
    name = os.fsdecode(b"caf\xe9.png")
    assert run("match", "a.png", "a.png", "-o", name)[0] == run("match", name, name)[0] == 0


def test_stitch_names_what_it_leaves_out(run, tmp_path):
    (tmp_path / "pano/bad.jpg").write_text("no photo")
    status, out, err = run(
        "stitch", "pano", "c.jpg", "-o", "p.png", "--crop", "--projection", "cylindrical"
    )
    assert status == 0 and "3 of 5" in out and "blending" in err
    assert "bad.jpg: it is damaged" in err and "c.jpg: it overlaps no other frame" in err
    assert cv2.imread("p.png").shape[1] > 700


def test_stitch_failure_writes_nothing(run, tmp_path):
    status, _, err = run("stitch", "a.png", "c.jpg", "-o", "p.png")
    assert status == 1 and "no two frames overlap" in err and not (tmp_path / "p.png").exists()


def test_extract_and_colmap(run):
    pytest.importorskip("pycolmap")
    assert "3 images extracted" in run("extract", "pano", "-o", "f.h5")[1]
    assert "3 already done" in run("extract", "pano", "-o", "f.h5")[1]
    out = run("colmap", "pano", "-o", "c.db", "--pairing", "sequential", "--overlap", "1")[1]
    assert "3 images, 2 matched pairs" in out


def test_info(run):
    assert all(fact in run("info")[1] for fact in (cv2.__version__, _kernels.current_isa(), "CUDA"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("match a.png gone.png", "gone.png: No such file"),
        ("match a.png pano", "Is a directory"),
        ("match a.png c.jpg -o a.png", "one of the inputs"),
        ("match a.png c.jpg -o m.txt", "image type"),
        ("match a.png c.jpg -o nowhere/m.png", "does not exist"),
        ("match a.png c.jpg --model a.png", "not a cvlearnedkp model"),
        ("stitch pano -o pano/90.jpg", "one of the inputs"),
        ("stitch a.png -o p.png", "at least two"),
        ("stitch pano gone.png -o p.png", "does not exist"),
    ],
)
def test_errors_are_one_line_that_names_the_cause(run, arguments, cause):
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
