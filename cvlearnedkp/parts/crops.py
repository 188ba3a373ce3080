"""An object's box, and the square picture of it that the network sees."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..limits import MAX_BOXES, check_count

type Array = NDArray[Any]

MARGIN = 0.06  # Of the box's longer side, kept around it because parts lie on its edges.
MEAN_BGR = (104, 116, 124)  # Of ImageNet. It fills the rest of the square.


class Box(NamedTuple):
    """As OpenCV's rectangles and COCO's boxes: pixel i spans i to i + 1."""

    x: float
    y: float
    width: float
    height: float

    @property
    def longer_side(self) -> float:
        return max(self.width, self.height)

    @property
    def middle(self) -> Array:
        """As a keypoint's position, with pixel centres at whole numbers."""
        return np.array([self.x + (self.width - 1) / 2, self.y + (self.height - 1) / 2])

    def distance(self, xy: Array) -> Array:
        """How far points lie beyond the margin, in pixels; negative within it."""
        reach = np.array([self.width, self.height]) / 2 + MARGIN * self.longer_side
        return (np.abs(xy - self.middle) - reach).max(-1)


def box_around(xy: Array, padding: float) -> Box:
    """The box of some points, grown on each side by this share of its longer side."""
    spare = max(padding * np.ptp(xy, axis=0).max(), 4)
    return Box(*(xy.min(0) + 0.5 - spare).tolist(), *(np.ptp(xy, axis=0) + 2 * spare).tolist())


def as_boxes(boxes: object, shape: tuple[int, ...]) -> list[Box]:
    """A caller's box or boxes, checked and cut to an image of this shape."""
    try:
        table = np.asarray(boxes, float)
    except (TypeError, ValueError):
        table = np.zeros(1)
    if table.size and (table.ndim not in (1, 2) or table.shape[-1] != 4):
        raise InputError("boxes must be (x, y, width, height), or a list of those")
    table = table.reshape(-1, 4)
    check_count(len(table), MAX_BOXES, "boxes")
    size = shape[1::-1]
    start, stop = table[:, :2].clip(0, size), (table[:, :2] + table[:, 2:]).clip(0, size)
    for given, extent in zip(table, stop - start, strict=True):
        if not (extent >= 1).all():
            hint = "; it looks like shares of the image, not pixels" * bool((given <= 1).all())
            raise InputError(
                f"the box {tuple(given.tolist())} covers no pixel of the {size[0]}x{size[1]} "
                f"image: a box is x, y, width and height{hint}"
            )
    return [Box(*row) for row in np.hstack([start, stop - start]).tolist()]


def crop_matrix(box: Box, side: int) -> Array:
    """The 2x3 map from the image's pixels to those of the box's crop."""
    zoom = side / (box.longer_side * (1 + 2 * MARGIN))
    return np.column_stack([zoom * np.eye(2), (side - 1) / 2 - zoom * box.middle])


def mapped(matrix: Array, xy: Array) -> NDArray[np.float32]:
    return (xy @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


def crop(bgr: Array, box: Box, matrix: Array, side: int) -> Array:
    """The box and its margin under `matrix`, on a square of the mean colour."""
    spare = MARGIN * box.longer_side
    left, top = (max(0, int(edge - spare)) for edge in box[:2])
    right, bottom = (int(np.ceil(box[axis] + box[axis + 2] + spare)) for axis in (0, 1))
    region = bgr[top:bottom, left:right]
    size = np.array(region.shape[1::-1])
    # warpAffine would alias where it reduces.
    zoom = min(1, abs(np.linalg.det(matrix[:, :2])) ** 0.5)
    reduced = np.ceil(size * zoom).astype(int)
    region = cv2.resize(region, reduced.tolist(), interpolation=cv2.INTER_AREA)
    step = size / reduced
    to_image = np.diag([*step, 1])
    to_image[:2, 2] = (left, top) + (step - 1) / 2
    return cv2.warpAffine(region, matrix @ to_image, (side, side), borderValue=MEAN_BGR)
