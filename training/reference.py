"""Differentiable PyTorch twins of the kernels in `csrc/`. They are the kernels' specification.

Coordinates are (x, y) with pixel centres at whole numbers. Angles are radians from +x toward +y.
"""

from collections.abc import Sequence
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from cvlearnedkp.model_file import Sample

from .transfer import like

PEAK_RADIUS = 2
BORDER = 4


def is_peak(scores: Tensor) -> Tensor:
    """Which pixels of (..., H, W) maps, less their BORDER, are 5x5 maxima.

    Of equal neighbours, only the first in reading order is a peak.
    """
    height, width = scores.shape[-2:]
    inner = scores[..., BORDER:-BORDER, BORDER:-BORDER]
    tops = torch.ones_like(inner, dtype=torch.bool)
    for dy in range(-PEAK_RADIUS, PEAK_RADIUS + 1):
        for dx in range(-PEAK_RADIUS, PEAK_RADIUS + 1):
            rows, columns = (
                slice(BORDER + dy, height - BORDER + dy),
                slice(BORDER + dx, width - BORDER + dx),
            )
            other = scores[..., rows, columns]
            tops &= inner > other if (dy, dx) < (0, 0) else inner >= other
    return tops


def find_peaks(score: Tensor) -> Tensor:
    """The (x, y) of each peak of an (H, W) map, best first."""
    peaks = is_peak(score).nonzero() + BORDER
    return peaks.flip(1)[score[peaks.unbind(1)].argsort(descending=True, stable=True)]


def centroids(scores: Tensor, peaks: Tensor) -> tuple[Tensor, Tensor]:
    """The softmax centroid of the window around each of the (..., N, 2) peaks, and its score."""
    steps = torch.arange(-PEAK_RADIUS, PEAK_RADIUS + 1, device=scores.device)
    shifts = torch.cartesian_prod(steps, steps)
    x, y = (peaks[..., None, :] + shifts).unbind(-1)
    window = scores.flatten(-2).gather(-1, (y * scores.shape[-1] + x).flatten(-2)).view_as(x)
    return peaks + window.softmax(-1) @ shifts.to(scores), window[..., len(shifts) // 2]


def histogram_angle(logits: Tensor) -> Tensor:
    """The softmax mean of the five bins around the best of a circular histogram."""
    bins = logits.shape[-1]
    near = logits.argmax(-1, keepdim=True) + torch.arange(-2, 3, device=logits.device)
    mean = (logits.gather(-1, near % bins).softmax(-1) * near).sum(-1)
    return mean * (2 * torch.pi / bins) % (2 * torch.pi)


def gather(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    frequencies: Sequence[int],
    samples: Sequence[Sample],
    xy: Tensor,
    angle: Tensor,
    offsets: Tensor | None = None,
    scale: Tensor | None = None,
) -> list[Tensor]:
    """Steered, average-pooled hypercolumns of (B, C, H, W) maps: (B * N, values) for each input.

    `xy` is (B, N, 2); `angle` and `scale` are (B, N); `offsets`, (B, N, samples, 2), moves each
    sample within the keypoint's frame. Maps are zero beyond their edges.
    """
    table = like(xy, samples)
    local = table[:, 1:3] if offsets is None else table[:, 1:3] + offsets
    frame = torch.polar(torch.ones_like(angle) if scale is None else scale, angle)
    turned = torch.view_as_complex(local.contiguous()) * frame[..., None]
    places = xy[:, :, None] + torch.view_as_real(turned)
    frequency = like(xy, frequencies)
    steer = torch.polar(xy.new_ones(()), -angle[..., None, None] * frequency)
    spin = torch.polar(xy.new_ones(()), -table[:, 3:4] * frequency)

    columns: list[list[Tensor]] = [[] for _ in range(max(s.input for s in samples) + 1)]
    stop = 0
    for (index, pool, target), run in groupby(samples, lambda s: (s.map, s.pool, s.input)):
        start, stop = stop, stop + len(list(run))
        source, margin = maps[index], pool // 2
        if margin:
            source = F.avg_pool2d(F.pad(source, [2 * margin] * 4), pool, stride=1)
        cells = (places[:, :, start:stop] + 0.5) / strides[index] + margin
        grid = 2 * cells / like(xy, source.shape[:1:-1]) - 1
        values = F.grid_sample(source, grid, align_corners=False).permute(0, 2, 3, 1)
        pairs = torch.view_as_complex(values.contiguous().unflatten(-1, (-1, 2)))
        count = pairs.shape[-1]
        pairs = pairs * (steer[..., :count] * spin[start:stop, :count])
        columns[target].append(torch.view_as_real(pairs).flatten(2).flatten(0, 1))
    return [torch.cat(parts, 1) for parts in columns]
