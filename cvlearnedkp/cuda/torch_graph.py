"""A model's ONNX graph run by PyTorch, so that one file serves both devices."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError

type Attributes = dict[str, Any]


def _gemm(a: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.linear(x, weight if a.get("transB") else weight.T, bias)


def _resize(a: Attributes, x: Tensor, region: None, scales: list[float]) -> Tensor:
    return F.interpolate(x, scale_factor=scales[2:], mode="bilinear")


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda a, x, y: x + y,
    "AveragePool": lambda a, x: F.avg_pool2d(x, a["kernel_shape"], a["strides"]),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": lambda a, x, w, b=None: F.conv2d(
        x, w, b, a["strides"], a["pads"][:2], a["dilations"], a["group"]
    ),
    "Div": lambda a, x, y: x / y,
    "Exp": lambda a, x: x.exp(),
    "Gemm": _gemm,
    "Log": lambda a, x: x.log(),
    "MatMul": lambda a, x, y: x @ y,
    "Mul": lambda a, x, y: x * y,
    "ReduceL2": lambda a, x: torch.linalg.vector_norm(
        x, dim=a["axes"], keepdim=bool(a["keepdims"])
    ),
    "Relu": lambda a, x: x.relu(),
    "Reshape": lambda a, x, shape: x.reshape(shape),
    "Resize": _resize,
    "Sqrt": lambda a, x: x.sqrt(),
    "Sub": lambda a, x, y: x - y,
    "Tanh": lambda a, x: x.tanh(),
    "Transpose": lambda a, x: x.permute(a["perm"]),
}
# Inputs that PyTorch takes as lists. Kept on the host, they cost no wait for the GPU.
_LIST_INPUTS = {"Reshape": 1, "Resize": 2}
# Attributes that the operators above take for granted.
_ASSUMED: dict[str, Attributes] = {
    "AveragePool": {"pads": [0, 0, 0, 0], "ceil_mode": 0},
    "Gemm": {"alpha": 1, "beta": 1, "transA": 0},
    "Resize": {"mode": b"linear", "coordinate_transformation_mode": b"half_pixel"},
}


class TorchGraph:
    most_pixels: float = 2048**2

    def __init__(self, data: bytes, device: torch.device) -> None:
        try:
            graph = onnx.load_model_from_string(data).graph
        except Exception as error:  # Protobuf's errors have no narrower base.
            raise InputError(f"the model holds a network that cannot be run: {error}") from error
        self._inputs = [value.name for value in graph.input]
        self._outputs = [value.name for value in graph.output]
        self.input_widths, self.output_widths = (
            [value.type.tensor_type.shape.dim[-1].dim_value for value in values]
            for values in (graph.input, graph.output)
        )
        lists = {n.input[_LIST_INPUTS[n.op_type]] for n in graph.node if n.op_type in _LIST_INPUTS}
        self._constants: dict[str, Any] = {"": None}
        for stored in graph.initializer:
            if stored.external_data:
                raise InputError("the model holds a network that refers to other files")
            value = torch.tensor(onnx.numpy_helper.to_array(stored))
            layout = torch.channels_last if value.ndim == 4 else torch.contiguous_format
            self._constants[stored.name] = (
                value.tolist() if stored.name in lists else value.to(device, memory_format=layout)  # type: ignore[call-overload]
            )
        last_use = {name: index for index, node in enumerate(graph.node) for name in node.input}
        self._steps = [
            (
                *_operator(node),
                list(node.input),
                node.output[0],
                {name for name in node.input if last_use[name] == index} - {*self._outputs},
            )
            for index, node in enumerate(graph.node)
        ]

    def __call__(self, *inputs: Tensor, keep: str = "") -> list[Tensor]:
        values = self._constants | dict(zip(self._inputs, inputs, strict=True))
        # The caller may be inside autocast, and the kernels read only float32.
        with torch.autocast(inputs[0].device.type, enabled=False):
            for operator, attributes, sources, target, finished in self._steps:
                values[target] = operator(attributes, *(values[name] for name in sources))
                for name in finished - {""}:
                    del values[name]
        return [values[name].contiguous() for name in self._outputs]


def _operator(node: onnx.NodeProto) -> tuple[Callable[..., Tensor], Attributes]:
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    assumed = _ASSUMED.get(node.op_type, {})
    if node.op_type not in _OPERATORS or any(attributes.get(k, v) != v for k, v in assumed.items()):
        raise InputError(f"the model uses a form of {node.op_type} that runs only on the CPU")
    return _OPERATORS[node.op_type], attributes
