"""Responses whose extrema, high and low, are the keypoints."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .network import SCORE_CELL

SHARPNESS = 8  # A peak's centroid weighs each pixel by this power of its response.


def filtered_cells(images: Tensor, filters: Tensor) -> Tensor:
    """(K, side, side) filters of odd side applied at every pixel: K sets of 4x4 cells.

    As one strided convolution, which is many times faster than K filters of one channel.
    """
    # The exporter needs a kernel's shape as plain numbers.
    count, side, spare = len(filters), int(filters.shape[-1]), SCORE_CELL - 1
    shifted = [
        F.pad(filters, [x, spare - x, y, spare - y])
        for y in range(SCORE_CELL)
        for x in range(SCORE_CELL)
    ]
    weights = torch.stack(shifted, 1).reshape(count * SCORE_CELL**2, 1, side + spare, side + spare)
    return F.conv2d(images, weights, stride=SCORE_CELL, padding=side // 2)


class Extrema(nn.Module):
    """A response to a score that grows with its distance from a blank image's response."""

    blank: Tensor
    variance: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("blank", torch.zeros(()))
        self.register_buffer("variance", torch.ones(()))

    def forward(self, response: Tensor) -> Tensor:
        distance = response - self.blank
        if self.training:
            self.variance.lerp_(distance.detach().square().mean(), 0.02)
        return (distance * distance / self.variance.item() + 1e-6).log() * (SHARPNESS / 2)
