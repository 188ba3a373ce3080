"""VGG16 and ResNet-18, split into the stages of the part network, with their ImageNet weights.

They are written out because timm needs a torchvision built for the same PyTorch.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from cvlearnedkp.errors import InputError
from cvlearnedkp.parts.pipeline import MAP_STRIDE


class Stages(NamedTuple):
    lower: list[nn.Module]  # Two, which end at strides 4 and 8.
    described: list[nn.Module]  # At stride 16. The hypercolumn has the output of each.
    higher: nn.Module  # At stride 32, for detection alone.
    widths: tuple[int, int, int]  # At strides 8, 16 and 32.
    named: nn.Module  # The same layers, under the names that the weight file uses.


def _vgg16() -> Stages:
    features, inputs = nn.Sequential(), 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            features.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
            inputs = width
        features.append(nn.MaxPool2d(2))
    # The classifier's first layers, as the paper's Conv6 and Conv7.
    conv6, conv7 = nn.Conv2d(512, 4096, 7, padding=3), nn.Conv2d(4096, 4096, 1)
    top = nn.ModuleDict({"fc1": conv6, "fc2": conv7})
    return Stages(
        [features[:16], features[16:23]],
        [features[23:26], features[26:28], features[28:30]],
        nn.Sequential(features[30], conv6, nn.ReLU(), conv7, nn.ReLU()),
        (512, 512, 4096),
        nn.ModuleDict({"features": features, "pre_logits": top}),
    )


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.downsample(x) + self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))))


def _resnet18() -> Stages:
    conv, norm = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    layers = [
        nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width))
        for width in (64, 128, 256, 512)
    ]
    named = {"conv1": conv, "bn1": norm} | {f"layer{n}": each for n, each in enumerate(layers, 1)}
    # Its cells are centred on their first pixel, and the gather takes them as centred.
    shift = MAP_STRIDE // 2
    centring = nn.ZeroPad2d((-shift, shift, -shift, shift))
    stem = nn.Sequential(centring, conv, norm, nn.ReLU(), nn.MaxPool2d(3, 2, 1), layers[0])
    widths = 128, 256, 512
    return Stages([stem, layers[1]], list(layers[2]), layers[3], widths, nn.ModuleDict(named))


class Backbone(NamedTuple):
    hub_name: str
    side: int  # Of a crop, in pixels.
    rate: float
    build: Callable[[], Stages]

    def stages(self, pretrained: bool) -> Stages:
        stages = self.build()
        if pretrained:
            try:
                weights = load_file(hf_hub_download(self.hub_name, "model.safetensors"))
            except OSError as error:
                raise InputError(
                    f"cannot get {self.hub_name} from Hugging Face: {error}"
                ) from error
            stages.named.load_state_dict(
                {name: weights[name] for name in stages.named.state_dict()}
            )
        return stages


BACKBONES = {
    "resnet18": Backbone("timm/resnet18.a1_in1k", 320, 1e-3, _resnet18),
    "vgg16": Backbone("timm/vgg16.tv_in1k", 480, 5e-5, _vgg16),
}
