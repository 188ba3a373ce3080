"""Turning a part network into a model that runs without PyTorch."""

import copy
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from cvlearnedkp.parts.model_file import PartModel
from cvlearnedkp.parts.templates import Templates

from ..export import to_onnx
from .network import PartNetwork


class _Whole(nn.Module):
    def __init__(self, network: PartNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, bgr: Tensor) -> list[Tensor]:
        logits, maps = self.network(self.network.fixed_features(bgr))
        return [logits.sigmoid(), *(each.permute(0, 2, 3, 1) for each in maps)]


def _with_byte_weights(graph: bytes) -> bytes:
    """A quarter of the size. ONNX Runtime turns the weights back to floats when it loads them."""
    model = onnx.load_from_string(graph)
    nodes, scales = [], []
    for tensor in model.graph.initializer:
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.ndim == 4 and weights.size > 10_000:
            scale = np.abs(weights).max((1, 2, 3), keepdims=True).clip(1e-20) / np.float32(127)
            small = np.rint(weights / scale).astype(np.int8)
            tensor.CopyFrom(numpy_helper.from_array(small, f"{name}.bytes"))
            scales.append(numpy_helper.from_array(scale, f"{name}.scale"))
            nodes += [
                helper.make_node(
                    "Cast", [tensor.name], [f"{name}.cast"], to=onnx.TensorProto.FLOAT
                ),
                helper.make_node("Mul", [f"{name}.cast", f"{name}.scale"], [name]),
            ]
    model.graph.initializer.extend(scales)
    nodes += model.graph.node
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model.SerializeToString()


@torch.no_grad()
def export_part_model(
    network: PartNetwork, side: int, names: list[str], provenance: dict[str, Any]
) -> PartModel:
    """A model with no templates yet."""
    graph = to_onnx(_Whole(copy.deepcopy(network).cpu()), [torch.zeros(1, side, side, 3)], {})
    templates = Templates.none(network.width, tuple(names))
    return PartModel(_with_byte_weights(graph), side, templates, provenance)
