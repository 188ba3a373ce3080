"""Turning trained networks into a model file."""

import copy
import io
import tempfile
import warnings
from dataclasses import replace
from typing import cast

import onnx
import torch
from torch import Tensor, nn

from cvlearnedkp.model_file import Model
from cvlearnedkp.onnx_graph import onnxruntime

from .network import Descriptor, FeatureNetwork

OPSET = 17
BLANK_MARGIN = 0.25  # Logits by which the threshold clears the score of a blank image.


class _ChannelsLast(nn.Module):
    """The kernels read channels last. ONNX Runtime folds this into its own change of layout."""

    def __init__(self, network: FeatureNetwork) -> None:
        super().__init__()
        self.dense, self.scoring = network.dense, network.scoring

    def forward(self, images: Tensor) -> list[Tensor]:
        response, *maps = self.dense(images)
        return [output.permute(0, 2, 3, 1) for output in (self.scoring(response), *maps)]


def to_onnx(module: nn.Module, inputs: list[Tensor], free_axes: dict[int, str]) -> bytes:
    names = [f"input{index}" for index in range(len(inputs))]
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor writes source paths into the graph.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs),
            graph,  # type: ignore[arg-type]
            input_names=names,
            dynamic_axes=dict.fromkeys(names, free_axes),
            opset_version=OPSET,
            dynamo=False,
        )
    return _folded(graph.getvalue())


def _folded(graph: bytes) -> bytes:
    """The graph with its constants worked out, which leaves few kinds of operator to run."""
    options = onnxruntime.SessionOptions()
    # The basic level changes nothing that depends on the machine.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/graph.onnx"
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    # It lists each of its private operator sets, which other versions of it may not know.
    del folded.opset_import[:]
    folded.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    return folded.SerializeToString()


@torch.no_grad()
def export_model(trained: FeatureNetwork, contraction: float = 1) -> Model:
    network = copy.deepcopy(trained).cpu().eval()
    if contraction < 1:
        cast(Descriptor, network.descriptor).contract(contraction)
    for layers in network.descriptor.children():
        if isinstance(layers, nn.Sequential) and isinstance(layers[0], nn.Linear):
            layers[0], layers[1] = nn.utils.fuse_linear_bn_eval(layers[0], layers[1]), nn.Identity()  # type: ignore[type-var,arg-type]
    blank = torch.zeros(1, 1, 256, 256)
    spec, (response, *maps) = network.spec, network.dense(blank)
    xy, angle = torch.zeros(1, 3, 2), torch.zeros(1, 3)
    compass, rings = (
        network.gather(maps, samples, xy, angle)
        for samples in (spec.orientation_samples, spec.descriptor_samples)
    )
    graphs = {
        "dense": to_onnx(_ChannelsLast(network), [blank], {2: "height", 3: "width"}),
        "orientation": to_onnx(network.orientation, compass, {0: "keypoints"}),
        "offsets": to_onnx(network.offsets, compass, {0: "keypoints"}),
        "descriptor": to_onnx(network.descriptor, rings, {0: "keypoints"}),
    }
    threshold = max(spec.threshold, float(network.scoring(response).max()) + BLANK_MARGIN)
    return Model(replace(spec, threshold=threshold), graphs)
