"""The losses that the recipes choose from."""

import torch
import torch.nn.functional as F
from torch import Tensor

CROWD_SIGMA = 24  # Pixels. About as far as the score's network sees.
BORDER_SIGMA = 12  # Pixels. Half of the crowd's, whose thinning at an edge it has to outweigh.


def wrap(angle: Tensor) -> Tensor:
    return (angle + torch.pi) % (2 * torch.pi) - torch.pi


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def matching_loss(similarity: Tensor, ignored: Tensor, counted: Tensor, sharpness: float) -> Tensor:
    """Two-way softmax over (..., N, N) matrices of cosines whose diagonals hold the true pairs."""
    logits = torch.add(ignored, similarity, alpha=sharpness)
    exponentials = logits.exp()
    totals = exponentials.sum(-2).log() + exponentials.sum(-1).log()
    return masked_mean(totals / 2 - logits.diagonal(0, -2, -1), counted)


def near_miss_loss(near: Tensor, others: Tensor, sharpness: float) -> Tensor:
    """A row's cosine with a point just beside its partner should not stand out from its cosines
    with `others`, or the two would match whenever the partner itself is not detected."""
    return F.softplus(sharpness * near - (sharpness * others.detach()).logsumexp(-1))


def crowding(xy: Tensor, crowd: int) -> Tensor:
    """The log density of the first `crowd` of (B, N, 2) points at each, relative to their mean."""
    closeness = torch.exp(-0.5 * (torch.cdist(xy, xy[:, :crowd]) / CROWD_SIGMA).square())
    density = closeness.sum(-1) + 1
    return (density / density[:, :crowd].mean(1, keepdim=True)).log()


def at_border(xy: Tensor, side: int) -> Tensor:
    """For points of a square view, 1 for each edge that they lie on, fading to 0 further in."""
    return torch.exp(-0.5 * (torch.minimum(xy, side - 1 - xy) / BORDER_SIGMA).square()).sum(-1)


def orientation_loss(first: Tensor, second: Tensor, turn: Tensor, sharpness: float) -> Tensor:
    """Minus the log overlap of two histograms of logits, the second turned by `turn`."""
    bins = first.shape[-1]
    spectrum = torch.fft.rfft(second.softmax(-1)) * torch.fft.rfft(first.softmax(-1)).conj()
    chance_of_shift = torch.fft.irfft(spectrum, bins)
    shifts = torch.arange(bins, device=turn.device) * (2 * torch.pi / bins)
    closeness = torch.exp(sharpness * (torch.cos(shifts - turn[..., None]) - 1))
    return -((chance_of_shift * closeness).sum(-1) + 0.01).log()


def _cells(maps: Tensor) -> Tensor:
    return maps.unflatten(1, (-1, 8)).unflatten(3, (-1, 8)).transpose(2, 3).flatten(3)


def peak_loss(first: Tensor, second: Tensor, visible: Tensor) -> Tensor:
    """Aligned (B, H, W) score maps should pick the same pixel in each 8x8 cell."""
    first, second, visible = map(_cells, (first, second, visible))
    agreement = (first.softmax(-1) * second.softmax(-1)).sum(-1)
    return masked_mean(-(agreement + 1e-3).log(), visible.all(-1))


def landmark_loss(scores: Tensor, xy: Tensor, counted: Tensor) -> Tensor:
    """Each of the (B, N, 2) points should be the peak of the 8x8 scores around it."""
    side = scores.shape[-1]
    pixels = (xy.floor()[..., None] + torch.arange(-3, 5, device=xy.device)).clamp(0, side - 1)
    x, y = pixels.long().unbind(2)
    windows = scores.flatten(1).gather(1, (y[..., None] * side + x[..., None, :]).flatten(1))
    near_x, near_y = torch.exp(-(pixels - xy[..., None]).square()).unbind(2)
    near = (near_y[..., None] * near_x[..., None, :]).flatten(2)
    return masked_mean(-((windows.view_as(near).softmax(-1) * near).sum(-1) + 0.01).log(), counted)


def silence_loss(scores: Tensor, blank: Tensor, ceiling: float) -> Tensor:
    """Where (B, H, W) maps are `blank`, each 8x8 cell's scores should stay below `ceiling`."""
    excess = F.softplus(_cells(scores).logsumexp(-1) - ceiling)
    return (excess * _cells(blank).all(-1)).mean()


def ranking_hinge(gap_first: Tensor, gap_second: Tensor) -> Tensor:
    """The quad-network loss: the gap between two points' responses has one sign in both views."""
    return F.relu(1 - gap_first * gap_second)


def mutual(similarity: Tensor) -> Tensor:
    """Whether each entry of the diagonal is the best of its row and of its column."""
    best = torch.maximum(similarity.amax(-2), similarity.amax(-1))
    return similarity.diagonal(0, -2, -1) >= best
