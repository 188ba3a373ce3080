import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from scenes import photo, transfer, turned, view, write_images


def run(script, *arguments):
    command = [sys.executable, Path(__file__).parents[1] / "examples" / script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_demo(tmp_path):
    assert int(run("demo.py", tmp_path / "m.png").split()[0]) > 500


def test_match_photos(tmp_path, image):
    paths = write_images(tmp_path, {"a.png": image, "b.png": turned(image, 140, 0.8)[0]})
    assert int(run("match_photos.py", *paths, tmp_path / "m.png").split()[0]) > 200
    assert cv2.imread(str(tmp_path / "m.png")).shape == (300, 800, 3)


def test_stitch_panorama(tmp_path):
    paths = write_images(tmp_path, {f"{yaw}.png": view(-yaw) for yaw in (150, 120, 90)})
    assert "3 of 3" in run("stitch_panorama.py", tmp_path / "p.png", *paths)
    assert cv2.imread(str(tmp_path / "p.png")).shape[1] > 700


def test_track_object(tmp_path, image):
    moves = [turned(image, 50 * step, 1 - step / 10) for step in range(4)]
    video = cv2.VideoWriter(
        str(tmp_path / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (400, 300)
    )
    for frame in [*(frame for frame, _ in moves), photo("coffee")[:300, :400]]:
        video.write(frame)
    video.release()
    (target,) = write_images(tmp_path, {"object.png": image})
    *lines, last = run(
        "track_object.py", target, tmp_path / "in.avi", tmp_path / "o.avi"
    ).splitlines()
    assert last == "lost"
    for line, (_, truth) in zip(lines, moves, strict=True):
        wanted = transfer(truth, [(0, 0), (399, 0), (399, 299), (0, 299)])
        np.testing.assert_allclose(np.array(line.split(), float), wanted.ravel(), atol=2)
