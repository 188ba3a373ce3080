"""The pyramid's two steps in PyTorch: for the GPU and for training, and as the specification of
the CPU's kernels. Images are (B, 1, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def resample(images: Tensor, height: int, width: int) -> Tensor:
    """The new size must not be larger along one axis and smaller along the other."""
    enlarges = height > images.shape[2] or width > images.shape[3]
    # With `antialias`, PyTorch's cubic is Catmull-Rom, which keeps a ramp straight.
    mode = "bicubic" if enlarges else "bilinear"
    return F.interpolate(images, (height, width), mode=mode, antialias=True)


def _blur(images: Tensor, sigma: float) -> Tensor:
    """A wide Gaussian blur, computed on the means of 4x4 cells."""
    radius = round(2.5 * sigma / 4)
    steps = torch.arange(-radius, radius + 1, dtype=images.dtype, device=images.device)
    taps = (steps.square() * (-0.5 * (4 / sigma) ** 2)).softmax(0)
    cells = F.pad(F.avg_pool2d(images, 4, ceil_mode=True), [radius] * 4, mode="replicate")
    # Not conv2d, which a GPU rounds to ten bits: too few for a mean that is then subtracted.
    for axis in (2, 3):
        cells = (cells.unfold(axis, len(taps), 1) * taps).sum(-1)
    blurred = F.interpolate(cells, scale_factor=4, mode="bilinear")
    return blurred[..., : images.shape[-2], : images.shape[-1]]


def normalize_contrast(images: Tensor) -> Tensor:
    """Grey levels from 0 to 255, (B, 1, H, W), to detail over local contrast."""
    detail = images - _blur(images, 8)
    return detail / (_blur(detail.abs(), 12) + 3)
