"""Nearest neighbours between arrays of descriptors, exact or pruned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .errors import InputError
from .images import as_array
from .threads import thread_count

Rows = NDArray[Any]  # float32 or uint8
Mask = NDArray[np.uint8] | None

ORDERS = ("coarse-to-fine", "fine-to-coarse")
MAX_COLUMNS = 16384


class Neighbours(NamedTuple):
    """Matches as arrays: the rows of the two sides, and the distance between them."""

    query: NDArray[np.int32]
    train: NDArray[np.int32]
    distance: NDArray[np.float32]

    def where(self, chosen: NDArray[Any]) -> "Neighbours":
        return Neighbours._make(field[chosen] for field in self)

    def swapped(self) -> "Neighbours":
        return Neighbours(self.train, self.query, self.distance)


def as_rows(descriptors: object, name: str) -> Rows:
    """Contiguous descriptors. None, as OpenCV 4 gives for a blank image, has no rows."""
    if descriptors is None or (rows := as_array(descriptors, name)).size == 0:
        return np.empty((0, 0), np.float32)
    if rows.dtype not in (np.float32, np.uint8):
        raise InputError(f"{name} must be float32 or uint8, not {rows.dtype}")
    if rows.ndim not in (1, 2) or rows.shape[-1] > MAX_COLUMNS:
        raise InputError(
            f"{name} must be rows of at most {MAX_COLUMNS} values, but its shape is {rows.shape}"
        )
    return np.ascontiguousarray(rows.reshape(-1, rows.shape[-1]))


def check_comparable(first: Rows, second: Rows) -> None:
    if (
        len(first)
        and len(second)
        and (first.dtype, first.shape[1]) != (second.dtype, second.shape[1])
    ):
        raise InputError(
            f"descriptors of {first.shape[1]} {first.dtype} values cannot be compared with "
            f"descriptors of {second.shape[1]} {second.dtype} values"
        )


@dataclass(frozen=True)
class Search:
    """A way to search: rows hold `scales` blocks of equal width, the coarsest first."""

    scales: int = 1
    order: str = ORDERS[0]

    def nearest(
        self, pairs: Sequence[tuple[Rows, Rows, Mask]], k: int, radius: float = math.inf
    ) -> list[Neighbours]:
        """For each (queries, train, mask), every query's `k` nearest within `radius`, in order."""
        usable = [index for index, pair in enumerate(pairs) if len(pair[0]) and len(pair[1])]
        nothing = np.empty(0, np.int32)
        results = [Neighbours(nothing, nothing, np.empty(0, np.float32))] * len(pairs)
        if not usable:
            return results
        example = pairs[usable[0]][0]
        for index in usable:
            check_comparable(example, pairs[index][0])
            check_comparable(example, pairs[index][1])
        found = _kernels.find_neighbours(
            [pairs[index] for index in usable], self._blocks(example), k, radius, thread_count()
        )
        for index, (counts, train, distance) in zip(usable, found, strict=True):
            query = np.arange(len(counts), dtype=np.int32).repeat(counts)
            results[index] = Neighbours(query, train, distance)
        return results

    def mutual(self, pairs: Sequence[tuple[Rows, Rows, Mask]]) -> list[Neighbours]:
        """For each pair, the rows that are each other's nearest."""
        swapped = [(b, a, None if mask is None else mask.T.copy()) for a, b, mask in pairs]
        found, results = self.nearest([*pairs, *swapped], 1), []
        for (_, train, _), forward, back in zip(pairs, found, found[len(pairs) :], strict=False):
            choice = np.full(len(train), -1)
            choice[back.query] = back.train
            results.append(forward.where(choice[forward.train] == forward.query))
        return results

    def _blocks(self, rows: Rows) -> list[tuple[int, int]]:
        width, rest = divmod(rows.shape[1], self.scales)
        if rest:
            raise InputError(
                f"descriptors of {rows.shape[1]} values do not split into {self.scales} scales"
            )
        blocks = [(scale * width, width) for scale in range(self.scales)]
        return blocks if self.order == ORDERS[0] else blocks[::-1]
