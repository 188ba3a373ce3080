"""The recipe of `fast` and `accurate`: synthetic pairs, and a teacher that has seen real ones."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import losses
from ..designs import SPEC, Design
from ..network import Dense, steered_network
from ..recipe import Batch, Parts, Recipe
from ..sampling import Sampling
from ..warps import look_up

WEIGHTS = {
    "descriptor": 1.0,
    "context": 0.25,
    "teacher": 8.0,
    "landmarks": 1.0,
    "praise": 4.0,
    "orientation": 0.7,
    "peaks": 0.25,
    "position": 1.5,
    "reliability": 2.0,
    "ranking": 0.05,
    "silence": 10.0,
}


class DistilledRecipe(Recipe):
    weights = WEIGHTS
    has_teacher: ClassVar = True

    def __init__(self, design: Design) -> None:
        dense = Dense(design)
        super().__init__(steered_network(design, dense), dense.symmetry())
        # Only the teacher's distances matter, so its rows may be turned to suit our two blocks.
        self.to_teacher = nn.Parameter(torch.eye(sum(SPEC.blocks)))

    def losses(self, batch: Batch) -> tuple[Parts, Tensor]:
        tracks, scores = batch.tracks, batch.responses
        label_xy, labels = batch.stacked("label_xy"), batch.stacked("labels")
        rows, taught = self.network.describe(
            batch.maps,
            torch.cat([tracks.xy, label_xy], 1),
            torch.cat([batch.angle, batch.stacked("label_angle")], 1),
        ).tensor_split([tracks.xy.shape[1]], 1)
        parts, matched = batch.descriptor_losses(rows)
        cosine = ((taught @ self.to_teacher) * labels).sum(-1)
        return {
            **parts,
            "teacher": losses.masked_mean(1 - cosine, labels.any(-1)),
            "landmarks": losses.landmark_loss(scores, label_xy, labels.any(-1)),
            "praise": _praise_loss(batch),
            "orientation": batch.orientation_loss(),
            **batch.score_losses(matched),
            "silence": losses.silence_loss(scores, batch.stacked("blank"), SPEC.threshold),
        }, matched

    @torch.no_grad()
    def constrain(self) -> None:
        super().constrain()
        # A Newton-Schulz iteration keeps it a rotation.
        turn = self.to_teacher
        turn.copy_(1.5 * turn - 0.5 * turn @ turn.T @ turn)


class LargeViewRecipe(DistilledRecipe):
    """In small views the outer rings of most keypoints reach past the edge, and learn little."""

    weights = WEIGHTS | {"landmarks": 0.4, "praise": 1.5, "position": 3.0}
    sampling: ClassVar = Sampling(
        384, 448, 64, 920, 320, same_place=2.5, same_angle=0.7, sharpness=22
    )


def _praise_loss(batch: Batch) -> Tensor:
    """The first views' scores should predict the teacher's ranks, if there is a teacher."""
    places = zip(batch.pairs, batch.tracks.rival_xy.cpu().numpy(), strict=True)
    praise = np.stack([look_up(first.praise, xy) for (first, _), xy in places])
    scores = batch.tracks.rival_score
    return F.binary_cross_entropy_with_logits(scores, scores.new_tensor(praise)) * bool(
        praise.any()
    )
