"""Placing the frames: a camera for each, with links that contradict the rest thrown out."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .links import Array, Link, spanning_tree
from .structs import Size

# Median misalignments of a link, as shares of the frame's diagonal.
MOST_DRIFT = 0.3  # Before adjustment, when errors have piled up along the tree.
MOST_MISFIT = 0.015  # After it. More would show as a torn or doubled picture.
# The share of the matches between placed frames that may miss by more. Beyond it the camera has
# travelled, and the links that still fit do so by chance.
MOST_DISSENT = 0.25


class Camera(NamedTuple):
    """Pixel p looks along R K^-1 p. For a flat scene, K is a similarity and R the identity."""

    K: Array
    R: Array


type Cameras = dict[int, Camera]  # By frame.


class Rig(Protocol):
    """How the camera may have moved between frames."""

    def chain(self, tree: Sequence[Link], links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
        """First guesses, along a spanning tree of the links."""

    def adjust(self, cameras: Cameras, links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
        """The cameras that best fit all links."""


def place_frames(rig: Rig, links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
    """Cameras for the largest group of frames that fit together; none if no two do."""
    offered = links
    while tree := spanning_tree(links):
        cameras = rig.chain(tree, links, sizes)
        # Repeated structure links frames that lie far apart. Such links are weak, so the tree
        # has passed them over, and they show as gross errors.
        inside = [k for k in links if k.first in cameras and misfit(k, cameras, sizes) < MOST_DRIFT]
        if len(spanning_tree(inside)) == len(tree):
            adjusted = rig.adjust(cameras, inside, sizes)
            cameras = min(adjusted, cameras, key=lambda c: sum(misfit(k, c, sizes) for k in inside))
        else:
            inside = [link for link in links if link.first in cameras]
        errors = [misfit(link, cameras, sizes) for link in inside]
        if max(errors) <= MOST_MISFIT:
            return cameras if _dissent(offered, cameras, sizes) <= MOST_DISSENT else {}
        # A bad link bends its neighbours too, so only those near the worst go in one round.
        limit = max(MOST_MISFIT, 0.7 * min(max(errors), 1))
        fitting = {link for link, error in zip(inside, errors, strict=True) if error <= limit}
        links = [link for link in links if link in fitting or link.first not in cameras]
    return {}


def _dissent(links: Sequence[Link], cameras: Cameras, sizes: Sequence[Size]) -> float:
    among = [link for link in links if link.first in cameras and link.second in cameras]
    errors = np.array([misfit(link, cameras, sizes) for link in among])
    # Links that are grossly off come from repeated structure, and say nothing of the camera.
    weights = [len(link.xy_first) for link in among] * (errors < MOST_DRIFT)
    return float(np.average(errors > MOST_MISFIT, weights=weights))


def misfit(link: Link, cameras: Cameras, sizes: Sequence[Size]) -> float:
    first, second = cameras[link.first], cameras[link.second]
    transform = second.K @ second.R.T @ first.R @ np.linalg.inv(first.K)
    seen = link.xy_first @ transform[:, :2].T + transform[:, 2]
    if not (seen[:, 2] > 0).all():
        return np.inf
    errors = np.linalg.norm(seen[:, :2] / seen[:, 2:] - link.xy_second, axis=1)
    return float(np.median(errors) / np.hypot(*sizes[link.second]))
