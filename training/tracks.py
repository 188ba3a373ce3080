"""Keypoints of one view, followed into the other."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import reference
from .pairs import View
from .sampling import Sampling
from .warps import look_up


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

    def confusable(self, pixels: float) -> Tensor:
        """Which tracks are no negatives for each other: close ones, and unseen ones."""
        close = torch.block_diag(*(torch.cdist(self.xy_first, self.xy_first) < pixels))
        return (close | ~self.visible.flatten()[:, None]).fill_diagonal_(False)


def follow(
    rng: np.random.Generator, sampling: Sampling, pairs: list[tuple[View, View]], scores: Tensor
) -> Tracks:
    """`scores` are the maps of every first view, and then of every second."""
    each = [
        _follow(rng, sampling, *pair, scores[i], scores[len(pairs) + i])
        for i, pair in enumerate(pairs)
    ]
    return Tracks(*map(torch.stack, zip(*each, strict=True)))


def _best_peaks(score: Tensor, ranks: list[int]) -> Tensor:
    peaks = reference.find_peaks(score.detach())
    if not len(peaks):  # A flat map, as a blank photo gives.
        return peaks.new_full((len(ranks), 2), reference.BORDER)
    return peaks[peaks.new_tensor(ranks) % len(peaks)]


def _follow(
    rng: np.random.Generator,
    sampling: Sampling,
    first: View,
    second: View,
    score_first: Tensor,
    score_second: Tensor,
) -> Tracks:
    rest = sampling.best_peaks + rng.integers(1000, size=sampling.other_peaks)
    chosen = _best_peaks(score_second, [*range(sampling.best_peaks), *rest.tolist()])
    xy, score = reference.centroids(score_second, chosen)
    rivals = _best_peaks(score_first, list(range(sampling.rival_peaks)))
    rival_xy, rival_score = reference.centroids(score_first, rivals)

    points = xy.detach().cpu().numpy()
    on_photo = second.warp.to_photo(points)
    landed, visible = first.warp.to_view(on_photo)
    # Parallax shows some parts twice. Only the copy that the way back reaches counts.
    returned, settled = second.warp.to_view(on_photo)
    visible &= settled & (np.abs(returned - points).max(1) < 0.5)
    visible &= look_up(second.clear, points) > 0
    turn = second.warp.upright_angle(points) - first.warp.upright_angle(landed)

    homography = xy.new_tensor(second.warp.onto(first.warp).homography)
    moved = xy + xy.new_tensor(look_up(second.warp.displacement, points))
    projected = moved @ homography[:, :2].T + homography[:, 2]
    truth = projected[:, :2] / projected[:, 2:]
    nearest = torch.cdist(truth.detach(), rival_xy.detach()).argmin(1)
    error = ((truth - rival_xy[nearest]).square().sum(1) + 0.01).sqrt()
    seen = torch.from_numpy(visible).to(xy.device)
    found = seen & (error < 2.5)
    return Tracks(
        xy_first=torch.where(found[:, None], rival_xy[nearest], truth).detach(),
        xy_second=xy.detach(),
        score_first=rival_score[nearest],
        score_second=score,
        turn=xy.new_tensor(turn),
        visible=seen,
        found=found,
        error=error,
        rival_xy=rival_xy.detach(),
        rival_score=rival_score,
    )
