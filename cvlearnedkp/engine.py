"""What the pipeline and the matcher need from a device, and the CPU's way of providing it."""

import functools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from . import _kernels
from .errors import InputError
from .images import as_grey, as_mask
from .integer_graph import IntegerGraph, Program
from .threads import thread_count
from .workspace import scratch

type Array = Any  # NumPy's or PyTorch's, as the engine has it.
type Shape = tuple[int, int]

ALIGNMENT = 16  # The dense network's largest stride.


class Network(Protocol):
    input_widths: list[int]
    output_widths: list[int]
    most_pixels: float  # Larger images go through in tiles, which bounds its memory.

    def __call__(self, *inputs: Array, keep: str = "") -> list[Array]:
        """With `keep`, the outputs may be scratch of that name."""


class Engine(Hashable, Protocol):
    xp: Any  # numpy or torch. The pipeline uses only what they share.
    device: Any  # As `xp` names it.
    batch_pixels: int  # Images of one size go through together, up to this many pixels.
    chunk: int  # Keypoints described at a time, which bounds the hypercolumns' memory.
    most_neighbours: float  # That its matching kernel finds for a query.

    def network(self, graph: bytes, program: Program | None = None) -> Network:
        """An ONNX graph, or its integer form if that is faster here."""

    def prepare(self, image: object, mask: object) -> tuple[Array, Array | None]:
        """A caller's image as 8-bit grey, and its mask, both checked and still where they were."""

    def upload(self, groups: Sequence[Sequence[Array]]) -> list[Array]:
        """Each group of like arrays stacked on the device, after at most one transfer."""

    def download(self, arrays: Sequence[Array]) -> list[Any]:
        """NumPy arrays, after at most one transfer."""

    def scratch(self, name: str, *shape: int) -> Array:
        """Uninitialised floats, valid until this thread next asks for the same name."""

    def levels(self, grey: Array, shapes: Sequence[Shape]) -> Iterator[Array]:
        """Each level of a batch, normalised and padded, valid until the next is asked for."""

    def call(self, kernel: Callable[..., None], *arguments: object) -> None:
        """Run one of `_kernels` here."""

    def rows_in_use(self, counts: Array, capacity: int) -> int:
        """At least the largest of `counts`."""

    def run(self, key: Hashable, work: Callable[..., list[Array]], *inputs: Array) -> list[Array]:
        """`work(*inputs)`. For one key and the same shapes it must always take the same steps.

        A key of None says that it may not.
        """


def aligned(shape: Shape) -> Shape:
    return shape[0] + -shape[0] % ALIGNMENT, shape[1] + -shape[1] % ALIGNMENT


class CpuEngine:
    xp: Any = np
    device: Any = "cpu"
    batch_pixels = 0
    chunk = 2048
    most_neighbours = float("inf")

    def network(self, graph: bytes, program: Program | None = None) -> Network:
        # Without AVX2, ONNX Runtime's floats are faster than our portable loops.
        if program and _kernels.supported_isas() != ["portable"]:
            return IntegerGraph(program)
        from .onnx_graph import OnnxGraph  # It takes longer to import than a photo to match.

        return OnnxGraph(graph)

    def prepare(self, image: object, mask: object) -> tuple[Array, Array | None]:
        grey = as_grey(image)
        return grey, as_mask(mask, grey.shape)

    def upload(self, groups: Sequence[Sequence[Array]]) -> list[Array]:
        return [group[0][None] if len(group) == 1 else np.stack(group) for group in groups]

    def download(self, arrays: Sequence[Array]) -> list[Any]:
        return list(arrays)

    def scratch(self, name: str, *shape: int) -> Array:
        return scratch(name, *shape)

    def levels(self, grey: Array, shapes: Sequence[Shape]) -> Iterator[Array]:
        (level,) = grey
        for index, shape in enumerate(shapes):
            if level.shape != shape:
                self.call(_kernels.resample, level, level := scratch(f"level {index % 2}", *shape))
            padded = scratch("normalized", *aligned(shape))
            self.call(_kernels.normalize_contrast, level, padded)
            yield padded[None]

    def call(self, kernel: Callable[..., None], *arguments: object) -> None:
        kernel(*arguments, thread_count())

    def rows_in_use(self, counts: Array, capacity: int) -> int:
        return int(max(counts.tolist()))

    def run(self, key: Hashable, work: Callable[..., list[Array]], *inputs: Array) -> list[Array]:
        return work(*inputs)


CPU = CpuEngine()


def engine_for(device: object) -> Engine:
    if str(device) == "cpu":
        return CPU
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        raise InputError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {device!r}")
    return _cuda_engine(str(device))


@functools.cache
def _cuda_engine(device: str) -> Engine:
    if problem := cuda_problem():
        raise InputError(f"device '{device}' cannot be used: {problem}")
    from .cuda.torch_engine import TorchEngine

    return TorchEngine(device)


def cuda_problem() -> str:
    """What is missing for `device="cuda"`, or an empty string."""
    if problem := _kernels.cuda_problem():
        return problem
    try:
        import onnx  # noqa: F401
        import torch
    except ImportError as error:
        return f"{error.name} is not installed (install cvlearnedkp with its 'torch' extra)"
    return "" if torch.cuda.is_available() else f"PyTorch {torch.__version__} finds no GPU"
