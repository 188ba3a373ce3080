"""Random geometry: how the pixels of a square view lie on a photo."""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .sampling import Sampling

type Array = NDArray[Any]


@cache
def _pixels(side: int, device: torch.device) -> Tensor:
    steps = torch.arange(side, dtype=torch.float32, device=device)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)


def smooth_noise(
    rng: np.random.Generator,
    cells: int | np.integer[Any],
    shape: tuple[int, ...],
    channels: int = 1,
) -> Array:
    """A random field of about unit spread that varies `cells` times across."""
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _project(homography: Tensor, xy: Tensor) -> Tensor:
    matrix = homography.float()
    projected = torch.baddbmm(matrix[..., 2:], matrix[..., :2], xy.mT)
    return (projected[:, :2] / projected[:, 2:]).mT


def look_up(fields: Tensor, xy: Tensor) -> Tensor:
    """The values of (B, side, side, C) fields at (B, N, 2) points."""
    grid = xy[:, None] * (2 / (fields.shape[1] - 1)) - 1
    planes = fields.permute(0, 3, 1, 2).float()
    return F.grid_sample(planes, grid, padding_mode="border", align_corners=True)[:, :, 0].mT


class Warp(NamedTuple):
    """For each of B views: its pixel p shows the photo at homography(p + displacement[p]).

    Points are (B, N, 2).
    """

    homography: Tensor  # (B, 3, 3), in double precision.
    side: int
    displacement: Tensor | None = None  # (B, side, side, 2)

    def dense(self) -> Tensor:
        moved = _pixels(self.side, self.homography.device).expand(len(self.homography), -1, -1, -1)
        moved = moved if self.displacement is None else moved + self.displacement
        return _project(self.homography, moved.flatten(1, 2)).unflatten(1, (self.side, -1))

    def onto(self, other: "Warp") -> "Warp":
        """This warp with another view, which has no displacement, in the photo's place."""
        return self._replace(homography=other._inverse() @ self.homography)

    def to_photo(self, xy: Tensor) -> Tensor:
        return _project(self.homography, xy + self._shift(xy.detach()))

    def to_view(self, photo_xy: Tensor, margin: float = 4) -> tuple[Tensor, Tensor]:
        """Where photo points appear, and which of them do."""
        target = xy = _project(self._inverse(), photo_xy)
        for _ in range(5):
            xy = target - self._shift(xy)
        # The iteration settles everywhere but on points that parallax hides.
        settled = (xy + self._shift(xy) - target).abs().amax(-1) < 0.2
        return xy, settled & self.holds(xy, margin)

    def holds(self, xy: Tensor, margin: float = 4) -> Tensor:
        middle = (self.side - 1) / 2
        return (xy - middle).abs().amax(-1) < middle - margin

    def upright_angle(self, xy: Tensor) -> Tensor:
        """The angle, at points of the view, of the rotation nearest to the photo's frame."""
        across, down = (
            _project(self.homography, xy + step) - _project(self.homography, xy - step)
            for step in torch.eye(2, device=xy.device)
        )
        return torch.atan2(down[..., 0] - across[..., 1], across[..., 0] + down[..., 1])

    def _inverse(self) -> Tensor:
        # The checked form would wait for a GPU, and these matrices are never singular.
        return torch.linalg.inv_ex(self.homography).inverse

    def _shift(self, xy: Tensor) -> Tensor | float:
        return 0 if self.displacement is None else look_up(self.displacement, xy)


def _warps(first: Array, second: Array, displacement: Array) -> tuple[Warp, Warp]:
    side = len(displacement)
    return (
        Warp(torch.from_numpy(first)[None], side),
        Warp(torch.from_numpy(second)[None], side, torch.from_numpy(displacement)[None]),
    )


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
    return _warps(first, first @ between, np.zeros((side, side, 2), np.float32))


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
    return _warps(mild, strong, displacement)
