"""Randomly altered crops of annotated objects, with their disc masks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from cvlearnedkp.parts.annotations import Annotated
from cvlearnedkp.parts.crops import Array, Box, as_boxes, crop, crop_matrix, mapped

# A disc's radius as a share of the object's size, and its limits as shares of the crop's side.
DISC, DISC_LIMITS = 0.025, (0.015, 0.035)
_OTHER_SIDE = {"left": "right", "Left": "Right", "LEFT": "RIGHT"}
_OTHER_SIDE |= {right: left for left, right in _OTHER_SIDE.items()}


class View(NamedTuple):
    picture: Array
    mask: Array
    xy: Array
    names: list[str]


def other_side(name: str) -> str:
    return re.sub("|".join(_OTHER_SIDE), lambda word: _OTHER_SIDE[word[0]], name)


def can_mirror(names: Sequence[str]) -> bool:
    """Only names with a left and a right say what a mirror does to them."""
    swapped = list(map(other_side, names))
    return swapped != list(names) and set(swapped) == set(names)


def mirrored(each: Annotated) -> Annotated:
    """The names and viewpoint of an object in a mirror. `render` mirrors its pixels."""
    view = each.viewpoint and each.viewpoint._replace(azimuth=-each.viewpoint.azimuth % 360)
    return replace(each, names=tuple(map(other_side, each.names)), viewpoint=view)


def jittered(rng: np.random.Generator, box: Box, inward: float, outward: float) -> Box:
    """Each edge moved by up to these shares of the box's width or height."""
    left, top, right, bottom = rng.uniform(-inward, outward, 4) * (box[2:] * 2)
    return Box(box.x - left, box.y - top, box.width + left + right, box.height + top + bottom)


def render(rng: np.random.Generator, each: Annotated, mirror: bool, side: int) -> View:
    image, own = each.load()
    # Some boxes are loose, as the whole photo is when a caller gives none.
    loose = jittered(rng, own, 0.05, 0.5 if rng.random() < 0.25 else 0.12)
    (box,) = as_boxes(loose if min(own[2:]) > 4 else own, image.shape)
    middle, altered = (side - 1) / 2, np.eye(3)
    altered[:2] = cv2.getRotationMatrix2D((middle, middle), rng.normal(0, 6), 1)
    stretch = np.array([-1 if mirror else 1, np.exp(rng.uniform(-0.3, 0.15))])
    altered[:2] *= stretch[:, None]
    altered[:2, 2] += middle * (1 - stretch) + rng.uniform(-8, 8, 2)
    matrix = altered[:2] @ np.vstack([crop_matrix(box, side), (0, 0, 1)])
    picture = crop(_recoloured(rng, image), box, matrix, side)

    xy = mapped(matrix, each.xy)
    inside = (box.distance(each.xy) <= 0) & (np.abs(xy - middle).max(1) < middle)
    size = (each.viewpoint and each.viewpoint.size) or own.longer_side
    radius = np.clip(DISC * size * crop_matrix(box, 1)[0, 0], *DISC_LIMITS) * side
    mask = np.zeros((side, side), np.uint8)
    for centre in np.rint(16 * xy[inside]).astype(int).tolist():
        cv2.circle(mask, centre, round(16 * radius), (1,), cv2.FILLED, shift=4)
    return View(picture, mask, xy[inside], [each.names[i] for i in np.flatnonzero(inside)])


def _recoloured(rng: np.random.Generator, bgr: Array) -> Array:
    if rng.random() < 0.25:
        bgr = cv2.GaussianBlur(bgr, (0, 0), rng.uniform(0.5, 2))
    saturation = rng.uniform(0, 1.3) ** 0.5
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gains = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.06, (3, 1)))
    return cv2.transform(bgr, np.column_stack([gains * mix, np.full(3, rng.normal(0, 12))]))
