"""A second stage for a model that the distilled recipe has trained."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from torch import Tensor

from .. import losses
from ..pairs import Pairs
from ..recipe import Batch, Parts
from .distilled import WEIGHTS, DistilledRecipe


class RefiningRecipe(DistilledRecipe):
    weights = WEIGHTS | {"closeness": 3.0}
    rate: ClassVar = 1.5e-3
    sampling = replace(DistilledRecipe.sampling, border=1.5, night=0.25, enlarged=0.5)

    def descriptor_losses(self, batch: Batch, rows: Tensor) -> tuple[Parts, Tensor]:
        parts, matched = super().descriptor_losses(batch, rows)
        # The softmax lets go of a pair once it is nearest, but the ratio test wants a margin.
        first, second = rows.chunk(2)
        loss = losses.masked_mean(1 - (first * second).sum(-1), matched & batch.tracks.visible)
        return {**parts, "closeness": loss}, matched

    def forward(
        self, rng: np.random.Generator, pairs: Pairs, progress: float
    ) -> tuple[Tensor, Parts]:
        # The losses that tighten during the first stage stay as it left them.
        return super().forward(rng, pairs, 1)
