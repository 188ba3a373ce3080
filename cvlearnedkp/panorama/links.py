"""Links between overlapping frames: their verified matches, and the map that explains them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from ..neighbours import Neighbours
from ..threads import map_in_order
from ..verified import Described, verified_matches

type Array = NDArray[Any]
type Motion = Literal["homography", "affine", "similarity"]

LEAST_MATCHES = 6
INLIER_PIXELS = 7.0  # Hand-held frames have parallax, which seams can hide.
MOST_ZOOM = 5.0


@dataclass(frozen=True, eq=False)
class Link:
    first: int
    second: int
    matches: Neighbours
    inliers: NDArray[np.bool_]
    transform: Array  # 3x3, from pixels of the first frame to pixels of the second.
    xy_first: Array  # Of the inliers.
    xy_second: Array
    in_overlap: int = 0  # Keypoints that lie where `transform` says the frames overlap.

    @property
    def confidence(self) -> float:
        """Brown and Lowe's measure, as OpenCV has it, but never zeroed for being too good.

        Verified matches agree with each other even when they are wrong, as between two logos. So
        the inliers must also be a fair share of the keypoints that could have matched.
        """
        return len(self.xy_first) / (8 + max(0.3 * len(self.inliers), 0.04 * self.in_overlap))

    @property
    def zoom(self) -> float:
        """How much larger the overlap looks in the second frame."""
        return float((self.xy_second.var(0).sum() / self.xy_first.var(0).sum()) ** 0.5)

    def reversed(self) -> "Link":
        return Link(
            self.second,
            self.first,
            self.matches.swapped(),
            self.inliers,
            np.linalg.inv(self.transform),
            self.xy_second,
            self.xy_first,
            self.in_overlap,
        )


def link_frames(
    frames: Sequence[Described],
    pairs: Iterable[tuple[int, int]],
    motion: Motion,
    device: str = "cpu",
) -> list[Link]:
    links = map_in_order(lambda pair: _link(*pair, frames, motion, device), pairs, ahead=64)
    return [link for link in links if link]


def _link(
    first: int, second: int, frames: Sequence[Described], motion: Motion, device: str
) -> Link | None:
    matches = verified_matches(frames[first], frames[second], device)
    if len(matches.query) < LEAST_MATCHES:
        return None
    a, b = frames[first].frames[matches.query, :2], frames[second].frames[matches.train, :2]
    if motion == "homography":
        transform, agreeing = cv2.findHomography(a, b, cv2.USAC_MAGSAC, INLIER_PIXELS)
    else:
        estimate = cv2.estimateAffine2D if motion == "affine" else cv2.estimateAffinePartial2D
        transform, agreeing = estimate(a, b, ransacReprojThreshold=INLIER_PIXELS)
        transform = None if transform is None else np.vstack([transform, [0, 0, 1]])
    if transform is None or np.linalg.matrix_rank(transform) < 3:
        return None
    inliers = agreeing.ravel() > 0
    if inliers.sum() < LEAST_MATCHES:
        return None
    xy_a, xy_b = frames[first].frames[:, :2], frames[second].frames[:, :2]
    in_overlap = min(
        _landing(transform, xy_a, xy_b), _landing(np.linalg.inv(transform), xy_b, xy_a)
    )
    link = Link(first, second, matches, inliers, transform, a[inliers], b[inliers], in_overlap)
    return link if 1 / MOST_ZOOM < link.zoom < MOST_ZOOM else None


def _landing(transform: Array, xy: Array, others: Array) -> int:
    """How many of `xy` land within the bounds of `others`."""
    landed = cv2.perspectiveTransform(xy[None], transform)
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(others))
    return cv2.countNonZero(
        cv2.inRange(landed, np.array([x, y]), np.array([x + width, y + height]))
    )


def spanning_tree(links: Sequence[Link]) -> list[Link]:
    """The strongest links that join the largest group, each pointing away from those before it."""
    ranked = sorted(links, key=lambda link: -len(link.xy_first))
    best: list[Link] = []
    while ranked:
        reached, tree = {ranked[0].first}, []
        while link := next(
            (k for k in ranked if (k.first in reached) != (k.second in reached)), None
        ):
            tree.append(link if link.first in reached else link.reversed())
            reached.add(tree[-1].second)
        ranked = [link for link in ranked if link.first not in reached]
        best = max(best, tree, key=len)
    return best


def thinned(link: Link, count: int) -> tuple[Array, Array]:
    """At most `count` inliers that spread over the overlap: the best of each cell come first."""
    xy = link.xy_first
    cell = ((xy - xy.min(0)) / (np.ptp(xy, axis=0) + 1) * 6).astype(int) @ [1, 6]
    by_cell = cell.argsort(kind="stable")
    rank = np.arange(len(xy)) - cell[by_cell].searchsorted(cell[by_cell])
    chosen = by_cell[rank.argsort(kind="stable")[:count]]
    return xy[chosen].astype(float), link.xy_second[chosen].astype(float)
