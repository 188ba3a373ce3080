"""The compiled kernels. Arrays are C-contiguous; any other shape or type is a ValueError."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Ints = NDArray[np.int32]
_Grey = NDArray[np.uint8] | _Floats

def supported_isas() -> list[str]:
    """The instruction sets that this CPU runs, the fastest last."""

def current_isa() -> str: ...
def use_isa(name: str) -> None: ...
def shrink(source: _Grey, target: _Floats, threads: int) -> None:
    """Resample `source` to fill the smaller `target`, without aliasing."""

def normalize_contrast(source: _Grey, target: _Floats, threads: int) -> None:
    """Write detail over local contrast at the top left of `target`, and zeros elsewhere."""

def find_centroids(
    scores: Sequence[_Floats],
    shapes: Sequence[tuple[int, int]],
    threshold: float,
    budget: int,
    mask: NDArray[np.uint8] | None,
    threads: int,
) -> tuple[_Floats, _Floats, _Ints]:
    """The xy (in pixels of the first level), score and level of the best peaks, best first.

    Each level has scores in 4x4 cells, (rows, columns, 16), and a (height, width) in pixels.
    """

def histogram_degrees(logits: _Floats) -> _Floats:
    """The angle of each row's circular histogram."""

class Pattern:
    def __init__(
        self,
        samples: Sequence[tuple[int, float, float, float, int, int]],
        strides: Sequence[int],
        channels: Sequence[int],
        frequencies: Sequence[int],
    ) -> None: ...
    @property
    def widths(self) -> list[int]: ...

def gather_hypercolumns(
    pattern: Pattern,
    maps: Sequence[Sequence[_Floats]],
    level: _Ints,
    xy: _Floats,
    degrees: _Floats,
    scale: _Floats,
    offsets: _Floats | None,
    outputs: Sequence[_Floats],
    threads: int,
) -> None:
    """Fill a row of each output for each keypoint, from its level's channels-last maps."""

_Rows = _Floats | NDArray[np.uint8]

def find_neighbours(
    pairs: Sequence[tuple[_Rows, _Rows, NDArray[np.uint8] | None]],
    blocks: Sequence[tuple[int, int]],
    k: int,
    radius: float,
    threads: int,
) -> list[tuple[_Ints, _Ints, _Floats]]:
    """For each (queries, train, mask): each query's count, then all indices and distances.

    `blocks` lists the (first column, width) of each scale, in the order that pruning uses them.
    """

_Match = TypeVar("_Match")

def make_dmatches(
    type: type[_Match], query: _Ints, train: _Ints, image: _Ints, distance: _Floats
) -> tuple[_Match, ...]:
    """An object of `type`, which is cv2.DMatch, for each entry."""

def verify_matches(
    frames_a: _Floats, frames_b: _Floats, rows_a: _Ints, rows_b: _Ints, trusted: int
) -> _Ints:
    """The positions of the candidates that local affine maps accept, one for each keypoint.

    A frame is (x, y, size, degrees). Candidates come best first; the first `trusted` found maps.
    """
