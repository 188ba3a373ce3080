"""The commands as a user would write them with SIFT. As a script it imports only what they need."""

import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

BUDGET = 2048


def _read(path: object) -> Any:
    return cv2.imread(str(path))


def ratio_matches(a: Any, b: Any) -> tuple[Any, Any, list[cv2.DMatch]]:
    sift = cv2.SIFT.create(BUDGET)
    (points_a, rows_a), (points_b, rows_b) = (sift.detectAndCompute(each, None) for each in (a, b))
    nearest = cv2.BFMatcher().knnMatch(rows_a, rows_b, k=2)
    return points_a, points_b, [m for m, n in nearest if m.distance < 0.75 * n.distance]


def match(a: str, b: str, output: str = "") -> None:
    first, second = _read(a), _read(b)
    points_a, points_b, good = ratio_matches(first, second)
    xy_a = np.array([points_a[m.queryIdx].pt for m in good])
    xy_b = np.array([points_b[m.trainIdx].pt for m in good])
    print(cv2.findHomography(xy_a, xy_b, cv2.USAC_MAGSAC, 3)[0])
    if output:
        cv2.imwrite(output, cv2.drawMatches(first, points_a, second, points_b, good, None))  # type: ignore[call-overload]


def stitch(folder: str, output: str) -> None:
    frames = [_read(path) for path in sorted(Path(folder).iterdir())]
    cv2.imwrite(output, cv2.Stitcher.create(cv2.Stitcher_SCANS).stitch(frames)[1])


def extract(folder: str, output: str) -> None:
    import h5py

    sift = cv2.SIFT.create(BUDGET)
    with h5py.File(output, "w") as file:
        for path in Path(folder).iterdir():
            keypoints, rows = sift.detectAndCompute(_read(path), None)
            file[f"{path.name}/keypoints"] = cv2.KeyPoint.convert(keypoints)
            file[f"{path.name}/descriptors"] = rows.T


def colmap(folder: str, output: str) -> None:
    import pycolmap

    pycolmap.logging.minloglevel = 2
    pycolmap.extract_features(output, folder, camera_mode=pycolmap.CameraMode.SINGLE)
    pycolmap.match_exhaustive(output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
