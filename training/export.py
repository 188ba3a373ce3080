"""Turning trained networks into a model file."""

import copy
import io
import warnings
from dataclasses import replace

import torch
from torch import Tensor, nn

from cvlearnedkp.model_file import Model

from .network import SPEC, FeatureNetwork
from .reference import gather

BLANK_MARGIN = 0.25  # Logits by which the threshold clears the score of a blank image.


class _ChannelsLast(nn.Module):
    """The kernels read channels last. ONNX Runtime folds this into its own change of layout."""

    def __init__(self, dense: nn.Module) -> None:
        super().__init__()
        self.dense = dense

    def forward(self, images: Tensor) -> list[Tensor]:
        return [output.permute(0, 2, 3, 1) for output in self.dense(images)]


def _to_onnx(module: nn.Module, inputs: list[Tensor], free_axes: dict[int, str]) -> bytes:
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
            opset_version=17,
            dynamo=False,
        )
    return graph.getvalue()


@torch.no_grad()
def export_model(trained: FeatureNetwork) -> Model:
    network = copy.deepcopy(trained).cpu().eval()
    blank = torch.zeros(1, 1, 256, 256)
    score, *maps = network.dense(blank)
    xy, angle = torch.zeros(1, 3, 2), torch.zeros(1, 3)
    compass, rings = (
        gather(maps, SPEC.strides, SPEC.frequencies, samples, xy, angle)
        for samples in (SPEC.orientation_samples, SPEC.descriptor_samples)
    )
    graphs = {
        "dense": _to_onnx(_ChannelsLast(network.dense), [blank], {2: "height", 3: "width"}),
        "orientation": _to_onnx(network.orientation, compass, {0: "keypoints"}),
        "offsets": _to_onnx(network.offsets, compass, {0: "keypoints"}),
        "descriptor": _to_onnx(network.descriptor, rings, {0: "keypoints"}),
    }
    threshold = max(SPEC.threshold, float(score.max()) + BLANK_MARGIN)
    return Model(replace(SPEC, threshold=threshold), graphs)
