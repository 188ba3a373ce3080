"""Choosing the panorama's own axes: which way is up, and where its middle lies."""

from collections.abc import Sequence

import cv2
import numpy as np

from .cameras import Camera, Cameras
from .links import Array, Link, spanning_tree
from .turning import nearest_rotation

_QUARTER_ROLL = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
LEAST_SWEEP = 0.02  # Mean squared sine of the yaw. Narrower panoramas do not show their horizon.


def level_panorama(cameras: Cameras, links: Sequence[Link], wave: bool) -> tuple[Cameras, bool]:
    """The cameras turned as one, and whether a vertical sweep has been laid on its side."""
    turns = _quarter_turns({frame: camera.R for frame, camera in cameras.items()}, links)
    upright = np.array([_rolled(cameras[frame].R, turns[frame]) for frame in cameras])
    # A sweep that ran up the picture would pass through the projection's poles.
    sideways = _sweep(upright, 1) > max(4 * _sweep(upright, 0), 5 * LEAST_SWEEP)
    upright = _rolled(upright, int(sideways))
    if wave and _sweep(upright, 0) > LEAST_SWEEP:
        corrected = cv2.detail.waveCorrect(
            list(upright.astype(np.float32)), cv2.detail.WAVE_CORRECT_HORIZ
        )
        turn = nearest_rotation(np.asarray(corrected[0], float) @ upright[0].T)
    else:
        down = upright[:, :, 1].mean(0)
        turn = nearest_rotation(np.array([np.cross(down, upright[0, :, 2]), down, np.zeros(3)]))
    turn = _facing_middle(turn @ upright) @ turn
    return {frame: Camera(K, turn @ R) for frame, (K, R) in cameras.items()}, bool(sideways)


def level_scan(cameras: Cameras, links: Sequence[Link]) -> Cameras:
    """The canvas turned and scaled to suit the frames on average."""
    turns = _quarter_turns(
        {f: np.linalg.inv(K * [1, 1, 0] + np.diag([0, 0, 1])) for f, (K, _) in cameras.items()},
        links,
    )
    gains = np.array([complex(*K[:2, 0]) / 1j ** turns[frame] for frame, (K, _) in cameras.items()])
    undo = np.exp(-1j * np.angle(gains.sum())) / np.median(np.abs(gains))
    canvas = np.array([[undo.real, -undo.imag, 0], [undo.imag, undo.real, 0], [0, 0, 1]])
    return {frame: Camera(K @ canvas, R) for frame, (K, R) in cameras.items()}


def _rolled(axes: Array, turns: int) -> Array:
    return axes @ np.linalg.matrix_power(_QUARTER_ROLL, turns)


def _quarter_turns(axes: dict[int, Array], links: Sequence[Link]) -> dict[int, int]:
    """The roll that makes each frame stand as most do. A tie goes to the earliest frame."""
    tree = spanning_tree([k for k in links if k.first in axes and k.second in axes])
    turns = {tree[0].first: 0}
    for link in tree:
        known = _rolled(axes[link.first], turns[link.first])
        agreement = [(known * _rolled(axes[link.second], turn)).sum() for turn in range(4)]
        turns[link.second] = int(np.argmax(agreement))
    votes = [turns[frame] for frame in sorted(turns)]
    usual = max(votes, key=votes.count)
    return {frame: (turn - usual) % 4 for frame, turn in turns.items()}


def _sweep(rotations: Array, axis: int) -> float:
    """How far one axis of the cameras fans out beyond what roll explains."""
    directions = rotations[:, :, axis]
    return float(np.mean((directions @ rotations[:, :, 2].T) ** 2) / 2)


def _facing_middle(rotations: Array) -> Array:
    """The yaw that puts the widest gap between frames at the back."""
    yaws = np.sort(np.arctan2(rotations[:, 0, 2], rotations[:, 2, 2]))
    gaps = np.diff(yaws, append=yaws[0] + 2 * np.pi)
    middle = yaws[gaps.argmax()] + gaps.max() / 2 + np.pi
    return cv2.Rodrigues(np.array([0, -middle, 0]))[0]
