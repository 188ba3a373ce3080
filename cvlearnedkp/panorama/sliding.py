"""Cameras that slide, turn and zoom over a flat scene, as for scans and aerial photos."""

from collections.abc import Sequence

import numpy as np

from .cameras import Camera, Cameras
from .links import Link, thinned
from .structs import Size

POINTS_PER_LINK = 100


class SlidingRig:
    def chain(self, tree: Sequence[Link], links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
        cameras = {tree[0].first: Camera(np.eye(3), np.eye(3))}
        for link in tree:
            cameras[link.second] = Camera(link.transform @ cameras[link.first].K, np.eye(3))
        return cameras

    def adjust(self, cameras: Cameras, links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
        """Linear least squares, with pixel z of each frame at gain * z + shift in complex numbers.

        OpenCV's affine adjuster is not used: it misplaces frames that are turned or scaled.
        """
        slot = {frame: 2 * index for index, frame in enumerate(cameras)}
        normal = np.zeros((2 * len(slot), 2 * len(slot)), complex)
        for link in links:
            first, second = (xy @ [1, 1j] for xy in thinned(link, POINTS_PER_LINK))
            ones = np.ones(len(first))
            rows = np.column_stack([first, ones, -second, -ones])
            unknowns = [
                slot[frame] + part for frame in (link.first, link.second) for part in (0, 1)
            ]
            normal[np.ix_(unknowns, unknowns)] += rows.conj().T @ rows
        # The first frame stays where it is.
        solution = np.r_[1, 0, np.linalg.solve(normal[2:, 2:], -normal[2:, 0])].reshape(-1, 2)
        adjusted = {}
        for frame, (gain, shift) in zip(cameras, solution, strict=True):
            to_canvas = [[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]]
            adjusted[frame] = Camera(np.linalg.inv([*to_canvas, [0, 0, 1]]), np.eye(3))
        return adjusted
