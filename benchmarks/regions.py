"""Which keypoints of two images correspond, by distance or by the overlap of their regions."""

from typing import NamedTuple

import cv2
import numpy as np

from .pairs import Array, transfer

NORMAL_RADIUS = 30  # Mikolajczyk et al. enlarge both regions alike until the first has this one.
MOST_OVERLAP_ERROR = 0.4

_RANKS = np.arange(200)
# Points spread evenly over the unit disc, as on a sunflower.
_DISC = np.sqrt((_RANKS + 0.5) / len(_RANKS)) * np.exp(2.39996j * _RANKS)


class Regions(NamedTuple):
    xy: Array
    size: Array


def shared(xy: Array, homography: Array, other_shape: tuple[int, ...]) -> Array:
    """The indices of the points that the other image shows."""
    landed = transfer(homography, xy)
    return np.flatnonzero(((landed >= 0) & (landed <= np.subtract(other_shape[1::-1], 1))).all(1))


def _distances(xy_a: Array, xy_b: Array) -> Array:
    return np.abs(np.subtract.outer(xy_a @ [1, 1j], xy_b @ [1, 1j]))


def near(xy_a: Array, xy_b: Array, homography: Array) -> Array:
    """One-to-one (a, b) index pairs that lie within 3 px in the second image."""
    distances = _distances(transfer(homography, xy_a), xy_b)
    i, j = np.nonzero(distances < 3)
    return _one_to_one(i, j, distances[i, j])


def overlapping(a: Regions, b: Regions, homography: Array) -> Array:
    """One-to-one (a, b) index pairs whose regions, in the first image, overlap by at least 60%."""
    back = np.linalg.inv(homography)
    centres = transfer(back, b.xy)
    axes = np.stack([transfer(back, b.xy + step) - centres for step in np.eye(2)], -1)
    areas = np.abs(np.linalg.det(axes)) * b.size**2
    i, j = np.nonzero(_distances(a.xy, centres) < 0.6 * NORMAL_RADIUS)
    alike = np.abs(np.log(areas[j] / a.size[i] ** 2)) < -np.log(1 - MOST_OVERLAP_ERROR)
    i, j = i[alike], j[alike]
    # Each ellipse of `b`, as points, where its circle of `a` is the unit disc.
    ellipses = [1, 1j] @ axes[j] * (b.size[j] / a.size[i])[:, None]
    offsets = (centres[j] - a.xy[i]) @ [1, 1j] / NORMAL_RADIUS
    points = offsets[:, None] + ellipses @ np.stack([_DISC.real, _DISC.imag])
    area = areas[j] / a.size[i] ** 2
    common = area * (np.abs(points) < 1).mean(1)
    errors = 1 - common / (1 + area - common)
    close = errors < MOST_OVERLAP_ERROR
    return _one_to_one(i[close], j[close], errors[close])


def _one_to_one(i: Array, j: Array, errors: Array) -> Array:
    """The best pairs first, leaving out those with a side already taken."""
    pairs: dict[int, int] = {}
    taken = set()
    for first, second in np.column_stack([i, j])[errors.argsort()].tolist():
        if first not in pairs and second not in taken:
            pairs[first] = second
            taken.add(second)
    return np.array(list(pairs.items()), int).reshape(-1, 2)


def dog_keypoints(image: Array, count: int) -> list[cv2.KeyPoint]:
    """The strongest extrema of SIFT's difference of Gaussians, each once, with no threshold."""
    found = cv2.SIFT.create(contrastThreshold=0).detect(image)
    distinct = {keypoint.pt: keypoint for keypoint in found}.values()
    return sorted(distinct, key=lambda keypoint: -keypoint.response)[:count]
