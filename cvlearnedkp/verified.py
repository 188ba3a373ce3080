"""Matches that the geometry of their neighbours confirms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .detector import Detector, default_detector
from .errors import InputError
from .features import Features
from .images import Image
from .keypoints import KeyPoints, to_keypoints, to_sift_scale
from .matcher import Matches, to_dmatches
from .neighbours import Neighbours, Rows, Search

CANDIDATES = 2  # For each keypoint of either image.


class Described(NamedTuple):
    """One image's keypoints as verification takes them."""

    frames: NDArray[np.float32]  # x, y, size and angle.
    rows: Rows

    @staticmethod
    def of(features: Features) -> "Described":
        if len(shape := np.shape(features.descriptors)) != 2:
            raise InputError(f"descriptors must be a row for each keypoint, not of shape {shape}")
        frames = np.column_stack([features.xy, features.size, features.angle]).astype(np.float32)
        return Described(frames, to_sift_scale(features.descriptors).astype(np.uint8))


def match_images(
    a: Image, b: Image, *, detector: Detector | None = None
) -> tuple[KeyPoints, KeyPoints, Matches]:
    """The keypoints of two images and their verified matches, ready for `cv2.drawMatches`.

    Matches come best first. Unrelated images give none, or next to none.

    Args:
        a: The query image.
        b: The train image.
        detector: From `create_detector`, for another budget, model or device.
    """
    detector = default_detector(detector)
    first, second = detector.extract([a, b])
    found = match_features(first, second, device=detector.device)
    return to_keypoints(first), to_keypoints(second), to_dmatches(found)


def match_features(a: Features, b: Features, *, device: str = "cpu") -> Neighbours:
    """`match_images` for the results of `extract`, as arrays: query, train and distance."""
    if not all(isinstance(f, Features) and isinstance(f.xy, np.ndarray) for f in (a, b)):
        raise InputError("match_features takes two results of extract, without on_device")
    return verified_matches(Described.of(a), Described.of(b), device)


def verified_matches(a: Described, b: Described, device: str) -> Neighbours:
    # The local maps run from one image to the other. An order that depends on the images' content
    # alone makes the pairs the same whichever of them the caller names first.
    if a.frames.tobytes() > b.frames.tobytes():
        return verified_matches(b, a, device).swapped()
    candidates, mutual = _candidates(a.rows, b.rows, Search(device=device))
    kept = _kernels.verify_matches(a.frames, b.frames, candidates.query, candidates.train, mutual)
    found = candidates.where(kept)
    return found.where(_by_distance(found))


def _candidates(rows_a: Rows, rows_b: Rows, search: Search) -> tuple[Neighbours, int]:
    """Each keypoint's nearest few, with the mutual nearest at the front; and how many those are."""
    table_a, table_b = search.nearest([(rows_a, rows_b, None), (rows_b, rows_a, None)], CANDIDATES)
    forward, back = table_a.flat(), table_b.flat()
    mutual = table_a.train[:, 0].take(forward.query) == forward.train
    mutual &= table_b.train[:, 0].take(forward.train) == forward.query
    new = (table_a.train.T.take(back.train, axis=1) != back.query).all(0)
    both = zip(forward, back.where(new).swapped(), strict=True)
    found = Neighbours._make(map(np.concatenate, both))
    order = _by_distance(found)
    doubted = np.concatenate([~mutual, np.ones(np.count_nonzero(new), bool)])
    return found.where(order[doubted[order].argsort(kind="stable")]), int(np.count_nonzero(mutual))


def _by_distance(found: Neighbours) -> NDArray[np.int64]:
    # A stable argsort at several times NumPy's speed: distances sort as their bits do.
    keys = found.distance.view(np.int32).astype(np.int64) << 32 | np.arange(len(found.distance))
    return np.sort(keys) & 0xFFFFFFFF
