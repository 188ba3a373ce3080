"""The networks of a model: one dense, and three small heads on gathered samples."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cvlearnedkp.cuda.pyramid import normalize_contrast
from cvlearnedkp.model_file import ModelSpec, Sample

from . import reference
from .designs import DIRECTIONS, SPEC, Design
from .precision import fast_products
from .symmetry import Symmetry, cycled, steered, tiled

ORIENTATION_BINS = 32
SCORE_CELL = 4


def convolution_layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    # Even kernels with stride 2 put each output at the centre of the pixels that it replaces.
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = convolution_layer(width, width)[:2]

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.change(x))


class Dense(nn.Module):
    """Normalised images to a score for each pixel, in 4x4 cells, and three feature maps."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        first, fine, middle, coarse = design.widths
        self.stages = nn.ModuleList(
            nn.Sequential(
                *entry, convolution_layer(width, width), *map(_Residual, [width] * residuals)
            )
            for entry, width, residuals in zip(
                [
                    (convolution_layer(1, first, 6, 2), convolution_layer(first, fine, 2, 2)),
                    (nn.AvgPool2d(2), convolution_layer(fine, middle)),
                    (nn.AvgPool2d(2), convolution_layer(middle, coarse)),
                ],
                design.widths[1:],
                design.residuals,
                strict=True,
            )
        )
        self.outputs = nn.ModuleList(map(nn.Conv2d, design.widths[1:], design.maps, (1, 1, 1)))
        self.fine_score = nn.Conv2d(fine, design.score, 1)
        self.coarse_score = nn.Conv2d(middle, design.score, 1, bias=False)
        self.score = nn.Conv2d(design.score, SCORE_CELL**2, 3, padding=1)

    def forward(self, images: Tensor) -> list[Tensor]:
        with fast_products(images.device, torch.is_grad_enabled()):
            fine = self.stages[0](images)
            middle = self.stages[1](fine)
            stages = fine, middle, self.stages[2](middle)
            maps = [output(x) for output, x in zip(self.outputs, stages, strict=True)]
            context = F.interpolate(
                self.coarse_score(middle).float(), scale_factor=2, mode="bilinear"
            )
            hidden = F.relu(self.fine_score(fine) + context)
        return [self.score(hidden), *(each.float() for each in maps)]

    def symmetry(self) -> Symmetry:
        """Ties the weights from now on."""
        symmetry = Symmetry()
        special: dict[nn.Module, Tensor] = {self.score: tiled(SCORE_CELL)}
        for output in self.outputs:
            special[output] = steered(SPEC.frequencies[: len(output.get_parameter("bias")) // 2])
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                symmetry.add(layer, *[cycled(layer.num_features)] * 2)
            elif isinstance(layer, nn.Conv2d):
                inputs = cycled(layer.in_channels) if layer.in_channels > 1 else torch.eye(1)
                symmetry.add(layer, inputs, special.get(layer, cycled(layer.out_channels)))
        return symmetry


class Orientation(nn.Module):
    """Compass rings to a circular histogram, which turns when the rings do."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.inner = nn.Linear(design.maps[0], design.orientation)
        self.outer = nn.Linear(design.maps[1], design.orientation, bias=False)
        self.votes = nn.Parameter(torch.randn(design.orientation, ORIENTATION_BINS) * 0.05)

    def forward(self, inner: Tensor, outer: Tensor) -> Tensor:
        inner = self.inner(inner.reshape(-1, self.inner.in_features))
        outer = self.outer(outer.reshape(-1, self.outer.in_features))
        step = ORIENTATION_BINS // DIRECTIONS
        circulant = torch.cat([self.votes.roll(step * turn, 1) for turn in range(DIRECTIONS)])
        return F.relu(inner + outer).reshape(-1, DIRECTIONS * self.inner.out_features) @ circulant


class Offsets(nn.Module):
    """Compass rings in the keypoint's frame to a shift of each descriptor sample, in pixels."""

    reach: Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        reach = [math.hypot(s.x, s.y) / 2 + 2 for s in SPEC.descriptor_samples for _ in "xy"]
        self.register_buffer("reach", torch.tensor(reach))
        self.inner = nn.Linear(DIRECTIONS * design.maps[0], len(reach))
        self.outer = nn.Linear(DIRECTIONS * design.maps[1], len(reach), bias=False)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inner: Tensor, outer: Tensor) -> Tensor:
        # The small gain keeps the samples from jumping about at the learning rate of the rest.
        return torch.tanh((self.inner(inner) + self.outer(outer)) * 0.2) * self.reach


class Descriptor(nn.Module):
    """A hypercolumn to a unit row: a block that sees every ring, then one of the near rings."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        near, far = (
            sum(design.maps[sample.map] for sample in SPEC.descriptor_samples if sample.input == i)
            for i in (0, 1)
        )
        self.near = self._hidden(near, design.descriptor)
        self.far = self._hidden(far, design.descriptor)
        self.context_near = nn.Linear(design.descriptor, SPEC.blocks[0])
        self.context_far = nn.Linear(design.descriptor, SPEC.blocks[0], bias=False)
        self.local = nn.Linear(design.descriptor, SPEC.blocks[1])
        self._contraction = 1.0

    @torch.no_grad()
    def contract(self, factor: float) -> None:
        """Bring all rows nearer to each other by `factor`, and keep their unit length.

        The length that they lose goes to the diagonal, which centring first clears of all else.
        """
        for layer in (self.context_near, self.context_far, self.local):
            for parameter in layer.parameters():
                parameter.sub_(parameter.mean(0))
        self._contraction = factor

    @staticmethod
    def _hidden(inputs: int, outputs: int) -> nn.Sequential:
        return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())

    def forward(self, near: Tensor, far: Tensor) -> Tensor:
        near, far = self.near(near), self.far(far)
        blocks = self.context_near(near) + self.context_far(far), self.local(near)
        units = [
            b / (b.norm(dim=1, keepdim=True) + 1e-12) for b in (each.float() for each in blocks)
        ]
        rows = torch.cat(units, 1) * (self._contraction * 0.5**0.5)
        shared = math.sqrt((1 - self._contraction**2) / sum(SPEC.blocks))
        return rows + shared if shared else rows


class FeatureNetwork(nn.Module):
    """A model's networks, joined by the reference kernels as the pipeline joins them."""

    def __init__(
        self,
        spec: ModelSpec,
        dense: nn.Module,
        scoring: nn.Module,
        orientation: nn.Module,
        offsets: nn.Module,
        descriptor: nn.Module,
    ) -> None:
        """`scoring` turns each value of the dense network's response into a score."""
        super().__init__()
        self.spec, self.dense, self.scoring = spec, dense, scoring
        self.orientation, self.offsets, self.descriptor = orientation, offsets, descriptor

    def forward(self, grey: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Responses, (B, H, W), and feature maps of (B, 1, H, W) grey levels."""
        images = normalize_contrast(grey).contiguous(memory_format=torch.channels_last)
        cells, *maps = self.dense(images)
        return F.pixel_shuffle(cells, SCORE_CELL)[:, 0].contiguous(), maps

    def compass(self, maps: list[Tensor], xy: Tensor, angle: Tensor) -> list[Tensor]:
        return self.gather(maps, self.spec.orientation_samples, xy, angle)

    def histograms(self, maps: list[Tensor], xy: Tensor) -> Tensor:
        rings = self.compass(maps, xy, torch.zeros_like(xy[..., 0]))
        return self.orientation(*rings).unflatten(0, xy.shape[:2])

    def describe(
        self, maps: list[Tensor], xy: Tensor, angle: Tensor, learn_offsets: bool = True
    ) -> Tensor:
        rings = self.compass([each.detach() for each in maps], xy, angle)
        offsets = self.offsets(*rings).view(*angle.shape, -1, 2)
        offsets = offsets if learn_offsets else offsets.detach()
        columns = self.gather(maps, self.spec.descriptor_samples, xy, angle, offsets)
        with fast_products(xy.device):
            return self.descriptor(*columns).unflatten(0, angle.shape)

    def gather(
        self,
        maps: list[Tensor],
        samples: tuple[Sample, ...],
        xy: Tensor,
        angle: Tensor,
        offsets: Tensor | None = None,
    ) -> list[Tensor]:
        layout = self.spec.strides, self.spec.frequencies
        return reference.gather(maps, *layout, samples, xy, angle, offsets)


def steered_network(
    design: Design, dense: nn.Module, spec: ModelSpec = SPEC, scoring: nn.Module | None = None
) -> FeatureNetwork:
    heads = Orientation(design), Offsets(design), Descriptor(design)
    spec = replace(
        spec,
        reach=max(spec.reach, design.reach),
        enlargement=design.enlargement,
        level_penalties=design.level_penalties,
    )
    return FeatureNetwork(spec, dense, scoring or nn.Identity(), *heads)
