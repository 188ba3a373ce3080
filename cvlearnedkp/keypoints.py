"""Conversions between arrays and OpenCV's keypoints and descriptors."""

from collections.abc import Sequence
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .errors import InputError
from .features import Features

KeyPoints = tuple[cv2.KeyPoint, ...]


def to_keypoints(features: Features) -> KeyPoints:
    table = np.column_stack([features.xy, features.size, features.angle, features.score])
    return _kernels.make_keypoints(cv2.KeyPoint, table)


def copy_keypoints(keypoints: object) -> KeyPoints:
    """New keypoints equal to a caller's, as OpenCV returns them. None counts as empty."""
    if keypoints is None:
        return ()
    if not isinstance(keypoints, Sequence | np.ndarray):
        raise InputError(f"keypoints must be a list or tuple, not {type(keypoints).__name__}")
    copies = []
    for k in keypoints:
        if not isinstance(k, cv2.KeyPoint):
            raise InputError(
                f"keypoints must be cv2.KeyPoint objects, not {type(k).__name__}; "
                "cv2.KeyPoint_convert makes them from an array of points"
            )
        x, y = k.pt
        copies.append(cv2.KeyPoint(x, y, k.size, k.angle, k.response, k.octave, k.class_id))
    return tuple(copies)


def keypoint_geometry(
    keypoints: Sequence[cv2.KeyPoint],
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """The xy, size and angle of each keypoint."""
    return (
        np.asarray(cv2.KeyPoint.convert(keypoints), np.float32).reshape(-1, 2),
        np.array([keypoint.size for keypoint in keypoints], np.float32),
        np.array([keypoint.angle for keypoint in keypoints], np.float32),
    )


def to_sift_scale(unit_rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Whole numbers from 0 to 255, where unrelated rows lie about 500 apart, as SIFT's do."""
    rows = unit_rows * np.float32(360)
    rows += 128
    return cast(NDArray[Any], np.rint(rows, out=rows).clip(0, 255, out=rows))
