"""Where each frame lies on the canvas.

OpenCV's warpers take a sine for each pixel, and give a frame that crosses the back of the circle or
a pole a box as large as the canvas. So they are run on a coarse grid, which is cut to tight pieces
and interpolated. Canvas pixel (x, y) is the projection's point (x, y) at every scale.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .cameras import Camera
from .links import Array
from .structs import Size

PROJECTIONS = ("spherical", "cylindrical", "plane", "mercator", "fisheye", "stereographic")
GRID_STEP = 9  # Canvas pixels. Odd, so that each node lies on a pixel.
MARGIN = 2  # Nodes around a piece.
MOST_NODES = 20_000_000

type Box = tuple[int, int, int, int]  # x, y, width and height.


class CanvasError(Exception):
    """The frames would need an unreasonable canvas."""

    @staticmethod
    def too_wide(projection: str) -> "CanvasError":
        return CanvasError(f"the frames cover too wide a view for the {projection} projection")


def scaled_size(image: Array, scale: float) -> Size:
    return max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))


def scaled(image: Array, scale: float) -> Array:
    size = scaled_size(image, scale)
    # Halving averages whole pixels quickly, and leaves too little of the way for aliasing.
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == size else cv2.resize(image, size)


def resize_matrix(old: Sequence[int], new: Sequence[int]) -> Array:
    """From pixels of an image of one (width, height) to those of its resized copy."""
    x, y = np.divide(new, old)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


@dataclass(frozen=True)
class Piece:
    """A frame's place on the canvas, or one of its two if it crosses the back of the circle."""

    frame: int
    size: Size  # Of the frame that `grid` refers to.
    grid: Array  # The frame's pixel at each node.
    origin: tuple[int, int]  # The canvas pixel of the first node.
    box: Box

    def warp(self, image: Array, interpolation: int) -> tuple[Array, Array]:
        """The pixels of `box`, and their mask."""
        x, y = np.subtract(self.box[:2], self.origin) + GRID_STEP // 2
        places = cv2.resize(self.grid, None, fx=GRID_STEP, fy=GRID_STEP)
        return _remap(image, places[y : y + self.box[3], x : x + self.box[2]], interpolation)

    def warp_reduced(self, image: Array, share: float) -> tuple[tuple[int, int], Array, Array]:
        """The corner, pixels and mask on a canvas `share` times as large, from a smaller image."""
        x, y, width, height = (value * share for value in self.box)
        corner, size = (round(x), round(y)), (math.ceil(width), math.ceil(height))
        start = (np.divide(corner, share) - self.origin) / GRID_STEP
        places = resampled(self.grid, start, 1 / (share * GRID_STEP), size)
        places = cv2.transform(places, resize_matrix(self.size, image.shape[1::-1])[:2])
        return corner, *_remap(image, places, cv2.INTER_LINEAR)


def resampled(image: Array, start: Array, step: float, size: Size) -> Array:
    """`image` read at `start` + `step` * (x, y)."""
    matrix = np.array([[step, 0, start[0]], [0, step, start[1]]], float)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _inside(places: Array, size: Sequence[int]) -> Array:
    return cv2.inRange(places, np.array([-0.5, -0.5]), np.array(size) - 0.5)


def _remap(image: Array, places: Array, interpolation: int) -> tuple[Array, Array]:
    height, width = image.shape[:2]
    # Reflection gives the blender natural pixels just outside the frame, but costs time in
    # proportion to the distance.
    near = np.clip(places, -max(height, width), 2 * max(height, width))
    pixels = cv2.remap(image, near, None, interpolation, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
    return pixels, _inside(places, (width, height))


def pieces_of(
    frame: int, size: Size, camera: Camera, projection: str, radius: float
) -> list[Piece]:
    """The pieces of one frame, on a projection whose unit is `radius` canvas pixels."""
    K, R = camera.K.astype(np.float32), camera.R.astype(np.float32)
    corners = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]]) * [*size, 1]
    if projection == "plane" and ((camera.R @ np.linalg.solve(camera.K, corners.T))[2] <= 0).any():
        raise CanvasError.too_wide(projection)
    warper = cv2.PyRotationWarper(projection, radius / GRID_STEP)
    _, _, columns, rows = warper.warpRoi(size, K, R)
    if min(columns, rows) < 1 or columns * rows > MOST_NODES:
        raise CanvasError.too_wide(projection)
    (left, top, _, _), across, down = warper.buildMaps(size, K, R)
    # The box stops short of the frame's edge by up to a node. Odd reflection extrapolates.
    padding = [(MARGIN, MARGIN)] * 2 + [(0, 0)]
    grid = np.pad(np.dstack([across, down]), padding, "reflect", reflect_type="odd")
    inside = np.pad(_inside(grid[MARGIN:-MARGIN, MARGIN:-MARGIN], size), MARGIN)
    used = cv2.dilate(inside, np.ones((2 * MARGIN + 1,) * 2, np.uint8)) > 0

    low, high = _limits(projection, radius)
    pieces = []
    for start, stop in np.flatnonzero(np.diff(used.any(0), prepend=0, append=0)).reshape(-1, 2):
        first, last = np.flatnonzero(used[:, start:stop].any(1))[[0, -1]]
        origin = (np.array([left + start, top + first]) - MARGIN) * GRID_STEP
        near = np.maximum(origin, low)
        far = np.minimum(origin + GRID_STEP * np.array([stop - 1 - start, last - first]), high)
        x, y, width, height = map(int, (*near, *(far + 1 - near)))
        nodes = grid[first : last + 1, start:stop].copy()
        pieces.append(Piece(frame, size, nodes, (origin[0], origin[1]), (x, y, width, height)))
    return pieces


def _limits(projection: str, radius: float) -> tuple[tuple[float, float], tuple[float, float]]:
    """The first and last canvas pixel: beyond them the projection repeats itself."""
    half = math.floor(math.pi * radius)
    if projection == "spherical":
        return (-half, 0), (half, half)
    side = half if projection in ("cylindrical", "mercator") else math.inf
    return (-side, -math.inf), (side, math.inf)
