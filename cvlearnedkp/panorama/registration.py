"""From frames to levelled cameras, with a reason for each frame that is left out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from ..detector import Detector
from ..images import Grey, as_grey
from ..progress import Progress, reported
from ..verified import Described
from .cameras import Cameras, place_frames
from .leveling import level_panorama, level_scan
from .links import LEAST_MATCHES, Array, Link, Motion, link_frames
from .sliding import SlidingRig
from .structs import Size
from .turning import TurningRig
from .warping import scaled


@dataclass(frozen=True)
class Registration:
    sizes: list[Size]  # Of the frames as they were registered, which the cameras refer to.
    cameras: Cameras  # In the order of the frames.
    left_out: dict[int, str]
    linked: bool  # Whether any two frames overlap.
    sideways: bool = False


@dataclass(frozen=True)
class Registrar:
    detector: Detector
    flat: bool
    scale: float
    least_confidence: float
    wave_correction: bool
    progress: Progress

    def link(
        self, frames: Sequence[Array], masks: Sequence[Grey | None]
    ) -> tuple[list[Size], list[Described], list[Link]]:
        sizes, described = [], []
        for frame, mask in zip(
            reported(frames, "finding features", self.progress), masks, strict=True
        ):
            grey = scaled(as_grey(frame), self.scale)
            sizes.append((grey.shape[1], grey.shape[0]))
            if mask is not None:
                mask = cv2.resize(mask, sizes[-1], interpolation=cv2.INTER_NEAREST_EXACT)  # type: ignore[assignment]
            described.append(Described.of(self.detector.extract(grey, mask)))
        pairs = list(itertools.combinations(range(len(frames)), 2))
        motion: Motion = "similarity" if self.flat else "homography"
        links = link_frames(
            described, reported(pairs, "matching", self.progress), motion, self.detector.device
        )
        return sizes, described, [link for link in links if link.confidence > self.least_confidence]

    def register(self, frames: Sequence[Array], masks: Sequence[Grey | None]) -> Registration:
        sizes, described, links = self.link(frames, masks)
        self.progress("placing frames", 0, 1)
        placed = place_frames(SlidingRig() if self.flat else TurningRig(), links, sizes)
        cameras, sideways = dict(sorted(placed.items())), False
        if cameras and self.flat:
            cameras = level_scan(cameras, links)
        elif cameras:
            cameras, sideways = level_panorama(cameras, links, self.wave_correction)
        left_out = {
            frame: self._reason(frame, len(described[frame].rows), links, cameras)
            for frame in range(len(frames))
            if frame not in cameras
        }
        return Registration(sizes, cameras, left_out, bool(links), sideways)

    def _reason(self, frame: int, keypoints: int, links: Sequence[Link], cameras: Cameras) -> str:
        others = {k.first + k.second - frame for k in links if frame in (k.first, k.second)}
        if keypoints < 2 * LEAST_MATCHES:
            return "it has too little detail"
        if not others:
            return "it overlaps no other frame"
        if cameras and not others & cameras.keys():
            return "it belongs to a separate group of frames"
        if self.flat:
            return "it does not line up as part of a flat scene; try panorama mode"
        return (
            "it does not line up as the view of a turning camera; for a flat scene try scans mode"
        )
