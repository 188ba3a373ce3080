"""Naming an object's keypoints by a vote among the annotated objects that it resembles most."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .crops import Array

VOTERS = 25
MOST_VOTING = 1 / 8  # Of a small set of objects. The others show it from other sides.


@dataclass(frozen=True, eq=False)
class Templates:
    """The descriptors of annotated parts, one object after another."""

    names: tuple[str, ...]
    counts: NDArray[np.int32]  # Of each object's parts.
    labels: NDArray[np.int32]  # Of each part, as an index into `names`.
    rows: NDArray[np.uint8]  # Hypercolumns are not negative, and only their direction matters.

    def __post_init__(self) -> None:
        if not (
            self.counts.ndim == self.labels.ndim == self.rows.ndim - 1 == 1
            and self.counts.dtype == self.labels.dtype == np.int32
            and (self.counts > 0).all()
            and self.counts.sum() == len(self.labels) == len(self.rows)
            and ((self.labels >= 0) & (self.labels < len(self.names))).all()
        ):
            raise ValueError("its templates do not fit their labels")

    @staticmethod
    def none(width: int, names: tuple[str, ...] = ()) -> "Templates":
        empty = np.empty(0, np.int32)
        return Templates(names, empty, empty, np.empty((0, width), np.uint8))

    def with_objects(self, objects: list[tuple[tuple[str, ...], Array]]) -> "Templates":
        """These and more, each given as its parts' names and descriptors."""
        added = [name for names, _ in objects for name in names]
        names = tuple(dict.fromkeys([*self.names, *added]))
        rows = np.concatenate([rows for _, rows in objects])
        rows = np.rint(255 * rows / rows.max(1, keepdims=True).clip(1e-12)).astype(np.uint8)
        return Templates(
            names,
            np.append(self.counts, [len(each) for each, _ in objects]).astype(np.int32),
            np.append(self.labels, [names.index(name) for name in added]).astype(np.int32),
            np.concatenate([self.rows, rows]),
        )

    @cached_property
    def _units(self) -> Array:
        return unit_rows(self.rows.astype(np.float32))

    def vote(self, descriptors: Array) -> NDArray[np.int32]:
        """The label of each keypoint of one object, or -1 if there are no templates."""
        if not (len(descriptors) and len(self.counts)):
            return np.full(len(descriptors), -1, np.int32)
        # Each object's parts, padded to a common count by repeating its last.
        slots = np.minimum(np.arange(self.counts.max()), self.counts[:, None] - 1)
        parts = (self.counts.cumsum() - self.counts)[:, None] + slots
        # einsum, because a product by BLAS would leave its threads spinning.
        cosines = np.einsum("pc,kc->pk", self._units, descriptors)[parts]
        nearest, best = cosines.argmax(1), cosines.max(1)  # (objects, keypoints)
        mutual = best == np.take_along_axis(cosines.max(2), nearest, 1)
        seats = min(VOTERS, math.ceil(MOST_VOTING * len(self.counts)))
        voters = np.argsort(-(best * mutual).sum(1), kind="stable")[:seats]
        labels = self.labels[np.take_along_axis(parts, nearest, 1)[voters]]
        # A match that is not mutual counts only for a keypoint that has no other.
        weights = (best * np.where(mutual, 1, 1e-3))[voters]
        votes = np.zeros((len(descriptors), len(self.names)))
        np.add.at(votes, (np.arange(len(descriptors)), labels), weights)
        return votes.argmax(1).astype(np.int32)


def unit_rows(rows: Array) -> NDArray[np.float32]:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
