"""Building the structs of `cv2.detail`.

On OpenCV 4, `ImageFeatures()` and `MatchesInfo()` are left unconstructed and crash when used, so
each struct here starts as one that OpenCV itself returned.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from ..matcher import to_dmatches
from .links import Array, Link

# Bound now, because detail.install() rebinds these names.
_compute_features = cv2.detail.computeImageFeatures2
_PairwiseMatcher = cv2.detail.BestOf2NearestMatcher

type Size = tuple[int, int]  # Width and height.


def image_features(
    index: int, size: Size, keypoints: Sequence[cv2.KeyPoint], descriptors: Any = None
) -> cv2.detail.ImageFeatures:
    features = _compute_features(cv2.ORB.create(nlevels=1), np.zeros((8, 8), np.uint8))
    features.img_idx, features.img_size, features.keypoints = index, size, keypoints
    if descriptors is not None and len(keypoints):
        features.descriptors = cv2.UMat(descriptors)
    return features


def match_table(
    sizes: Sequence[Size], links: Sequence[Link], centred: bool
) -> tuple[cv2.detail.MatchesInfo, ...]:
    """All N x N entries, row by row. OpenCV's homographies, but not its affines, are `centred`."""
    count = len(sizes)
    table = _PairwiseMatcher().apply2([image_features(i, sizes[i], ()) for i in range(count)])
    for link in (*links, *map(Link.reversed, links)):
        info = table[link.first * count + link.second]
        info.src_img_idx, info.dst_img_idx = link.first, link.second
        info.matches = to_dmatches(link.matches)
        info.inliers_mask = link.inliers.astype(np.uint8)
        info.num_inliers, info.confidence = len(link.xy_first), link.confidence
        info.H = (
            _shift(sizes[link.second], -0.5) @ link.transform @ _shift(sizes[link.first], 0.5)
            if centred
            else link.transform
        )
    return tuple(table)


def _shift(size: Size, share: float) -> Array:
    return np.array([[1, 0, size[0] * share], [0, 1, size[1] * share], [0, 0, 1]])


def camera_params(focal: float, centre: Iterable[float], R: Array) -> cv2.detail.CameraParams:
    camera = cv2.detail.CameraParams()
    camera.focal, camera.aspect, camera.ppx, camera.ppy = float(focal), 1.0, *map(float, centre)
    camera.R, camera.t = R.astype(np.float32), np.zeros((3, 1))
    return camera
