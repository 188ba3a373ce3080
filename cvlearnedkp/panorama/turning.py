"""Cameras that turn about one point, as for a panorama."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..neighbours import Neighbours
from .cameras import MOST_DRIFT, Camera, Cameras
from .links import Array, Link, thinned
from .structs import Size, camera_params, image_features, match_table

POINTS_PER_LINK = 60  # More would slow the adjuster and gain nothing.
FOCALS = np.geomspace(0.2, 30, 200)  # In units of the frame's longer side.


class TurningRig:
    def chain(self, tree: Sequence[Link], links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
        """Search for the focal length at which rotations best explain the links.

        OpenCV solves for it from each homography alone, which goes wild when overlaps are narrow.
        """
        root = tree[0].first
        focals = {root: FOCALS * max(sizes[root])}
        rotations = {root: np.tile(np.eye(3), (len(FOCALS), 1, 1))}

        def rays(link: Link, count: int) -> list[Array]:
            sides = zip((link.first, link.second), thinned(link, count), strict=True)
            return [_rays(xy, sizes[frame], focals[frame]) for frame, xy in sides]

        def pixels_off(link: Link, first: Array, second: Array) -> Array:
            relative = rotations[link.second].swapaxes(1, 2) @ rotations[link.first]
            angles = np.linalg.norm(second @ relative - first, axis=2).mean(1)
            return angles * np.hypot(focals[link.first], max(sizes[link.first]) / 2)

        cost = np.zeros(len(FOCALS))
        for link in tree:
            # Perspective alone changes the size of an overlap a little.
            zoom = link.zoom if abs(np.log(link.zoom)) > 0.1 else 1
            focals[link.second] = focals[link.first] * zoom
            first, second = rays(link, 24)
            step = nearest_rotation(first.swapaxes(1, 2) @ second)
            rotations[link.second] = rotations[link.first] @ step
            cost += np.log1p(pixels_off(link, first, second)) / len(tree)
        # Lens distortion biases the focal length of each link, but a full circle that closes fixes
        # it. Weak links may be false, so they count for less.
        typical = np.median([len(link.xy_first) for link in tree])
        for link in links:
            if link.first in focals:
                drift = pixels_off(link, *rays(link, 2)) / np.hypot(*sizes[link.first])
                cost += min(1, len(link.xy_first) / typical) * np.minimum(drift / MOST_DRIFT, 1)
        best = int(cost.argmin())
        return {f: _camera(focals[f][best], sizes[f], rotations[f][best]) for f in focals}

    def adjust(self, cameras: Cameras, links: Sequence[Link], sizes: Sequence[Size]) -> Cameras:
        frames = sorted(cameras)
        points: list[list[Array]] = [[] for _ in frames]
        sparse = [_renumbered(link, frames, points) for link in links]
        features = [
            image_features(
                slot, sizes[frame], cv2.KeyPoint.convert(np.array(points[slot]).tolist())
            )
            for slot, frame in enumerate(frames)
        ]
        table = match_table([sizes[frame] for frame in frames], sparse, centred=True)
        guesses = [camera_params(K[0, 0], K[:2, 2], R) for K, R in map(cameras.__getitem__, frames)]
        adjuster = cv2.detail.BundleAdjusterRay()
        adjuster.setConfThresh(0.01)
        adjuster.setTermCriteria((cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-7))
        converged, adjusted = adjuster.apply(features, table, guesses)
        # Where no rotation fits, the adjuster shrinks its error by collapsing the focal lengths.
        if not converged or any(
            not FOCALS[0] / 2 < camera.focal / max(sizes[frame]) < FOCALS[-1] * 10
            for frame, camera in zip(frames, adjusted, strict=True)
        ):
            return cameras
        return {
            frame: _camera(camera.focal, sizes[frame], np.asarray(camera.R, float))
            for frame, camera in zip(frames, adjusted, strict=True)
        }


def nearest_rotation(matrices: Array) -> Array:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def _camera(focal: float, size: Size, R: Array) -> Camera:
    # OpenCV's adjuster puts the principal point at half the size.
    return Camera(np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]]), R)


def _rays(xy: Array, size: Size, focals: Array) -> Array:
    rays = np.ones((len(focals), len(xy), 3))
    rays[..., :2] = (xy - np.divide(size, 2)) / focals[:, None, None]
    return rays / np.linalg.norm(rays, axis=2, keepdims=True)


def _renumbered(link: Link, frames: list[int], points: list[list[Array]]) -> Link:
    """`link` thinned, between positions in `frames`, with its points appended to `points`."""
    slots, sides = (
        (frames.index(link.first), frames.index(link.second)),
        thinned(link, POINTS_PER_LINK),
    )
    count, rows = len(sides[0]), []
    for slot, xy in zip(slots, sides, strict=True):
        rows.append(np.arange(count, dtype=np.int32) + len(points[slot]))
        points[slot].extend(xy)
    matches = Neighbours(rows[0], rows[1], np.zeros(count, np.float32))
    return Link(*slots, matches, np.ones(count, bool), link.transform, *sides)
