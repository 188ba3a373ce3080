"""From one object's box to its keypoints and their hypercolumns."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from ..engine import CPU
from ..errors import InputError
from ..model_file import Sample
from .crops import Array, Box, crop, crop_matrix, mapped
from .templates import unit_rows

MAP_STRIDE = 16
POOL = 5
MOST_BLOBS = 256


def hypercolumn_samples(maps: int) -> list[Sample]:
    """Every map at the keypoint, and then every map average-pooled."""
    return [Sample(index, 0, 0, pool=pool) for pool in (1, POOL) for index in range(maps)]


class Blobs(NamedTuple):
    """The likeliest first, in the image's pixels."""

    xy: NDArray[np.float32]
    size: NDArray[np.float32]  # The diameter of a disc of the blob's area.
    probability: NDArray[np.float32]  # The blob's highest.


class Seen(NamedTuple):
    """What the network made of one box."""

    box: Box
    matrix: Array  # From the image to the crop.
    probability: Array
    maps: list[Array]

    def blobs(self, threshold: float) -> Blobs:
        count, area = np.zeros(1, np.int32), np.zeros((1, MOST_BLOBS), np.int32)
        xy, peak = np.zeros((1, MOST_BLOBS, 2), np.float32), np.zeros((1, MOST_BLOBS), np.float32)
        CPU.call(_kernels.find_blobs, self.probability, threshold, (count, xy, peak, area))
        points = mapped(cv2.invertAffineTransform(self.matrix), xy[0, : count[0]])
        kept = np.flatnonzero(self.box.distance(points) <= 0)
        size = 2 * np.sqrt(area[0, kept] / np.pi) / self.matrix[0, 0]
        return Blobs(points[kept], size.astype(np.float32), peak[0, kept])


class PartPipeline:
    def __init__(self, graph: bytes, side: int) -> None:
        self._network, self._side = CPU.network(graph), side
        channels = self._network.output_widths[1:]
        try:
            if self._network.input_widths != [3] or self._network.output_widths[0] != side:
                raise ValueError("its network does not fit its crops")
            layout = [MAP_STRIDE] * len(channels), channels, [0] * (max(channels) // 2)
            self._pattern = _kernels.Pattern(hypercolumn_samples(len(channels)), *layout)
        except (TypeError, ValueError) as error:
            raise InputError(f"the part model is damaged: {error}") from error
        (self.width,) = self._pattern.widths

    def look(self, bgr: Array, box: Box) -> Seen:
        matrix = crop_matrix(box, self._side)
        picture = crop(bgr, box, matrix, self._side)
        probability, *maps = self._network(picture[None].astype(np.float32))
        return Seen(box, matrix, probability, maps)

    def describe(self, seen: Seen, xy: Array) -> NDArray[np.float32]:
        """Unit-length hypercolumns at points of the image."""
        zeros, rows = np.zeros(len(xy), np.float32), np.empty((len(xy), self.width), np.float32)
        frames = zeros.astype(np.int32), mapped(seen.matrix, xy), zeros, zeros + 1
        level = [seen.maps], [(1, 1)]
        CPU.call(_kernels.gather_hypercolumns, self._pattern, *level, frames, None, [rows])
        return unit_rows(rows)
