"""Turning a float ONNX graph into layers whose products are of bytes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor

from cvlearnedkp.cuda.torch_graph import TorchGraph
from cvlearnedkp.integer_graph import Layer, Program

from .rounding import byte_scales, rounded_weights

SIGNED_ZERO = 128
_PRODUCTS = "Conv", "Gemm", "MatMul"


class Unsupported(Exception):
    """The graph has an operator that the integer layers lack."""


class _Bytes(NamedTuple):
    value: int
    scales: Tensor  # What one step of each channel's byte stands for.
    zero: int


class _Sum(NamedTuple):
    product: onnx.NodeProto
    addend: str = ""
    gain: float = 1


def integer_program(graph: bytes, examples: Sequence[Tensor]) -> Program:
    """`examples` holds a batch of each input. They set the range of every byte."""
    return _Compiler(graph, examples).program


class _Compiler:
    """Works back from the outputs, asking for each value as floats or as bytes."""

    def __init__(self, data: bytes, examples: Sequence[Tensor]) -> None:
        model = onnx.load_from_string(data)
        graph = model.graph
        self._inputs, outputs = ([each.name for each in end] for end in (graph.input, graph.output))
        self._makers = {node.output[0]: node for node in graph.node}
        self._constants = {
            each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer
        }
        del graph.output[:]
        graph.output.extend(onnx.helper.make_tensor_value_info(n, 1, [1]) for n in self._makers)
        results = TorchGraph(model.SerializeToString(), torch.device("cpu"))(*examples)
        self._seen = dict(zip([*self._inputs, *self._makers], [*examples, *results], strict=True))
        self._layers: list[Layer] = []
        self._as_bytes: dict[str, _Bytes] = {}
        values = [self._floats(name) for name in outputs]
        self.program = Program([each.shape[1] for each in examples], self._layers, values)

    def _add(self, operation: str, source: int, *factors: Tensor, **fields: Any) -> int:
        table = np.zeros((3, len(factors[0]) if factors else 0), "<f4")
        for row, values in zip(table, factors, strict=False):
            row[:] = values.numpy()
        self._layers.append(Layer(operation, source, factors=table.tobytes(), **fields))
        return len(self._inputs) + len(self._layers) - 1

    def _kind(self, name: str) -> str:
        return self._makers[name].op_type if name in self._makers else ""

    def _argument(self, name: str, index: int = 0) -> str:
        return self._makers[name].input[index]

    def _floats(self, name: str) -> int:
        kind, inner = self._kind(name), self._argument(name)
        if kind == "Transpose":  # To channels last, where the layers have them already.
            return self._floats(inner)
        if kind == "Resize" and self._seen[name].shape[2] == 2 * self._seen[inner].shape[2]:
            return self._add("enlarge", self._floats(inner))
        if kind == "Mul" and self._kind(inner) == "Tanh":
            reach = self._constants[self._argument(name, 1)]
            return self._add("tanh", self._floats(self._argument(inner)), reach)
        if self._is_units(name):
            return self._units(name, torch.zeros(1))
        if kind == "Add" and self._is_units(inner):
            return self._units(inner, self._constants[self._argument(name, 1)].reshape(1))
        return self._convolution(name, None)

    def _is_units(self, name: str) -> bool:
        """Whether it is a multiple of two blocks side by side, each over its norm."""
        return self._kind(name) == "Mul" and self._kind(self._argument(name)) == "Concat"

    def _units(self, name: str, offset: Tensor) -> int:
        blocks = self._makers[self._argument(name)].input
        first, second = (self._floats(self._argument(block)) for block in blocks)
        length = self._constants[self._argument(name, 1)].reshape(1)
        return self._add("units", first, length, offset, addend=second)

    def _bytes(self, name: str) -> _Bytes:
        if name not in self._as_bytes:
            self._as_bytes[name] = self._new_bytes(name)
        return self._as_bytes[name]

    def _new_bytes(self, name: str) -> _Bytes:
        kind, seen = self._kind(name), self._seen[name]
        inner = self._argument(name) if kind else name
        if kind in ("", "Reshape") and inner in self._inputs:
            scales = byte_scales(seen, SIGNED_ZERO - 1)
            factors = (1 / scales).repeat(self._seen[inner].shape[1] // len(scales))
            value = self._add("quantize", self._inputs.index(inner), factors)
            return _Bytes(value, scales, SIGNED_ZERO)
        if kind == "Reshape":
            value, scales, zero = self._bytes(inner)
            return _Bytes(value, scales.repeat(seen.shape[1] // len(scales)), zero)
        if kind == "AveragePool" and self._seen[inner].shape[2] == 2 * seen.shape[2]:
            source = self._bytes(inner)
            return source._replace(value=self._add("pool", source.value))
        if kind == "Relu":
            scales = byte_scales(seen, 255)
            return _Bytes(self._convolution(inner, scales), scales, 0)
        raise Unsupported(kind)

    def _sum(self, name: str) -> _Sum:
        kind = self._kind(name)
        if kind in _PRODUCTS:
            node = self._makers[name]
            return _Sum(node, "".join(n for n in node.input[2:] if n not in self._constants))
        if kind == "Mul" and self._constants.get(self._argument(name, 1), torch.empty(0)).ndim == 0:
            gain = float(self._constants[self._argument(name, 1)])
            return self._sum(self._argument(name))._replace(gain=gain)
        if kind == "Add":
            product, addend = sorted(
                self._makers[name].input, key=lambda n: self._kind(n) not in _PRODUCTS
            )
            if (
                self._kind(product) in _PRODUCTS
                and self._kind(addend)
                and not self._sum(product).addend
            ):
                return _Sum(self._makers[product], addend)
        raise Unsupported(kind)

    def _convolution(self, name: str, output_scales: Tensor | None) -> int:
        node, addend, gain = self._sum(name)
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        source, weights = self._bytes(node.input[0]), self._constants[node.input[1]]
        seen, stride = self._seen[node.input[0]], attributes.get("strides", [1])[0]
        if weights.ndim == 2:
            weights = (weights if attributes.get("transB") else weights.T)[..., None, None]
            seen = seen[..., None, None]
        outputs, channels, kernel, _ = weights.shape
        padding = (kernel - stride) // 2
        plain = {
            "group": 1,
            "dilations": [1, 1],
            "pads": [padding] * 4,
            "kernel_shape": [kernel] * 2,
        }
        if any(attributes.get(key, value) != value for key, value in plain.items()):
            raise Unsupported("an unusual Conv")
        bias = sum(
            (self._constants[n] for n in node.input[2:] if n != addend), torch.zeros(outputs)
        )

        # Both in the layers' order: the kernel's rows, then its columns, then the channels.
        steps = seen / source.scales[:, None, None]
        windows = F.unfold(steps, kernel, padding=padding, stride=max(stride, kernel))
        windows = windows.unflatten(1, (channels, -1)).permute(0, 3, 2, 1).flatten(0, 1).flatten(1)
        exact = (weights * source.scales[:, None, None]).permute(0, 2, 3, 1).flatten(1)
        whole, scale = rounded_weights(exact, windows)
        # The bias takes up the rounding's mean error, and the byte that stands for zero.
        bias += (exact - whole * scale[:, None]) @ windows.mean(0)
        bias -= source.zero * scale * whole.sum(1)
        rows = F.pad(whole.view(outputs, kernel, -1), [0, -kernel * channels % 4])

        other, other_scales = -1, torch.ones(outputs)
        if self._kind(addend) == "Relu":
            other, other_scales, _ = self._bytes(addend)
        elif addend:
            other = self._floats(addend)
        unit = gain if output_scales is None else gain / output_scales
        return self._add(
            "convolve" if output_scales is None else "rectify",
            source.value,
            *(unit * factor for factor in (scale, bias, other_scales)),
            addend=other,
            channels=channels,
            kernel=kernel,
            stride=stride,
            weights=rows.flatten().to(torch.int8).numpy().tobytes(),
        )
