"""Nearest neighbours between arrays of descriptors, exact or pruned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .engine import CPU, Engine, engine_for
from .errors import InputError
from .images import as_array
from .limits import MAX_COLUMNS, MAX_KEYPOINTS, MAX_MATCHES, check_count
from .threads import thread_count

type Rows = NDArray[Any]  # float32 or uint8
type Mask = NDArray[np.uint8] | None
type Pair = tuple[Rows, Rows, Mask]

ORDERS = ("coarse-to-fine", "fine-to-coarse")


class Neighbours(NamedTuple):
    """Matches as arrays: the rows of the two sides, and the distance between them."""

    query: NDArray[np.int32]
    train: NDArray[np.int32]
    distance: NDArray[np.float32]

    def where(self, chosen: NDArray[Any]) -> "Neighbours":
        return Neighbours._make(field[chosen] for field in self)

    def swapped(self) -> "Neighbours":
        return Neighbours(self.train, self.query, self.distance)


class Table(NamedTuple):
    """A row for each query: its nearest first, padded with -1."""

    train: NDArray[np.int32]
    distance: NDArray[np.float32]

    @staticmethod
    def empty(queries: int) -> "Table":
        return Table(np.full((queries, 1), -1, np.int32), np.full((queries, 1), np.inf, np.float32))

    def flat(self) -> Neighbours:
        return Neighbours(*_kernels.flatten_neighbours(self.train, self.distance))


def as_rows(descriptors: Any, name: str, device: str = "cpu") -> Rows:
    """Contiguous descriptors. None, as OpenCV 4 gives for a blank image, has no rows."""
    xp = engine_for(device).xp
    if xp is np or not xp.is_tensor(descriptors):
        xp, descriptors = np, np.empty(0) if descriptors is None else as_array(descriptors, name)
    shape = tuple(descriptors.shape)
    if 0 in shape:
        return np.empty((0, 0), np.float32)
    if descriptors.dtype not in (xp.float32, xp.uint8):
        raise InputError(f"{name} must be float32 or uint8, not {descriptors.dtype}")
    if len(shape) not in (1, 2) or shape[-1] > MAX_COLUMNS:
        raise InputError(
            f"{name} must be rows of at most {MAX_COLUMNS} values, but its shape is {shape}"
        )
    check_count(math.prod(shape[:-1]), MAX_KEYPOINTS, f"rows of {name}")
    rows = descriptors.reshape(-1, shape[-1])
    return np.ascontiguousarray(rows) if xp is np else rows


def check_comparable(first: Rows, second: Rows) -> None:
    if (
        len(first)
        and len(second)
        and (first.shape[1], first.itemsize) != (second.shape[1], second.itemsize)
    ):
        raise InputError(
            f"descriptors of {_kind(first)} cannot be compared with descriptors of {_kind(second)}"
        )


def _kind(rows: Rows) -> str:
    return f"{rows.shape[1]} {'uint8' if rows.itemsize == 1 else 'float32'} values"


def within(pair: Pair, radius: float) -> Neighbours:
    """Every row within `radius` of each query, by query and then nearest first."""
    queries, train, _ = pair
    if not len(queries) or not len(train):
        return Table.empty(0).flat()
    check_comparable(queries, train)
    try:
        counts, rows, distance = _kernels.find_within(pair, radius, MAX_MATCHES, thread_count())
    except OverflowError:
        raise InputError(
            f"the matches within {radius:g} are over the limit of {MAX_MATCHES:,}; "
            "use a smaller maxDistance"
        ) from None
    return Neighbours(np.arange(len(counts), dtype=np.int32).repeat(counts), rows, distance)


@dataclass(frozen=True)
class Search:
    """A way to search: rows hold `scales` blocks of equal width, the coarsest first."""

    scales: int = 1
    order: str = ORDERS[0]
    device: str = "cpu"

    def nearest(self, pairs: Sequence[Pair], k: int) -> list[Table]:
        """For each (queries, train, mask), every query's `k` nearest."""
        usable = [pair for pair in pairs if len(pair[0]) and len(pair[1])]
        if not usable:
            return [Table.empty(len(queries)) for queries, _, _ in pairs]
        for queries, train, _ in usable:
            check_comparable(usable[0][0], queries)
            check_comparable(usable[0][0], train)
        indices, distances = self._run(usable, min(k, max(len(train) for _, train, _ in usable)))
        tables, start = [], 0
        for queries, train, _ in pairs:
            rows = slice(start, start := start + len(queries) * bool(len(train)))
            found = Table(indices[rows], distances[rows])
            tables.append(found if len(train) else Table.empty(len(queries)))
        return tables

    def _run(self, pairs: Sequence[Pair], k: int) -> list[NDArray[Any]]:
        blocks, engine = self._blocks(pairs[0][0]), engine_for(self.device)
        if k > engine.most_neighbours:
            engine = CPU
        shape, xp = (sum(len(queries) for queries, _, _ in pairs), k), engine.xp
        check_count(shape[0] * (k - 1), MAX_MATCHES, "matches beyond each query's first")
        indices = xp.empty(shape, dtype=xp.int32, device=engine.device)
        distances = xp.empty(shape, dtype=xp.float32, device=engine.device)
        tasks = pairs if engine is CPU else _uploaded(engine, pairs)
        engine.call(_kernels.find_neighbours, tasks, blocks, indices, distances)
        return engine.download([indices, distances])

    def mutual(self, pairs: Sequence[Pair]) -> list[Neighbours]:
        """For each pair, the rows that are each other's nearest."""
        swapped = [(b, a, None if mask is None else mask.T.copy()) for a, b, mask in pairs]
        tables, results = self.nearest([*pairs, *swapped], 1), []
        for forward, back in zip(tables, tables[len(pairs) :], strict=False):
            found = forward.flat()
            results.append(found.where(back.train.take(found.train) == found.query))
        return results

    def _blocks(self, rows: Rows) -> list[tuple[int, int]]:
        width, rest = divmod(rows.shape[1], self.scales)
        if rest:
            raise InputError(
                f"descriptors of {rows.shape[1]} values do not split into {self.scales} scales"
            )
        blocks = [(scale * width, width) for scale in range(self.scales)]
        return blocks if self.order == ORDERS[0] else blocks[::-1]


def _uploaded(engine: Engine, pairs: Sequence[Pair]) -> list[Any]:
    """The pairs on the device. An image that is in many of them goes there once."""
    distinct = {id(each): each for pair in pairs for each in pair if each is not None}
    stacks = engine.upload([[each] for each in distinct.values()])
    sent = {key: stack[0] for key, stack in zip(distinct, stacks, strict=True)}
    return [tuple(sent.get(id(each)) for each in pair) for pair in pairs]
