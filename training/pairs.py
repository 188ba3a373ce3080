"""Pairs of views of one photo, with exact correspondences and the teacher's labels."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from . import lighting
from .designs import ENLARGEMENT
from .photos import Photo, load_photo
from .sampling import Sampling
from .warps import Array, Warp, look_up, random_warps, rig_warps

SAME_SENSOR = 0.3  # Shares of the pairs and of the views, when two sensors are aligned.
INVERTED = 0.2


@dataclass(frozen=True)
class View:
    image: Array  # Grey, uint8.
    warp: Warp
    clear: Array  # 1 where nothing hides the photo, else 0.
    blank: Array  # 1 where it shows nothing but noise.
    praise: Array  # Around each of the teacher's keypoints its rank, from 1 down; elsewhere 0.
    label_xy: Array  # The teacher's keypoints, padded to a fixed count.
    label_angle: Array
    labels: Array  # The teacher's descriptors; zero rows are padding.


def random_pair(
    rng: np.random.Generator, photos: list[Path], sampling: Sampling
) -> tuple[View, View]:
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
    views: list[View] = []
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
) -> View:
    side, strength = sampling.side, rng.random() * most_strength
    grey = lighting.random_grey(rng, photo.image, strength)
    # Rendering at twice the size keeps foreshortened texture from aliasing.
    places = cv2.resize(warp.dense(), (2 * side, 2 * side))
    large = cv2.remap(grey, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    view = cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA)

    clear = np.ones((side, side), np.uint8)
    if occlude and rng.random() < 0.3:
        corners = rng.uniform(0, side, 2) + rng.normal(0, 45, (5, 2))
        cv2.fillConvexPoly(clear, cv2.convexHull(corners.astype(np.int32)), (0,))
        view = np.where(clear, view, view[::-1] * (rng.random() < 0.7))
    lit, blank = lighting.relight(rng, view, strength), np.zeros_like(clear)
    if occlude and rng.random() < 0.2:
        wall = np.s_[: rng.integers(64, 96)]
        lit[wall], clear[wall] = lighting.blank_wall(rng, lit[wall].shape), 0
        blank[: wall.stop - 8] = 1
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
    labels = np.zeros((sampling.labels, photo.descriptors.shape[1]), np.float32)
    praise: Array = np.zeros((side, side), np.float32)
    if len(photo.xy):
        xy, seen = warp.to_view(photo.xy, margin=1)
        x, y = np.rint(xy[seen]).astype(int).T
        praise[y, x] = np.linspace(1, 0.2, len(xy))[seen]
        praise = cv2.dilate(praise, np.ones((3, 3), np.uint8))
        seen &= ((xy > 8) & (xy < side - 9)).all(1)
        chosen = rng.permutation(np.flatnonzero(seen & (look_up(clear, xy) > 0)))[: sampling.labels]
        label_xy[: len(chosen)] = xy[chosen]
        labels[: len(chosen)] = photo.descriptors[chosen]
    return View(image, warp, clear, blank, praise, label_xy, warp.upright_angle(label_xy), labels)
