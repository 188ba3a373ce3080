"""Choosing the bytes that stand for a layer's values and weights."""

import torch
from torch import Tensor

CLIPPED = 2e-5  # The share of a channel's values that may lie beyond its range.
MOST_PAIR = 128  # AVX2 sums two products in 16 bits, so two neighbouring weights may sum to this.


def byte_scales(values: Tensor, steps: int) -> Tensor:
    """For each channel of (N, channels, ...) values, the size of one of its `steps`."""
    sizes = values.abs().transpose(0, 1).flatten(1)
    highest = sizes.topk(int(CLIPPED * sizes.shape[1]) + 1).values[:, -1]
    # A channel that was silent on the examples may not be on other images.
    return highest.clamp(min=0.1 * float(highest.median()) + 1e-6) / steps


def rounded_weights(weights: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers for (outputs, inputs) weights, and the scale of each output.

    Each weight's error is passed on to later ones whose inputs, in the (N, inputs) `windows`, go
    with its own. This is GPTQ (Frantar et al.).
    """
    pairs = weights.unflatten(1, (-1, 2)).sum(2)
    scale = torch.cat([weights, pairs], 1).abs().amax(1).clamp(min=1e-12) / (MOST_PAIR - 1)
    covariance = windows.T.cov().double()
    covariance.diagonal().add_(0.01 * covariance.diagonal().mean() + 1e-9)
    spread = torch.linalg.cholesky(covariance.inverse(), upper=True).float()
    whole = weights / scale[:, None]
    for index, column in enumerate(whole.T):
        rounded = column.round().clamp(1 - MOST_PAIR, MOST_PAIR - 1)
        if index % 2:
            rounded = rounded.clamp(
                -MOST_PAIR - whole[:, index - 1], MOST_PAIR - whole[:, index - 1]
            )
        error = (column - rounded) / spread[index, index]
        whole[:, index + 1 :] -= error[:, None] * spread[index, index + 1 :]
        column.copy_(rounded)
    return whole, scale
