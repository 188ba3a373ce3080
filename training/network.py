"""The networks of the `fast` model: one dense, and three small heads on gathered samples."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cvlearnedkp.cuda.pyramid import normalize_contrast
from cvlearnedkp.model_file import ModelSpec, Sample

from . import reference
from .precision import fast_products

CHANNELS = (16, 24, 24)
DIRECTIONS = 8
ORIENTATION_BINS = 32
SCORE_CELL = 4


def _ring(source: int, radius: float, phase: float = 0, **fields: int) -> list[Sample]:
    spins = [(step + phase) * math.tau / DIRECTIONS for step in range(DIRECTIONS)]
    return [Sample(source, radius * math.cos(s), radius * math.sin(s), s, **fields) for s in spins]


def _width(samples: list[Sample]) -> int:
    return sum(CHANNELS[sample.map] for sample in samples)


_COMPASS = [*_ring(0, 6), *_ring(1, 18, input=1)]
_NEAR = [Sample(0, 0, 0), *_ring(0, 4), *_ring(0, 9, 0.5), *_ring(1, 17)]
_FAR = [*_ring(2, 34, 0.5, input=1), *_ring(2, 68, pool=3, input=1)]

SPEC = ModelSpec(
    strides=(4, 8, 16),
    frequencies=(0, 0, 1, 1, 1, 2, 2, 3, 0, 1, 2, 4),
    orientation_samples=tuple(_COMPASS),
    descriptor_samples=tuple(_NEAR + _FAR),
    blocks=(64, 64),
    threshold=-2.5,
)


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    # Even kernels with stride 2 put each output at the centre of the pixels that it replaces.
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Dense(nn.Module):
    """Normalised images to a score for each pixel, in 4x4 cells, and three feature maps."""

    def __init__(self) -> None:
        super().__init__()
        self.stride2 = _layer(1, 16, 6, 2)
        self.stride4 = nn.Sequential(_layer(16, 32, 2, 2), _layer(32, 32))
        self.stride8 = nn.Sequential(nn.AvgPool2d(2), _layer(32, 32), _layer(32, 32))
        self.stride16 = nn.Sequential(nn.AvgPool2d(2), _layer(32, 48), _layer(48, 48))
        self.outputs = nn.ModuleList(map(nn.Conv2d, (32, 32, 48), CHANNELS, (1, 1, 1)))
        self.fine_score = nn.Conv2d(32, 16, 1)
        self.coarse_score = nn.Conv2d(32, 16, 1, bias=False)
        self.score = nn.Conv2d(16, SCORE_CELL**2, 3, padding=1)

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.stride4(self.stride2(images))
        middle = self.stride8(fine)
        stages = fine, middle, self.stride16(middle)
        context = F.interpolate(self.coarse_score(middle), scale_factor=2, mode="bilinear")
        score = self.score(F.relu(self.fine_score(fine) + context))
        return [score, *(output(x) for output, x in zip(self.outputs, stages, strict=True))]


class Orientation(nn.Module):
    """Compass rings to a circular histogram, which turns when the rings do."""

    hidden = 32

    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.Linear(CHANNELS[0], self.hidden)
        self.outer = nn.Linear(CHANNELS[1], self.hidden, bias=False)
        self.votes = nn.Parameter(torch.randn(self.hidden, ORIENTATION_BINS) * 0.05)

    def forward(self, inner: Tensor, outer: Tensor) -> Tensor:
        inner = self.inner(inner.reshape(-1, CHANNELS[0]))
        outer = self.outer(outer.reshape(-1, CHANNELS[1]))
        step = ORIENTATION_BINS // DIRECTIONS
        circulant = torch.cat([self.votes.roll(step * turn, 1) for turn in range(DIRECTIONS)])
        return F.relu(inner + outer).reshape(-1, DIRECTIONS * self.hidden) @ circulant


class Offsets(nn.Module):
    """Compass rings in the keypoint's frame to a shift of each descriptor sample, in pixels."""

    reach: Tensor

    def __init__(self) -> None:
        super().__init__()
        reach = [math.hypot(s.x, s.y) / 2 + 2 for s in SPEC.descriptor_samples for _ in "xy"]
        self.register_buffer("reach", torch.tensor(reach))
        self.inner = nn.Linear(DIRECTIONS * CHANNELS[0], len(reach))
        self.outer = nn.Linear(DIRECTIONS * CHANNELS[1], len(reach), bias=False)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inner: Tensor, outer: Tensor) -> Tensor:
        # The small gain keeps the samples from jumping about at the learning rate of the rest.
        return torch.tanh((self.inner(inner) + self.outer(outer)) * 0.2) * self.reach


class Descriptor(nn.Module):
    """A hypercolumn to a unit row: a block that sees every ring, then one of the near rings."""

    def __init__(self) -> None:
        super().__init__()
        self.near = self._hidden(_width(_NEAR), 128)
        self.far = self._hidden(_width(_FAR), 128)
        self.context_near = nn.Linear(128, SPEC.blocks[0])
        self.context_far = nn.Linear(128, SPEC.blocks[0], bias=False)
        self.local = nn.Linear(128, SPEC.blocks[1])

    @staticmethod
    def _hidden(inputs: int, outputs: int) -> nn.Sequential:
        return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())

    def forward(self, near: Tensor, far: Tensor) -> Tensor:
        near, far = self.near(near), self.far(far)
        blocks = self.context_near(near) + self.context_far(far), self.local(near)
        units = [
            b / (b.norm(dim=1, keepdim=True) + 1e-12) for b in (each.float() for each in blocks)
        ]
        return torch.cat(units, 1) * 0.5**0.5


class FeatureNetwork(nn.Module):
    """The four networks, joined by the reference kernels as the pipeline joins them."""

    def __init__(self) -> None:
        super().__init__()
        self.dense = Dense()
        self.orientation = Orientation()
        self.offsets = Offsets()
        self.descriptor = Descriptor()

    def forward(self, grey: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Scores, (B, H, W), and feature maps of (B, 1, H, W) grey levels."""
        images = normalize_contrast(grey).contiguous(memory_format=torch.channels_last)
        cells, *maps = self.dense(images)
        return F.pixel_shuffle(cells, SCORE_CELL)[:, 0].contiguous(), maps

    def histograms(self, maps: list[Tensor], xy: Tensor) -> Tensor:
        rings = self._gather(maps, SPEC.orientation_samples, xy, torch.zeros_like(xy[..., 0]))
        return self.orientation(*rings).unflatten(0, xy.shape[:2])

    def describe(self, maps: list[Tensor], xy: Tensor, angle: Tensor) -> Tensor:
        rings = self._gather([m.detach() for m in maps], SPEC.orientation_samples, xy, angle)
        offsets = self.offsets(*rings).view(*angle.shape, -1, 2)
        columns = self._gather(maps, SPEC.descriptor_samples, xy, angle, offsets)
        with fast_products(xy.device):
            return self.descriptor(*columns).unflatten(0, angle.shape)

    @staticmethod
    def _gather(
        maps: list[Tensor],
        samples: tuple[Sample, ...],
        xy: Tensor,
        angle: Tensor,
        offsets: Tensor | None = None,
    ) -> list[Tensor]:
        return reference.gather(maps, SPEC.strides, SPEC.frequencies, samples, xy, angle, offsets)
