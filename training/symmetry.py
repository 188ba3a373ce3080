"""Weight sharing that makes the dense network's outputs follow a quarter turn exactly.

Each step then teaches what four steps on turned copies of its images would. A matrix here says
what a quarter turn of the image, from +x toward +y, does to a layer's channels.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def cycled(channels: int) -> Tensor:
    """Hidden channels come in fours, one for each turn of a filter."""
    return torch.block_diag(*[torch.eye(4).roll(1, 0)] * (channels // 4))


def steered(frequencies: Sequence[int]) -> Tensor:
    quarter = torch.tensor([[0.0, -1], [1, 0]])
    return torch.block_diag(*(quarter.matrix_power(frequency) for frequency in frequencies))


def tiled(side: int) -> Tensor:
    """Channels that are the pixels of a square cell."""
    return torch.eye(side**2).view(side, side, -1).rot90(-1).flatten(0, 1)


class _Tie:
    """The entries of a tensor that must be equal, up to their signs."""

    def __init__(self, shape: torch.Size, outputs: Tensor, inputs: Tensor | None) -> None:
        turns = [torch.arange(1, shape.numel() + 1, dtype=torch.float64).view(shape)]
        for _ in range(3):
            turned = turns[-1]
            if inputs is not None:
                turned = torch.einsum("oiyx,ji->ojyx", turned.rot90(-1, (2, 3)), inputs.double())
            turns.append(torch.tensordot(outputs.double(), turned, 1))
        orbit = torch.stack(turns)
        self._places, self._shares = orbit.abs().long() - 1, orbit.sign().float() / 4

    def mean(self, values: Tensor) -> Tensor:
        self._places, self._shares = self._places.to(values.device), self._shares.to(values.device)
        return (values.flatten()[self._places] * self._shares).sum(0)


class Symmetry:
    def __init__(self) -> None:
        self._ties: list[tuple[nn.Module, str, _Tie]] = []

    @torch.no_grad()
    def add(self, layer: nn.Conv2d | nn.BatchNorm2d, inputs: Tensor, outputs: Tensor) -> None:
        for name, values in layer.state_dict().items():
            if values.ndim:
                tie = _Tie(values.shape, outputs, inputs if values.ndim == 4 else None)
                self._ties.append((layer, name, tie))
                # The mean of four random weights has half their spread.
                values.copy_(tie.mean(values) * (2 if values.ndim == 4 else 1))

    @torch.no_grad()
    def share_gradients(self) -> None:
        for layer, name, tie in self._ties:
            if (gradient := getattr(layer, name).grad) is not None:
                gradient.copy_(tie.mean(gradient))

    @torch.no_grad()
    def restore(self) -> None:
        """Undo the drift from rounding and from the statistics of small batches."""
        for layer, name, tie in self._ties:
            getattr(layer, name).copy_(tie.mean(getattr(layer, name)))
