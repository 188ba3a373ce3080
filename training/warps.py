"""Random geometry: how the pixels of a square view lie on a photo."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .sampling import Sampling

Array = NDArray[Any]


@cache
def _pixels(side: int) -> Array:
    return np.stack(np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2), -1)


def smooth_noise(
    rng: np.random.Generator,
    cells: int | np.integer[Any],
    shape: tuple[int, ...],
    channels: int = 1,
) -> Array:
    """A random field of about unit spread that varies `cells` times across."""
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _project(homography: Array, xy: Array) -> Array:
    return cv2.perspectiveTransform(xy.reshape(1, -1, 2), homography).reshape(xy.shape)


def look_up(field: Array, xy: Array) -> Array:
    """The values of a view-sized field at (N, 2) points."""
    return cv2.remap(field, xy[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


@dataclass(frozen=True)
class Warp:
    """View pixel p shows the photo at homography(p + displacement[p])."""

    homography: Array
    displacement: Array

    def dense(self) -> Array:
        return _project(self.homography, _pixels(len(self.displacement)) + self.displacement)

    def onto(self, other: "Warp") -> "Warp":
        """This warp with another view, which has no displacement, in the photo's place."""
        return Warp(np.linalg.inv(other.homography) @ self.homography, self.displacement)

    def to_photo(self, xy: Array) -> Array:
        return _project(self.homography, xy + look_up(self.displacement, xy))

    def to_view(self, photo_xy: Array, margin: float = 4) -> tuple[Array, Array]:
        """Where photo points appear, and which of them do."""
        target = xy = _project(np.linalg.inv(self.homography), photo_xy)
        for _ in range(5):
            xy = target - look_up(self.displacement, xy)
        # The iteration settles everywhere but on points that parallax hides.
        settled = np.abs(xy + look_up(self.displacement, xy) - target).max(1) < 0.2
        middle = (len(self.displacement) - 1) / 2
        return xy, settled & (np.abs(xy - middle).max(1) < middle - margin)

    def upright_angle(self, xy: Array) -> Array:
        """The angle, at points of the view, of the rotation nearest to the photo's frame."""
        across, down = (
            _project(self.homography, xy + step) - _project(self.homography, xy - step)
            for step in np.eye(2, dtype=np.float32)
        )
        return np.arctan2(down[:, 0] - across[:, 1], across[:, 0] + down[:, 1])


def rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _homography(
    rng: np.random.Generator, side: int, centre: Array, zoom: float, tilt: float
) -> Array:
    stretch = np.diag([tilt**0.7, tilt**-0.3]) / zoom
    first, second = rng.uniform(0, 2 * np.pi, 2)
    centred = np.eye(3)
    centred[:2, :2] = rotation(first) @ stretch @ rotation(second)
    centred[2, :2] = rng.uniform(-1, 1, 2) * 1e-3 * min(tilt - 0.8, 1)
    before, after = np.eye(3), np.eye(3)
    before[:2, 2], after[:2, 2] = -(side - 1) / 2, centre
    return np.asarray(after @ centred @ before)


def _centre(rng: np.random.Generator, side: int, height: int, width: int) -> Array:
    size = np.array([width, height])
    return size / 2 + rng.uniform(-1, 1, 2) * np.maximum(size / 2 - 0.45 * side, 0)


def rig_warps(rng: np.random.Generator, side: int, height: int, width: int) -> tuple[Warp, Warp]:
    """Two views as sensors on one rig would have: up to 25 degrees and 25% of scale apart."""
    first = _homography(
        rng, side, _centre(rng, side, height, width), np.exp(rng.uniform(-0.2, 0.2)), 1.1
    )
    between = np.eye(3)
    degrees, zoom = rng.uniform(-25, 25), 1.25 ** rng.uniform(-1, 1)
    between[:2] = cv2.getRotationMatrix2D([(side - 1) / 2] * 2, degrees, zoom)
    between[:2, 2] += rng.normal(0, 8, 2)
    return Warp(first, np.zeros_like(_pixels(side))), Warp(
        first @ between, np.zeros_like(_pixels(side))
    )


def random_warps(
    rng: np.random.Generator, sampling: Sampling, height: int, width: int
) -> tuple[Warp, Warp]:
    """Two views of one part of a photo: a mild one, and one with tilt, relief and parallax."""
    side = sampling.side
    centre = _centre(rng, side, height, width)
    zoom, ratio = np.exp(rng.uniform(-0.15, 0.1)), np.exp(rng.uniform(-0.28, 0.28))
    mild = _homography(rng, side, centre, zoom / ratio**0.5, rng.uniform(1, 1.15))
    tilt = sampling.most_tilt ** (rng.random() ** sampling.tilt_skew)
    strong = _homography(rng, side, centre + rng.normal(0, 10, 2), zoom * ratio**0.5, tilt)

    displacement = smooth_noise(rng, 4, (side, side), channels=2) * rng.uniform(0, 4)
    if rng.random() < 0.6:
        # As with a moving camera, relief and nearer objects shift along one direction.
        nearer = np.clip((smooth_noise(rng, rng.integers(3, 7), (side, side)) - 0.4) * 40, 0, 1)
        depth = nearer * rng.uniform(0, 14) + smooth_noise(rng, 9, (side, side)) * rng.uniform(
            0, 2.5
        )
        direction = rotation(rng.uniform(0, 2 * np.pi))[0].tolist()
        displacement += cv2.merge([depth * direction[0], depth * direction[1]])
    return Warp(mild, np.zeros_like(_pixels(side))), Warp(strong, displacement)
