"""Multi-scale descriptors from any float `cv2.Feature2D`."""

import math
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from .arguments import real_number
from .errors import InputError
from .feature2d import Feature2D, Rows
from .hollow import check_detector
from .images import Grey
from .keypoints import KeyPoints


class MultiScale(Feature2D):
    """Describes each keypoint of `feature2d` at several multiples of its size.

    A row holds one block for each of `scales`, the largest first, which is the layout that
    `create_matcher(scales=len(scales))` prunes by.
    """

    def __init__(self, feature2d: Any, scales: Iterable[float] = (3, 1)) -> None:
        check_detector(feature2d, "feature2d")
        if feature2d.descriptorType() != cv2.CV_32F or feature2d.descriptorSize() < 1:
            raise InputError(f"{feature2d.getDefaultName()} does not compute float descriptors")
        if not isinstance(scales, Iterable) or not (scales := list(scales)):
            raise InputError(f"scales must list at least one number, such as (3, 1), not {scales}")
        self.feature2d: Any = feature2d
        self.scales = tuple(sorted(real_number(s, "a scale", 1 / 16, 16) for s in scales)[::-1])

    def _detect(self, grey: Grey, mask: Grey | None) -> KeyPoints:
        return tuple(self.feature2d.detect(grey, mask))

    def _compute(self, grey: Grey, keypoints: KeyPoints) -> tuple[KeyPoints, Rows]:
        count, width = len(keypoints), self.feature2d.descriptorSize()
        if not count:
            return keypoints, np.empty((0, self.descriptorSize()), np.float32)
        # One call for all scales, so that the image's pyramid is built once.
        resized = [self._resized(k, scale, grey) for k in keypoints for scale in self.scales]
        described, rows = self.feature2d.compute(grey, resized)
        if len(described) == len(resized):
            return keypoints, rows.reshape(count, -1)
        # Some descriptors drop points near the border. Only those kept at every scale remain.
        row_of = {(k.pt, k.size): index for index, k in enumerate(described)}
        indices = np.array([row_of.get((k.pt, k.size), -1) for k in resized]).reshape(count, -1)
        whole = np.flatnonzero((indices >= 0).all(1))
        rows = rows[indices[whole]] if len(whole) else np.empty(0, np.float32)
        return tuple(keypoints[i] for i in whole), rows.reshape(-1, width * len(self.scales))

    def _resized(self, k: cv2.KeyPoint, scale: float, grey: Grey) -> cv2.KeyPoint:
        octave = k.octave
        if isinstance(self.feature2d, cv2.SIFT) and scale != 1 and octave >> 8:
            octave = _sift_octave(octave, scale, self.feature2d.getNOctaveLayers(), grey)
        x, y = k.pt
        return cv2.KeyPoint(x, y, k.size * scale, k.angle, k.response, octave, k.class_id)

    def descriptorSize(self) -> int:
        return len(self.scales) * self.feature2d.descriptorSize()

    def getDefaultName(self) -> str:
        return "Feature2D.MultiScale"


def _sift_octave(packed: int, scale: float, layers: int, grey: Grey) -> int:
    """SIFT reads the pyramid level that `octave` names, so a new size needs a new level."""
    octave, layer = (packed + 128) % 256 - 128, packed >> 8 & 255
    # SIFT fails on a level without pixels, and has none below its doubled image.
    deepest = max(octave, int(math.log2(min(grey.shape))) - 3)
    step = octave * layers + layer - 1 + round(layers * math.log2(scale))
    octave, layer = divmod(min(max(step, -layers), (deepest + 1) * layers - 1), layers)
    return octave & 255 | (layer + 1) << 8
