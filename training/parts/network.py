"""An ImageNet backbone with a hypercolumn at stride 16 and a fused map of keypoint probability."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cvlearnedkp.parts.pipeline import MAP_STRIDE, hypercolumn_samples

from .. import reference
from .backbones import BACKBONES

IMAGENET_MEAN, IMAGENET_SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # RGB
PRIOR_LOGIT = -3.0  # Few pixels are parts.


class PartNetwork(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, backbone: str, frozen: int = 0, pretrained: bool = True) -> None:
        """The first `frozen` of the two lower stages do not learn."""
        super().__init__()
        layers = BACKBONES[backbone].stages(pretrained)
        self.frozen = nn.Sequential(*layers.lower[:frozen]).requires_grad_(False)
        self.lower = nn.Sequential(*layers.lower[frozen:])
        self.described, self.higher = nn.ModuleList(layers.described), layers.higher
        self.width = 2 * len(layers.described) * layers.widths[1]
        self.scores = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in layers.widths)
        for name, parameter in self.scores.named_parameters():
            nn.init.constant_(parameter, PRIOR_LOGIT / 3 * name.endswith("bias"))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("spread", torch.tensor(IMAGENET_SPREAD)[:, None, None])

    def fixed_features(self, bgr: Tensor) -> Tensor:
        """What the frozen stages make of (B, side, side, 3) crops."""
        rgb = bgr[..., [2, 1, 0]].permute(0, 3, 1, 2)
        return self.frozen.eval()((rgb - self.mean) / self.spread)

    def forward(self, fixed: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Each pixel's logit, (B, side, side), and the hypercolumn's maps."""
        maps = [self.lower(fixed)]
        for layer in self.described:
            maps.append(layer(maps[-1]))
        stages = maps[0], maps[-1], self.higher(maps[-1])
        fine, middle, coarse = (s(x).float() for s, x in zip(self.scores, stages, strict=True))
        logits = _enlarged(fine + _enlarged(middle + _enlarged(coarse, 2), 2), 8)
        return logits[:, 0], [each.float() for each in maps[1:]]


def _enlarged(logits: Tensor, factor: int) -> Tensor:
    return F.interpolate(logits, scale_factor=factor, mode="bilinear")


def hypercolumns(maps: list[Tensor], xy: Tensor) -> Tensor:
    """Unit rows at (B, N, 2) points of the crops."""
    layout = [MAP_STRIDE] * len(maps), [0] * (maps[0].shape[1] // 2)
    samples = hypercolumn_samples(len(maps))
    (rows,) = reference.gather(maps, *layout, samples, xy, torch.zeros_like(xy[..., 0]))
    return F.normalize(rows, dim=1).unflatten(0, xy.shape[:2])
