"""The losses of the `fast` recipe. Each compares two views of the same points."""

import torch
import torch.nn.functional as F
from torch import Tensor


def wrap(angle: Tensor) -> Tensor:
    return (angle + torch.pi) % (2 * torch.pi) - torch.pi


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def matching_loss(similarity: Tensor, ignored: Tensor, counted: Tensor) -> Tensor:
    """Two-way softmax over an (N, N) matrix of cosines whose diagonal holds the true pairs."""
    logits = torch.add(ignored, similarity, alpha=14)
    exponentials = logits.exp()
    totals = exponentials.sum(0).log() + exponentials.sum(1).log()
    return masked_mean(totals / 2 - logits.diagonal(), counted)


def orientation_loss(first: Tensor, second: Tensor, turn: Tensor, sharpness: float) -> Tensor:
    """Minus the log overlap of two histograms of logits, the second turned by `turn`."""
    bins = first.shape[-1]
    spectrum = torch.fft.rfft(second.softmax(-1)) * torch.fft.rfft(first.softmax(-1)).conj()
    chance_of_shift = torch.fft.irfft(spectrum, bins)
    shifts = torch.arange(bins, device=turn.device) * (2 * torch.pi / bins)
    closeness = torch.exp(sharpness * (torch.cos(shifts - turn[..., None]) - 1))
    return -((chance_of_shift * closeness).sum(-1) + 0.01).log()


def peak_loss(first: Tensor, second: Tensor, visible: Tensor) -> Tensor:
    """Aligned (B, H, W) score maps should pick the same pixel in each 8x8 cell."""
    first, second, visible = (
        x.unflatten(1, (-1, 8)).unflatten(3, (-1, 8)).transpose(2, 3).flatten(3)
        for x in (first, second, visible)
    )
    agreement = (first.softmax(-1) * second.softmax(-1)).sum(-1)
    return masked_mean(-(agreement + 1e-3).log(), visible.all(-1))


def ranking_loss(first: Tensor, second: Tensor, counted: Tensor) -> Tensor:
    """The quad-network hinge: two points keep their order of score in both views."""
    agreement = (first - first.roll(37, -1)) * (second - second.roll(37, -1))
    return masked_mean(F.relu(1 - agreement), counted & counted.roll(37, -1))
