"""Keypoints of one view, followed into the other."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import reference
from .pairs import Pairs
from .sampling import Sampling
from .transfer import like
from .warps import look_up

OTHER_RANKS = 1000  # The other peaks are drawn from this many after the best.


class Tracks(NamedTuple):
    """For each pair, the keypoints of its second view."""

    xy_first: Tensor  # The first view's own keypoint where `found`, else the true place.
    xy_second: Tensor
    score_first: Tensor
    score_second: Tensor
    turn: Tensor  # The true rotation from the first view to the second.
    visible: Tensor
    found: Tensor
    error: Tensor  # Pixels from the true place to the first view's nearest keypoint.
    rival_xy: Tensor  # The first view's best keypoints.
    rival_score: Tensor

    @property
    def xy(self) -> Tensor:
        """In every first view, and then in every second."""
        return torch.cat([self.xy_first, self.xy_second])

    def confusable(self, pixels: float, pairs: int) -> Tensor:
        """In each group of `pairs`, which tracks are no negatives for each other: close ones, and
        unseen ones. The result is (groups, tracks, tracks)."""
        close = (torch.cdist(self.xy_first, self.xy_first) < pixels).unflatten(0, (-1, pairs))
        same_pair = torch.eye(pairs, dtype=torch.bool, device=close.device)
        close = (close[:, :, :, None] & same_pair[:, None, :, None]).flatten(3).flatten(1, 2)
        confusable = close | ~self.visible.view(len(close), -1, 1)
        confusable.diagonal(0, 1, 2).fill_(False)
        return confusable


def follow(rng: np.random.Generator, sampling: Sampling, pairs: Pairs, scores: Tensor) -> Tracks:
    """`scores` are the maps of every first view, and then of every second."""
    count, best = len(pairs.images), sampling.best_peaks
    peaks = _best_peaks(scores.detach(), max(best + OTHER_RANKS, sampling.rival_peaks))
    others = like(peaks, best + rng.integers(OTHER_RANKS, size=(count, sampling.other_peaks, 1)))
    chosen = torch.cat([peaks[count:, :best], peaks[count:].take_along_dim(others, 1)], 1)
    xy, score = reference.centroids(scores[count:], chosen)
    rival_xy, rival_score = reference.centroids(
        scores[:count], peaks[:count, : sampling.rival_peaks]
    )

    first, second = pairs.warps
    between = second.onto(first)
    truth = between.to_photo(xy)
    with torch.no_grad():
        # Parallax shows some parts twice. Only the copy that the way back reaches counts.
        returned, settled = between.to_view(truth)
        visible = first.holds(truth) & settled & ((returned - xy).abs().amax(-1) < 0.5)
        visible &= look_up(pairs.clear[..., None], xy)[..., 0] >= 0.5
        turn = second.upright_angle(xy) - first.upright_angle(truth)
        nearest = torch.cdist(truth, rival_xy).argmin(-1)
    nearest_xy = rival_xy.take_along_dim(nearest[..., None], 1)
    error = ((truth - nearest_xy).square().sum(-1) + 0.01).sqrt()
    found = visible & (error < 2.5)
    return Tracks(
        xy_first=torch.where(found[..., None], nearest_xy, truth).detach(),
        xy_second=xy.detach(),
        score_first=rival_score.gather(1, nearest),
        score_second=score,
        turn=turn,
        visible=visible,
        found=found,
        error=error,
        rival_xy=rival_xy.detach(),
        rival_score=rival_score,
    )


def _best_peaks(scores: Tensor, count: int) -> Tensor:
    """The (x, y) of each map's best peaks. Too few are repeated, and a flat map gives any pixel."""
    border, is_peak = reference.BORDER, reference.is_peak(scores)
    inner = scores[:, border:-border, border:-border]
    best = inner.masked_fill(~is_peak, -torch.inf).flatten(1).topk(count).indices
    ranks = torch.arange(count, device=scores.device) % is_peak.sum((1, 2)).clamp(min=1)[:, None]
    pixels, width = best.gather(1, ranks), inner.shape[-1]
    return torch.stack([pixels % width, pixels // width], -1) + border
