"""Quad-networks (Savinov et al.): a response that ranks points alike in every view of them.

The descriptor is trained with it, on its extrema.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import losses
from ..designs import DESIGNS, SPEC
from ..extrema import Extrema, filtered_cells
from ..network import SCORE_CELL, Dense, steered_network
from ..recipe import Batch, Parts, Recipe

type Form = Literal["linear", "nonlinear", "deep"]

PATCH = 17
HIDDEN = 16
SMOOTHING = 1.0  # Sigma, in pixels.
DISTANCES = (*[2, 3, 4] * 6, 8, 16, 32, 64)  # Pixels between the two points of a quadruple.
EXTREMA_APART = (31, 59, 83, 109)  # Each extremum is also paired with those this many ranks away.
WEIGHTS = {"ranking": 8.0, "descriptor": 1.0, "context": 0.25, "orientation": 0.7}
# Levels lie close enough for an extremum across them to give a size.
RANK_SPEC = replace(SPEC, threshold=-4, pyramid_step=1.26, scale_extrema=True)


class PatchResponse(nn.Module):
    """A linear function of each standardised patch, or one with a hidden layer."""

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.hidden = HIDDEN if form == "nonlinear" else 0
        self.filters = nn.Parameter(torch.randn(self.hidden or 1, PATCH, PATCH) * 0.02)
        if self.hidden:
            self.bias = nn.Parameter(torch.zeros(self.hidden))
            self.mix = nn.Parameter(torch.randn(self.hidden) * 0.3)

    def forward(self, images: Tensor) -> Tensor:
        box = self.filters.new_full((1, PATCH, PATCH), PATCH**-2)
        mean, power = filtered_cells(images, box), filtered_cells(images * images, box)
        # The floor keeps a flat patch from becoming its noise.
        spread = (power - mean * mean + 0.05).sqrt()
        # A filter without a mean ignores the patch's.
        summed = filtered_cells(images, self.filters - self.filters.mean((1, 2), keepdim=True))
        if not self.hidden:
            return summed / spread
        bias = self.bias[:, None].expand(-1, SCORE_CELL**2).reshape(-1, 1, 1)
        hidden = F.relu(summed / torch.cat([spread] * self.hidden, 1) + bias)
        mix = self.mix[:, None] * torch.eye(SCORE_CELL**2, device=images.device)[:, None]
        return F.conv2d(hidden, mix.reshape(SCORE_CELL**2, self.hidden * SCORE_CELL**2, 1, 1))


class _WithResponse(nn.Module):
    """The dense network's feature maps, with another response in place of its own."""

    def __init__(self, dense: Dense, response: nn.Module) -> None:
        super().__init__()
        self.dense, self.response = dense, response

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.response(images), *self.dense(images)[1:]]


class _Smoothed(nn.Module):
    """The dense network with its response blurred, so that its cells leave no ripple of extrema."""

    blur: Tensor

    def __init__(self, dense: Dense) -> None:
        super().__init__()
        self.dense = dense
        # From each pixel of a cell to each pixel of the three cells around it, along one axis.
        steps = torch.arange(-SCORE_CELL, 2 * SCORE_CELL) - torch.arange(SCORE_CELL)[:, None]
        taps = (-0.5 * (steps / SMOOTHING) ** 2).softmax(1).view(SCORE_CELL, 3, SCORE_CELL)
        blur = torch.einsum("aki,blj->abijkl", taps, taps)
        self.register_buffer("blur", blur.reshape(SCORE_CELL**2, SCORE_CELL**2, 3, 3))

    def forward(self, images: Tensor) -> list[Tensor]:
        response, *maps = self.dense(images)
        return [F.conv2d(response, self.blur, padding=1), *maps]


class QuadRecipe(Recipe):
    weights = WEIGHTS

    def __init__(self, form: Form) -> None:
        design = DESIGNS["fast"]
        deep = Dense(design)
        dense = _Smoothed(deep) if form == "deep" else _WithResponse(deep, PatchResponse(form))
        super().__init__(steered_network(design, dense, RANK_SPEC, Extrema()), deep.symmetry())

    def losses(self, batch: Batch) -> tuple[Parts, Tensor]:
        rows = self.network.describe(batch.maps, batch.tracks.xy, batch.angle)
        parts, matched = batch.descriptor_losses(rows)
        parts["orientation"] = batch.orientation_loss()
        parts["ranking"] = _quadruple_loss(batch)
        return parts, matched

    @torch.no_grad()
    def constrain(self) -> None:
        super().constrain()
        dense, blank = self.network.dense, self.network.scoring.get_buffer("blank")
        training = dense.training
        blank.copy_(dense.eval()(blank.new_zeros(1, 1, 64, 64))[0][..., 6:10, 6:10].mean())
        dense.train(training)


def _quadruple_loss(batch: Batch) -> Tensor:
    """The hinge between each of the second views' extrema and other points.

    Points drawn evenly, as on the poster, rank best under a map of edges, on which no extremum
    has a firm place.
    """
    first, second, visible = (each.flatten(1) for each in batch.aligned_responses())
    anchors = batch.tracks.xy_second.round()[:, :, None]
    turns = batch.rng.uniform(0, 2 * np.pi, (*anchors.shape[:2], len(DISTANCES)))
    steps = np.stack([np.cos(turns), np.sin(turns)], -1) * np.array(DISTANCES)[:, None]
    others = [anchors.roll(shift, 1) for shift in EXTREMA_APART]
    xy = torch.cat([anchors, anchors + anchors.new_tensor(steps), *others], 2)
    xy = xy.round().clamp(0, batch.sampling.side - 1)
    pixels = (xy[..., 1] * batch.sampling.side + xy[..., 0]).long()
    first, second, visible = (
        each.gather(1, pixels.flatten(1)).view_as(pixels) for each in (first, second, visible)
    )
    gaps = (each[..., :1] - each[..., 1:] for each in (first, second))
    return losses.masked_mean(losses.ranking_hinge(*gaps), visible[..., :1] & visible[..., 1:])
