"""Image pairs with ground truth, and the errors of matches and estimates against it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import poselib
from numpy.typing import NDArray

from cvlearnedkp import InputError
from cvlearnedkp.files import read_json

type Array = NDArray[Any]
SHUFFLES = 3


@dataclass(frozen=True)
class HomographyPair:
    a: Path
    b: Path
    H: Array

    def correct(self, xy_a: Array, xy_b: Array) -> Array:
        """Which matches lie within 3 px of the true transfer."""
        return np.asarray(np.linalg.norm(transfer(self.H, xy_a) - xy_b, axis=1) < 3)

    def error(self, xy_a: Array, xy_b: Array, shape_a: tuple[int, ...]) -> float:
        """The mean distance of the corners of `a` from their true places, in pixels."""
        if len(xy_a) < 4:
            return np.inf
        found, _ = cv2.findHomography(
            xy_a, xy_b, cv2.USAC_MAGSAC, 3, maxIters=5000, confidence=0.9999
        )
        return np.inf if found is None else self.corner_error(found, shape_a)

    def corner_error(self, found: Array, shape_a: tuple[int, ...]) -> float:
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [shape_a[1] - 1, shape_a[0] - 1]
        misses = transfer(found, corners) - transfer(self.H, corners)
        return float(np.linalg.norm(misses, axis=1).mean())


@dataclass(frozen=True)
class PosePair:
    a: Path
    b: Path
    Ka: Array
    Kb: Array
    R: Array
    t: Array

    def correct(self, xy_a: Array, xy_b: Array) -> Array:
        """Which matches have a Sampson distance below 1.5 px."""
        essential = np.cross(self.t, self.R.T).T
        fundamental = np.linalg.inv(self.Kb).T @ essential @ np.linalg.inv(self.Ka)
        a, b = (np.c_[xy, np.ones(len(xy))] for xy in (xy_a, xy_b))
        lines_b, lines_a = a @ fundamental.T, b @ fundamental
        gradient = np.linalg.norm(np.c_[lines_a[:, :2], lines_b[:, :2]], axis=1)
        return np.asarray(np.abs((lines_b * b).sum(1)) < 1.5 * gradient)

    def error(self, xy_a: Array, xy_b: Array, shape_a: tuple[int, ...]) -> float:
        """The larger of the errors in rotation and in direction of travel, in degrees."""
        if len(xy_a) < 5:
            return np.inf
        cameras = [
            {"model": "PINHOLE", "width": 0, "height": 0, "params": K[[0, 1, 0, 1], [0, 1, 2, 2]]}
            for K in (self.Ka, self.Kb)
        ]
        options = {"max_epipolar_error": 1.0, "min_iterations": 200, "max_iterations": 2000}
        pose, _ = poselib.estimate_relative_pose(
            xy_a.astype(float), xy_b.astype(float), *cameras, options
        )
        lengths = np.linalg.norm(pose.t) * np.linalg.norm(self.t)
        cosines = (np.trace(pose.R.T @ self.R) - 1) / 2, pose.t @ self.t / max(lengths, 1e-12)
        return float(np.degrees(np.arccos(np.clip(min(cosines), -1, 1))))


type Pair = HomographyPair | PosePair


def transfer(homography: Array, xy: Array) -> Array:
    projected = xy @ homography[:, :2].T + homography[:, 2]
    return np.asarray(projected[:, :2] / projected[:, 2:])


def auc_at_5(pair: Pair, xy_a: Array, xy_b: Array, shape_a: tuple[int, ...]) -> float:
    """One pair's share of AUC@5, from 0 to 100, over seeded shuffles of its matches."""
    orders = [np.random.default_rng(seed).permutation(len(xy_a)) for seed in range(SHUFFLES)]
    errors = [pair.error(xy_a[order], xy_b[order], shape_a) for order in orders]
    return float(100 * np.mean([max(0, 1 - error / 5) for error in errors]))


def load_sets(folder: Path) -> dict[str, list[Pair]]:
    """The pairs of each `pairs.json` in or below `folder`, by the name of its folder."""
    lists = sorted(folder.resolve().rglob("pairs.json"))
    if not lists:
        raise InputError(f"there is no pairs.json in or below {folder}")
    return {path.parent.name: _load_pairs(path) for path in lists}


def _load_pairs(path: Path) -> list[Pair]:
    entries = read_json(path)
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} must hold a list of pairs")
    pairs: list[Pair] = []
    for number, entry in enumerate(entries, 1):
        try:
            a, b = ((path.parent / entry[side].replace("\\", "/")).resolve() for side in "ab")
            if "H" in entry:
                pairs.append(HomographyPair(a, b, _numbers(entry["H"], 3, 3)))
            else:
                Ka, Kb, R = (_numbers(entry[key], 3, 3) for key in ("Ka", "Kb", "R"))
                pairs.append(PosePair(a, b, Ka, Kb, R, _numbers(entry["t"], 3)))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"pair {number} of {path} needs a, b and either H or Ka, Kb, R and t: {error!r}"
            ) from error
    return pairs


def _numbers(values: object, *shape: int) -> Array:
    return np.asarray_chkfinite(values, float).reshape(shape)
