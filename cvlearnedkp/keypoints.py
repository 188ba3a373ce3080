"""Conversions between arrays and OpenCV's keypoints and descriptors."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .errors import InputError
from .features import Features
from .limits import MAX_KEYPOINTS, check_count

type Floats = NDArray[np.float32]
type KeyPoints = tuple[cv2.KeyPoint, ...]


def to_keypoints(features: Features) -> KeyPoints:
    fields = features.xy, features.size, features.angle, features.score
    return _kernels.make_keypoints(cv2.KeyPoint, *map(np.ascontiguousarray, fields))


def copy_keypoints(keypoints: object) -> KeyPoints:
    """New keypoints equal to a caller's, as OpenCV returns them. None counts as empty."""
    if keypoints is None:
        return ()
    if not isinstance(keypoints, Sequence | np.ndarray):
        raise InputError(f"keypoints must be a list or tuple, not {type(keypoints).__name__}")
    check_count(len(keypoints), MAX_KEYPOINTS, "keypoints")
    try:
        return _kernels.copy_keypoints(cv2.KeyPoint, tuple(keypoints))
    except TypeError as stranger:
        raise InputError(
            f"keypoints must be cv2.KeyPoint objects, not {stranger}; "
            "cv2.KeyPoint_convert makes them from an array of points"
        ) from None


def keypoint_geometry(keypoints: Sequence[cv2.KeyPoint]) -> tuple[Floats, Floats, Floats]:
    """The xy, size and angle of each keypoint."""
    table = _kernels.read_keypoints(cv2.KeyPoint, tuple(keypoints))
    return table[:, :2].copy(), table[:, 2], table[:, 3]


def to_sift_scale(unit_rows: Floats, in_place: bool = False) -> Floats:
    """Whole numbers from 0 to 255, with distances on the scale of SIFT's."""
    source = np.ascontiguousarray(unit_rows, np.float32)
    rows = source if in_place else np.empty_like(source)
    _kernels.to_sift_scale(source, rows)
    return rows
