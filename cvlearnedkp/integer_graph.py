"""A network run with products of bytes by `csrc/integer_network.h`, and how one is stored."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .errors import InputError
from .threads import thread_count
from .workspace import scratch

type Floats = NDArray[np.float32]


class Layer(NamedTuple):
    """The header `csrc/integer_network.h` says what the fields mean."""

    operation: str
    source: int
    addend: int = -1
    channels: int = 0
    kernel: int = 1
    stride: int = 1
    weights: bytes = b""  # int8
    factors: bytes = b""  # Little-endian float32: every output's scale, then bias, then gain.

    def with_arrays(self) -> tuple[Any, ...]:
        factors = np.frombuffer(self.factors, "<f4").astype(np.float32).reshape(3, -1)
        return *self[:6], np.frombuffer(self.weights, np.int8), factors


class Program(NamedTuple):
    input_widths: list[int]
    layers: list[Layer]
    outputs: list[int]

    def stored(self) -> tuple[dict[str, Any], bytes]:
        """A description for JSON, with lengths in place of the bytes, and those bytes in turn."""
        layers = [[*each[:6], len(each.weights), len(each.factors)] for each in self.layers]
        data = b"".join(each.weights + each.factors for each in self.layers)
        return {**self._asdict(), "layers": layers}, data

    @staticmethod
    def from_stored(description: dict[str, Any], data: bytes) -> "Program":
        read = io.BytesIO(data).read
        layers = [Layer._make([*row[:6], *map(read, row[6:])]) for row in description["layers"]]
        return Program(description["input_widths"], layers, description["outputs"])


def _output(keep: str, index: int, *shape: int) -> Floats:
    return scratch(f"{keep} output {index}", *shape) if keep else np.empty(shape, np.float32)


class IntegerGraph:
    most_pixels = math.inf

    def __init__(self, program: Program) -> None:
        try:
            layers = [layer.with_arrays() for layer in program.layers]
            self._network = _kernels.IntegerNetwork(program.input_widths, layers, program.outputs)
        except (TypeError, ValueError) as error:
            raise InputError(f"the model holds a network that cannot be run: {error}") from error
        self._output_types: Sequence[tuple[int, int]] = self._network.output_types
        self.input_widths = program.input_widths
        self.output_widths = [width for _, width in self._output_types]

    def __call__(self, *inputs: Floats, keep: str = "") -> list[Floats]:
        """Takes rows, or one image as (1, 1, height, width)."""
        if inputs[0].ndim == 2:
            count = len(inputs[0])
            outputs = [_output(keep, i, count, width) for i, width in enumerate(self.output_widths)]
            self._network.run_rows(inputs, outputs, thread_count())
            return outputs
        ((image,),) = inputs[0]
        rows, columns = image.shape
        maps = [
            _output(keep, index, rows // stride, columns // stride, channels)
            for index, (stride, channels) in enumerate(self._output_types)
        ]
        self._network.run_image(image, maps, thread_count())
        return [each[None] for each in maps]

    def of_hypercolumns(self, count: int, *gather: Any, keep: str = "") -> Floats:
        """The output for what the first arguments of `gather_hypercolumns` would gather."""
        rows = _output(keep, 0, count, *self.output_widths)
        _kernels.gather_into_head(*gather, self._network, rows, thread_count())  # type: ignore[call-arg]
        return rows
