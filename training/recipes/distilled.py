"""The recipe of `fast` and `accurate`: synthetic pairs, and a teacher that has seen real ones."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import losses
from ..designs import SPEC, Design
from ..network import Dense, steered_network
from ..pairs import by_view
from ..recipe import Batch, Parts, Recipe
from ..sampling import Sampling
from ..transfer import like
from ..warps import look_up

WEIGHTS = {
    "descriptor": 1.0,
    "context": 0.25,
    "near miss": 1.0,
    "teacher": 6.0,
    "landmarks": 0.4,
    "praise": 1.5,
    "orientation": 0.7,
    "peaks": 0.25,
    "position": 3.0,
    "reliability": 2.0,
    "ranking": 0.05,
    "silence": 10.0,
}
# Matches that miss by this much get past a robust fit's threshold, and bend the fit.
NEAR_MISS_PIXELS = 2.5, 9
NEAR_MISSES = 160  # In each view.


class DistilledRecipe(Recipe):
    weights = WEIGHTS
    has_teacher: ClassVar = True
    # In smaller views the outer rings of most keypoints reach past the edge, and learn little.
    sampling = Sampling(
        side=384,
        most_tilt=3,
        tilt_skew=1.3,
        best_peaks=448,
        other_peaks=64,
        rival_peaks=920,
        labels=320,
        same_place=NEAR_MISS_PIXELS[0],
        same_angle=0.7,
        sharpness=22,
        spread=3,
    )
    # It puts the nearest wrong row about as far away as SIFT's, so that users' thresholds hold.
    contraction: ClassVar = 0.8

    def __init__(self, design: Design) -> None:
        dense = Dense(design)
        super().__init__(steered_network(design, dense), dense.symmetry())
        # Only the teacher's distances matter, so its rows may be turned to suit our two blocks.
        self.to_teacher = nn.Parameter(torch.eye(sum(SPEC.blocks)))

    def losses(self, batch: Batch) -> tuple[Parts, Tensor]:
        tracks, scores, pairs = batch.tracks, batch.responses, batch.pairs
        label_xy, labels = by_view(pairs.label_xy), by_view(pairs.labels)
        rows, beside, taught = self.network.describe(
            batch.maps,
            torch.cat([tracks.xy, _beside(batch), label_xy], 1),
            torch.cat([batch.angle, batch.angle[:, :NEAR_MISSES], by_view(pairs.label_angle)], 1),
        ).split([tracks.xy.shape[1], NEAR_MISSES, labels.shape[1]], 1)
        parts, matched = self.descriptor_losses(batch, rows)
        cosine = ((taught @ self.to_teacher) * labels).sum(-1)
        return {
            **parts,
            "near miss": _near_miss_loss(batch, rows, beside),
            "teacher": losses.masked_mean(1 - cosine, labels.any(-1)),
            "landmarks": losses.landmark_loss(scores, label_xy, labels.any(-1)),
            "praise": _praise_loss(batch),
            "orientation": batch.orientation_loss(),
            **batch.score_losses(matched),
            "silence": batch.silence_loss(SPEC.threshold),
        }, matched

    def descriptor_losses(self, batch: Batch, rows: Tensor) -> tuple[Parts, Tensor]:
        return batch.descriptor_losses(rows)

    @torch.no_grad()
    def constrain(self) -> None:
        super().constrain()
        # A Newton-Schulz iteration keeps it a rotation.
        turn = self.to_teacher
        turn.copy_(1.5 * turn - 0.5 * turn @ turn.T @ turn)


def _beside(batch: Batch) -> Tensor:
    """For the best tracks in each view, the next keypoint if it is close, or else a close place."""
    tracks, (least, most) = batch.tracks, NEAR_MISS_PIXELS
    places = []
    for xy, peaks in ((tracks.xy_first, tracks.rival_xy), (tracks.xy_second, tracks.xy_second)):
        own = xy[:, :NEAR_MISSES]
        gaps = torch.cdist(own, peaks)
        gap, index = gaps.masked_fill(gaps < least, torch.inf).min(2, keepdim=True)
        radius, angle = like(own, batch.rng.random((2, *own.shape[:2])))
        shift = torch.polar(least + 1 + radius * (most - least - 2), angle * math.tau)
        nearest = peaks.take_along_dim(index, 1)
        places.append(torch.where(gap < most, nearest, own + torch.view_as_real(shift)))
    return torch.cat(places)


def _near_miss_loss(batch: Batch, rows: Tensor, beside: Tensor) -> Tensor:
    xy, visible = batch.tracks.xy, batch.tracks.visible[:, :NEAR_MISSES].repeat(2, 1)
    partners = rows[:, :NEAR_MISSES].roll(len(rows) // 2, 0)
    close = torch.cdist(xy[:, :NEAR_MISSES], xy) < NEAR_MISS_PIXELS[1]
    others = (partners @ rows.mT).masked_fill(close, -1)
    loss = losses.near_miss_loss((partners * beside).sum(-1), others, batch.sampling.sharpness)
    return losses.masked_mean(loss, visible)


def _praise_loss(batch: Batch) -> Tensor:
    """The first views' scores should predict the teacher's ranks, if there is a teacher."""
    praise = look_up(batch.pairs.praise[..., None], batch.tracks.rival_xy)[..., 0]
    scores = batch.uncrowded(batch.tracks.rival_score, batch.tracks.rival_xy)
    return F.binary_cross_entropy_with_logits(scores, praise) * praise.any()
