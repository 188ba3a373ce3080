"""The compiled kernels. Arrays are C-contiguous; any other shape or type is a ValueError."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float32]
type _Ints = NDArray[np.int32]
type _Grey = NDArray[np.uint8] | _Floats

def supported_isas() -> list[str]:
    """The instruction sets that this CPU runs, the fastest last."""

def current_isa() -> str: ...
def use_isa(name: str) -> None: ...
def begin_burst(threads: int) -> None:
    """Until `end_burst`, idle threads watch briefly for the next kernel before they sleep."""

def end_burst() -> None: ...
def resample(source: _Grey, target: _Floats, threads: int) -> None:
    """Reduce `source` without aliasing, or enlarge it, to fill `target`."""

def normalize_contrast(source: _Grey, target: _Floats, threads: int) -> None:
    """Write detail over local contrast at the top left of `target`, and zeros elsewhere."""

class IntegerNetwork:
    def __init__(
        self,
        input_channels: Sequence[int],
        layers: Sequence[tuple[str, int, int, int, int, int, NDArray[np.int8], _Floats]],
        outputs: Sequence[int],
    ) -> None: ...
    @property
    def output_types(self) -> list[tuple[int, int]]:
        """The stride and the channels of each output."""
    def run_rows(
        self, inputs: Sequence[_Floats], outputs: Sequence[_Floats], threads: int
    ) -> None: ...
    def run_image(self, image: _Floats, outputs: Sequence[_Floats], threads: int) -> None:
        """From (height, width) to maps of (rows, columns, channels)."""

MOST_QUEUED_NEIGHBOURS: int

class Queue:
    """Where a kernel runs, in place of a number of the CPU's threads."""

    @staticmethod
    def cuda(stream: int, allocate: Callable[[int], object]) -> Queue:
        """A stream of the current GPU. Arrays must have `__cuda_array_interface__`.

        `allocate` gives a uint8 array of that many bytes for scratch, ordered on the same stream.
        """
    @staticmethod
    def serial() -> Queue:
        """The CUDA kernels, run on the CPU one thread at a time, on NumPy arrays."""

def cuda_problem() -> str:
    """Why this build cannot use a GPU here, or an empty string."""

type _Array = Any  # NumPy's on the CPU, or any on the GPU.
type _Detections = tuple[_Array, _Array, _Array, _Array]

def find_centroids(
    scores: Sequence[_Array],
    shapes: Sequence[tuple[int, int]],
    image_shape: tuple[int, int],
    threshold: float,
    scale_extrema: bool,
    masks: _Array | None,
    outputs: _Detections,
    where: int | Queue,
) -> None:
    """Write each image's count, then the xy, score and level of its best peaks, best first.

    Each level has scores in 4x4 cells, (images, rows, columns, 16), and a (height, width) in
    pixels. The outputs, (images, capacity), set the budget. xy and the masks are in the pixels of
    `image_shape`.
    """

def find_blobs(
    probability: _Array, threshold: float, outputs: _Detections, where: int | Queue
) -> None:
    """Write each map's count, then the centroid, peak and area of its best connected blobs."""

def histogram_degrees(logits: _Array, degrees: _Array, where: int | Queue) -> None:
    """Write the angle of each row's circular histogram."""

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
    maps: Sequence[Sequence[_Array]],
    zooms: Sequence[tuple[float, float]],
    frames: tuple[_Array, _Array, _Array, _Array],
    offsets: _Array | None,
    outputs: Sequence[_Array],
    where: int | Queue,
) -> None:
    """Fill a row of each output for each keypoint.

    Each level has maps, (images, rows, columns, channels), and its (x, y) size over the first
    level's. `frames` is place (image * levels + level), xy, degrees and scale.
    """

def gather_into_head(
    pattern: Pattern,
    maps: Sequence[Sequence[_Floats]],
    zooms: Sequence[tuple[float, float]],
    frames: tuple[_Ints, _Floats, _Floats, _Floats],
    offsets: _Floats | None,
    head: IntegerNetwork,
    output: _Floats,
    threads: int,
) -> None:
    """`gather_hypercolumns` and then `head`, with the hypercolumns never leaving the cache."""

def find_neighbours(
    pairs: Sequence[tuple[_Array, _Array, _Array | None]],
    blocks: Sequence[tuple[int, int]],
    indices: _Array,
    distances: _Array,
    where: int | Queue,
) -> None:
    """For every query of each (queries, train, mask), write a row of its nearest, padded with -1.

    `blocks` lists the (first column, width) of each scale, in the order that pruning uses them.
    """

def flatten_neighbours(indices: _Ints, distances: _Floats) -> tuple[_Ints, _Ints, _Floats]:
    """The query, train row and distance of each entry that `find_neighbours` filled."""

def find_within(
    pair: tuple[_Array, _Array, _Array | None], radius: float, most: int, threads: int
) -> tuple[_Ints, _Ints, _Floats]:
    """Each query's count of rows within `radius`, then all their indices and distances.

    More than `most` of them are an OverflowError.
    """

def read_keypoints(type: type, keypoints: tuple[object, ...]) -> _Floats:
    """A row for each of these cv2.KeyPoint objects: x, y, size and angle."""

def copy_keypoints[Object](
    type: type[Object], keypoints: tuple[object, ...]
) -> tuple[Object, ...]: ...
def make_dmatches[Object](
    type: type[Object], query: _Ints, train: _Ints, image: _Ints | None, distance: _Floats
) -> tuple[Object, ...]:
    """An object of `type`, which is cv2.DMatch, for each entry."""

def make_keypoints[Object](
    type: type[Object], xy: _Floats, size: _Floats, angle: _Floats, score: _Floats
) -> tuple[Object, ...]:
    """An object of `type`, which is cv2.KeyPoint, for each entry."""

def to_sift_scale(unit_rows: _Floats, scaled: _Floats) -> None:
    """Fill `scaled`, which may be `unit_rows`, with 360 x + 128, rounded and kept in 0 to 255."""

def group_matches[Object](
    matches: tuple[Object, ...], query: _Ints, queries: int, compact: bool
) -> tuple[tuple[Object, ...], ...]:
    """A tuple for each query, from matches in its order. `compact` leaves out empty ones."""

def verify_matches(
    frames_a: _Floats, frames_b: _Floats, rows_a: _Ints, rows_b: _Ints, trusted: int
) -> _Ints:
    """The positions of the candidates that local affine maps accept, one for each keypoint.

    A frame is (x, y, size, degrees). Candidates come best first; the first `trusted` found maps.
    """
