"""Pairs of views of one photo, with exact correspondences and the teacher's labels."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from . import lighting
from .designs import ENLARGEMENT
from .photos import Photo, load_photo
from .sampling import Sampling
from .warps import Array, Warp, random_warps, rig_warps

SAME_SENSOR = 0.3  # Shares of the pairs and of the views, when two sensors are aligned.
INVERTED = 0.2


class Pairs(NamedTuple):
    """Tensors with a row for each pair. Where the next axis is 2, it is the pair's views."""

    images: Tensor  # (P, 2, side, side), grey, uint8.
    homographies: Tensor  # (P, 2, 3, 3)
    label_xy: Tensor  # (P, 2, N, 2): the teacher's keypoints, padded to a fixed count.
    label_angle: Tensor
    labels: Tensor  # The teacher's descriptors; zero rows are padding.
    praise: Tensor  # Of the first view. This and the next two are as in _View.
    clear: Tensor  # Of the second, as are the rest: only it is ever hidden or bent.
    blank: Tensor
    displacement: Tensor

    def to(self, device: torch.device) -> "Pairs":
        return Pairs._make(field.to(device, non_blocking=True) for field in self)

    @property
    def warps(self) -> tuple[Warp, Warp]:
        first, second = self.homographies.unbind(1)
        side = self.images.shape[-1]
        return Warp(first, side), Warp(second, side, self.displacement)


def by_view(field: Tensor) -> Tensor:
    """A (P, 2, ...) field of Pairs with every first view, and then every second."""
    return field.transpose(0, 1).flatten(0, 1)


class _View(NamedTuple):
    image: Array
    homography: Array
    label_xy: Array
    label_angle: Array
    labels: Array
    praise: Array  # Around each of the teacher's keypoints its rank, from 1 down; elsewhere 0.
    clear: Array  # Whether nothing hides the photo.
    blank: Array  # Whether it shows nothing but noise.
    warp: Warp


def random_pairs(
    rng: np.random.Generator, photos: list[Path], sampling: Sampling, count: int
) -> Pairs:
    def joined(first: _View, second: _View) -> list[object]:
        both = map(np.stack, zip(first[:5], second[:5], strict=True))
        return [*both, first.praise, second.clear, second.blank, second.warp.displacement[0]]  # type: ignore[index]

    return Pairs(*default_collate([joined(*_pair(rng, photos, sampling)) for _ in range(count)]))


def _pair(rng: np.random.Generator, photos: list[Path], sampling: Sampling) -> tuple[_View, _View]:
    photo = load_photo(photos[rng.integers(len(photos))])
    render = partial(_render, rng, sampling)
    if photo.other is None:
        first, second = random_warps(rng, sampling, *photo.image.shape[:2])
        return render(photo, first, 1, False), render(photo, second, 1, True)
    other = photo._replace(image=cv2.cvtColor(photo.other, cv2.COLOR_GRAY2BGR))  # type: ignore[arg-type]
    # Two sensors never align exactly, so pairs from one of them teach where a keypoint lies.
    sensors = (
        rng.permutation(2) if rng.random() > SAME_SENSOR else rng.integers(2, size=1).repeat(2)
    )
    views: list[_View] = []
    for sensor, warp in zip(
        sensors, rig_warps(rng, sampling.side, *photo.other.shape), strict=True
    ):
        source = (photo, other)[sensor]
        # Sensors differ in which end of their range is bright: depth and disparity, for one.
        if rng.random() < INVERTED:
            source = source._replace(image=255 - source.image)
        views.append(render(source, warp, 0.5, occlude=bool(views)))
    return views[0], views[1]


def _render(
    rng: np.random.Generator,
    sampling: Sampling,
    photo: Photo,
    warp: Warp,
    most_strength: float,
    occlude: bool,
) -> _View:
    side, strength = sampling.side, rng.random() * most_strength
    grey = lighting.random_grey(rng, photo.image, strength)
    # Rendering at twice the size keeps foreshortened texture from aliasing.
    x, y = (cv2.resize(each.numpy(), (2 * side, 2 * side)) for each in warp.dense()[0].unbind(2))
    large = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    view = cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA)

    clear = np.ones((side, side), np.uint8)
    if occlude and rng.random() < 0.3:
        corners = rng.uniform(0, side, 2) + rng.normal(0, 45, (5, 2))
        cv2.fillConvexPoly(clear, cv2.convexHull(corners.astype(np.int32)), (0,))
        view = np.where(clear, view, view[::-1] * (rng.random() < 0.7))
    lit, blank = lighting.relight(rng, view, strength), np.zeros_like(clear, bool)
    if occlude and rng.random() < 0.2:
        wall = np.s_[: rng.integers(64, 96)]
        lit[wall], clear[wall] = lighting.blank_wall(rng, lit[wall].shape), 0
        blank[: wall.stop - 8] = True
    # A recipe without these draws no random number for them, so its seeds keep their views.
    if sampling.night and not blank.any() and rng.random() < sampling.night:
        lit = lighting.at_night(rng, lit)
    if sampling.enlarged and rng.random() < sampling.enlarged:
        small = cv2.resize(lit, [round(side / ENLARGEMENT)] * 2, interpolation=cv2.INTER_AREA)
        taken = lighting.photograph(rng, small, strength)
        image: Array = cv2.resize(taken, (side, side), interpolation=cv2.INTER_CUBIC)
    else:
        image = lighting.photograph(rng, lit, strength)

    label_xy = np.full((sampling.labels, 2), side / 2, np.float32)
    labels = np.zeros((sampling.labels, photo.descriptors.shape[1]), np.float16)
    praise: Array = np.zeros((side, side), np.float32)
    if len(photo.xy):
        xy, seen = (each[0].numpy() for each in warp.to_view(torch.tensor(photo.xy)[None], 1))
        x, y = np.rint(xy).astype(int).clip(0, side - 1).T
        praise[y[seen], x[seen]] = np.linspace(1, 0.2, len(xy))[seen]
        praise = cv2.dilate(praise, np.ones((3, 3), np.uint8))
        seen &= ((xy > 8) & (xy < side - 9)).all(1) & (clear[y, x] > 0)
        chosen = rng.permutation(np.flatnonzero(seen))[: sampling.labels]
        label_xy[: len(chosen)] = xy[chosen]
        labels[: len(chosen)] = photo.descriptors[chosen]
    angle = warp.upright_angle(torch.from_numpy(label_xy)[None])[0].numpy()
    homography = warp.homography[0].numpy()
    return _View(image, homography, label_xy, angle, labels, praise, clear > 0, blank, warp)
