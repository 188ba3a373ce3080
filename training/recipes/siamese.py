"""The staged siamese recipe (Tu): SIFT's detector as a network, with a learned descriptor.

The first third of the run trains the descriptor and then the scale. The other two train the
descriptor again, with half and then all of its negatives hard.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import losses
from ..recipe import Batch, Parts, Recipe
from ..sift_network import Scale, sift_network
from ..symmetry import Symmetry

WEIGHTS = {"contrastive": 4.0, "scale": 10.0}
MARGIN = 1.3  # Between unit rows, where unrelated ones lie 1.41 apart.


class SiameseRecipe(Recipe):
    weights = WEIGHTS
    stages: ClassVar = {"descriptor": 1 / 6, "scale": 1 / 3}

    def __init__(self, hard_negatives: bool) -> None:
        scale = Scale()
        super().__init__(sift_network(scale), Symmetry())
        self._log_zoom, self._hard_negatives = scale.log_zoom, hard_negatives

    def hard_share(self, progress: float) -> float:
        return min(int(3 * progress), 2) / 2 * self._hard_negatives

    def losses(self, batch: Batch) -> tuple[Parts, Tensor]:
        tracks = batch.tracks
        if self.stages["descriptor"] <= batch.progress < self.stages["scale"]:
            return {"scale": self._scale_loss(batch)}, torch.zeros_like(tracks.found)
        rows = self.network.describe(batch.maps, tracks.xy, batch.angle, learn_offsets=False)
        first, second = rows.flatten(0, 1).chunk(2)
        (confusable,) = tracks.confusable(self.sampling.same_place, len(tracks.visible))
        similarity = first @ second.T - 4 * confusable
        distance = (2 - 2 * similarity).clamp(min=1e-4).sqrt()
        others = distance + 9 * torch.eye(len(distance), device=distance.device)
        # As on the slides there are two negatives for each positive: one from either side.
        hardest = torch.stack([others.amin(0), others.amin(1)])
        chosen = torch.from_numpy(batch.rng.integers(len(others), size=hardest.shape))
        random = others.gather(0, chosen.to(others.device))
        hard = batch.rng.random(hardest.shape) < self.hard_share(batch.progress)
        negative = torch.where(torch.from_numpy(hard).to(others.device), hardest, random)
        loss = distance.diagonal().square() + F.relu(MARGIN - negative).square().sum(0)
        parts = {"contrastive": losses.masked_mean(loss, tracks.visible.flatten())}
        return parts, losses.mutual(similarity).view_as(tracks.found)

    def _scale_loss(self, batch: Batch) -> Tensor:
        surround = self.network.compass(batch.maps, batch.tracks.xy, batch.angle)
        first, second = self._log_zoom(*surround).view_as(batch.angle).chunk(2)
        area_first, area_second = batch.pairs.homographies.det().float().unbind(1)
        error = second - first - (area_first / area_second).log()[:, None] / 2
        # Pairs fix only the difference, so the mean is held at the level's own size.
        drift = (first + second).mean().square()
        return losses.masked_mean(error.square(), batch.tracks.found) + drift
