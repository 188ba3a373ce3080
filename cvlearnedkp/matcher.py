"""The matcher that stands in for `cv2.DescriptorMatcher`."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, overload

import cv2
import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .arguments import choice, real_number, whole_number
from .engine import engine_for
from .errors import InputError
from .images import Image, as_mask
from .neighbours import ORDERS, Mask, Neighbours, Rows, Search, as_rows, check_comparable, within
from .settings import read_settings, write_settings
from .stand_in import StandIn

type Matches = tuple[cv2.DMatch, ...]
type Masks = Sequence[Image | None] | None

_UNSET: Any = object()  # None cannot mean "left out": it is also a blank image's descriptors.


class Matcher(StandIn):
    """L2 matching behind `cv2.DescriptorMatcher`'s interface. See `create_matcher`."""

    _stands_in_for = cv2.DescriptorMatcher

    def __init__(
        self, normType: int, crossCheck: bool, scales: int, order: str, device: str
    ) -> None:
        if normType != cv2.NORM_L2:
            raise InputError(f"normType must be cv2.NORM_L2; use cv2.BFMatcher for {normType!r}")
        self.crossCheck = bool(whole_number(crossCheck, "crossCheck", 0, 1))
        engine_for(device)
        self._search = Search(
            whole_number(scales, "scales", 1), choice(order, "order", ORDERS), str(device)
        )
        self._stored: list[Rows] = []

    @overload
    def match(
        self,
        queryDescriptors: Image | None,
        trainDescriptors: Image | None,
        mask: Image | None = None,
    ) -> Matches: ...
    @overload
    def match(self, queryDescriptors: Image | None, masks: Masks = None) -> Matches: ...
    def match(  # type: ignore[misc]
        self,
        queryDescriptors: Any,
        trainDescriptors: Any = _UNSET,
        mask: Any = None,
        *,
        masks: Any = None,
    ) -> Matches:
        """Each query's nearest row, in `trainDescriptors` or else in the stored collection."""
        if isinstance(trainDescriptors, list | tuple):
            trainDescriptors, masks = _UNSET, trainDescriptors
        problem = _Problem(queryDescriptors, trainDescriptors, mask, self._stored, masks)
        return problem.matches(self._nearest(problem, 1))

    def knnMatch(self, queryDescriptors: Any, *args: Any, **keywords: Any) -> tuple[Matches, ...]:
        """Each query's `k` nearest rows, nearest first.

        knnMatch(queryDescriptors, trainDescriptors, k, mask=None, compactResult=False)
        knnMatch(queryDescriptors, k, masks=None, compactResult=False)
        """
        problem, k, compact = self._parse("k", queryDescriptors, args, keywords)
        return problem.grouped(self._nearest(problem, whole_number(k, "k", 1)), compact)

    def radiusMatch(
        self, queryDescriptors: Any, *args: Any, **keywords: Any
    ) -> tuple[Matches, ...]:
        """Every row within `maxDistance` of each query, nearest first. It never prunes.

        radiusMatch(queryDescriptors, trainDescriptors, maxDistance, mask=None, compactResult=False)
        radiusMatch(queryDescriptors, maxDistance, masks=None, compactResult=False)
        """
        problem, radius, compact = self._parse("maxDistance", queryDescriptors, args, keywords)
        found = within(problem.arrays, real_number(radius, "maxDistance"))
        return problem.grouped(found, compact)

    def match_pairs(self, pairs: Sequence[tuple[Image | None, Image | None]]) -> list[Neighbours]:
        """`match` for many (queries, train) pairs at once, as arrays: query, train, distance.

        With `device="cuda"`, descriptors may be tensors.
        """
        distinct = {id(rows): rows for pair in pairs for rows in pair}
        checked = {
            key: as_rows(rows, "descriptors", self._search.device) for key, rows in distinct.items()
        }
        arrays = [(checked[id(a)], checked[id(b)], None) for a, b in pairs]
        if self.crossCheck:
            return self._search.mutual(arrays)
        return [table.flat() for table in self._search.nearest(arrays, 1)]

    def _nearest(self, problem: "_Problem", k: int) -> Neighbours:
        if not self.crossCheck:
            return self._search.nearest([problem.arrays], k)[0].flat()
        if k != 1:
            raise InputError(f"crossCheck keeps one match for each query, so k must be 1, not {k}")
        return self._search.mutual([problem.arrays])[0]

    def _parse(
        self, limit: str, queries: object, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple["_Problem", object, bool]:
        """OpenCV tells its two forms apart by whether a number follows the queries."""
        stored = np.isscalar(args[0]) if args else "trainDescriptors" not in keywords
        names = [limit, "masks"] if stored else ["trainDescriptors", limit, "mask"]
        names.append("compactResult")
        given = dict(zip(names, args, strict=False)) | keywords
        if len(given) < len(args) + len(keywords) or not {limit} <= given.keys() <= set(names):
            raise InputError(f"the arguments after queryDescriptors must be {', '.join(names)}")
        train = given.get("trainDescriptors", _UNSET)
        problem = _Problem(queries, train, given.get("mask"), self._stored, given.get("masks"))
        return problem, given[limit], bool(given.get("compactResult"))

    def add(self, descriptors: Sequence[Image | None]) -> None:
        """Store the descriptors of more images. A match's `imgIdx` counts through all of them."""
        if not isinstance(descriptors, list | tuple):
            raise InputError("add takes a list with one array for each image: add([descriptors])")
        added = [as_rows(rows, "descriptors") for rows in descriptors]
        example = next((rows for rows in itertools.chain(self._stored, added) if len(rows)), None)
        for rows in added:
            check_comparable(rows if example is None else example, rows)
        self._stored += added

    def train(self) -> None:
        """Do nothing: there is no index to build."""

    def clear(self) -> None:
        self._stored = []

    def empty(self) -> bool:
        return not self._stored

    def getTrainDescriptors(self) -> tuple[Rows, ...]:
        return tuple(self._stored)

    def isMaskSupported(self) -> bool:
        return True

    def clone(self, emptyTrainData: bool = False) -> "Matcher":
        twin = copy.copy(self)
        twin._stored = [] if emptyTrainData else [rows.copy() for rows in self._stored]
        return twin

    def setImagePairInfo(
        self, queryKpts: object, trainKpts: object, queryImageSize: object, trainImageSize: object
    ) -> None:
        """Ignore the keypoints, as `cv2.BFMatcher` does."""

    def getDefaultName(self) -> str:
        return "DescriptorMatcher.cvlearnedkp"

    def _settings(self) -> dict[str, Any]:
        return {
            "crossCheck": int(self.crossCheck),
            "scales": self._search.scales,
            "order": self._search.order,
        }

    def write(self, fileName: Any = None, name: str | None = None, *, fs: Any = None) -> None:
        """Save the settings to a file, or under `name` in an open `cv2.FileStorage`."""
        write_settings(fileName if fs is None else fs, name, self._settings())

    def read(self, fileName: Any) -> None:
        """Take the settings that `write` saved: from a file or a `cv2.FileNode`."""
        other = Matcher(
            cv2.NORM_L2, device=self._search.device, **read_settings(fileName, self._settings())
        )
        self.crossCheck, self._search = other.crossCheck, other._search


class _Problem:
    """The queries against one array, or against a collection joined into one."""

    def __init__(
        self, queries: object, train: object, mask: object, stored: list[Rows], masks: Any
    ) -> None:
        self._queries = as_rows(queries, "queryDescriptors")
        if train is _UNSET:
            if mask is not None or not isinstance(masks, list | tuple | None):
                raise InputError(
                    "for the stored collection, pass masks: a list, one for each image"
                )
            images, masks = stored, masks or [None] * len(stored)
            if len(masks) != len(images):
                raise InputError(f"there are {len(masks)} masks for {len(images)} stored images")
        elif masks is not None:
            raise InputError("with trainDescriptors, pass one mask, not masks")
        else:
            images, masks = [as_rows(train, "trainDescriptors")], [mask]
        self._sizes = [len(rows) for rows in images]
        filled = [rows for rows in images if len(rows)] or [as_rows(None, "")]
        joined = filled[0] if len(filled) == 1 else np.concatenate(filled)
        self.arrays = self._queries, joined, self._joined_mask(masks)

    def _joined_mask(self, masks: Sequence[object]) -> Mask:
        if all(mask is None for mask in masks):
            return None
        shapes = [(len(self._queries), size) for size in self._sizes]
        parts = map(as_mask, masks, shapes)
        filled = [
            np.ones(shape, np.uint8) if part is None else part
            for part, shape in zip(parts, shapes, strict=True)
        ]
        return filled[0] if len(filled) == 1 else np.hstack(filled)

    def matches(self, found: Neighbours) -> Matches:
        if len(self._sizes) < 2:
            return to_dmatches(found)
        starts = np.cumsum([0, *self._sizes], dtype=np.int32)
        image = starts.searchsorted(found.train, "right").astype(np.int32) - 1
        return to_dmatches(found._replace(train=found.train - starts[image]), image)

    def grouped(self, found: Neighbours, compact: bool) -> tuple[Matches, ...]:
        if not self._sizes:
            return ()
        return _kernels.group_matches(self.matches(found), found.query, len(self._queries), compact)


def to_dmatches(found: Neighbours, image: NDArray[np.int32] | None = None) -> Matches:
    return _kernels.make_dmatches(cv2.DMatch, found.query, found.train, image, found.distance)


def create_matcher(
    normType: int = cv2.NORM_L2,
    crossCheck: bool = False,
    *,
    scales: int = 1,
    order: str = "coarse-to-fine",
    device: str = "cpu",
) -> Matcher:
    """A matcher to use in place of `cv2.BFMatcher()` or `cv2.FlannBasedMatcher()`.

    Args:
        normType: Only `cv2.NORM_L2`.
        crossCheck: Keep only rows that are each other's nearest.
        scales: How many blocks of equal width a row holds, the coarsest first. With 1 the search
            is exact; with more it prunes between blocks. The default model's rows hold 2.
        order: "coarse-to-fine" or "fine-to-coarse": the order in which pruning uses the blocks.
        device: "cpu" or "cuda". `radiusMatch`, and `k` above 16, always run on the CPU.
    """
    return Matcher(normType, crossCheck, scales, order, device)
