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


def _orbits(shape: torch.Size, outputs: Tensor, inputs: Tensor | None) -> Tensor:
    """For each entry of a tensor, the four that it must equal: numbered from 1, with signs."""
    turns = [torch.arange(1, shape.numel() + 1, dtype=torch.float64).view(shape)]
    for _ in range(3):
        turned = turns[-1]
        if inputs is not None:
            turned = torch.einsum("oiyx,ji->ojyx", turned.rot90(-1, (2, 3)), inputs.double())
        turns.append(torch.tensordot(outputs.double(), turned, 1))
    return torch.stack(turns).flatten(1)


class Symmetry:
    """It treats all tied tensors as one vector, since a GPU pays for each operation."""

    def __init__(self) -> None:
        self._tied: list[tuple[nn.Module, str]] = []
        self._places, self._shares = torch.empty(4, 0, dtype=torch.long), torch.empty(4, 0)

    @torch.no_grad()
    def add(self, layer: nn.Conv2d | nn.BatchNorm2d, inputs: Tensor, outputs: Tensor) -> None:
        for name, values in layer.state_dict().items():
            if values.ndim:
                orbits = _orbits(values.shape, outputs, inputs if values.ndim == 4 else None)
                places, shares = orbits.abs().long() - 1, orbits.sign().float() / 4
                self._tied.append((layer, name))
                self._places = torch.cat([self._places, places + self._places.shape[1]], 1)
                self._shares = torch.cat([self._shares, shares], 1)
                # The mean of four random weights has half their spread.
                mean = (values.flatten()[places] * shares).sum(0).view(values.shape)
                values.copy_(mean * (2 if values.ndim == 4 else 1))

    def share_gradients(self) -> None:
        # What has no gradient is equal already, and stands in for one.
        self._equalize([each if each.grad is None else each.grad for each in self._tensors()])

    def restore(self) -> None:
        """Undo the drift from rounding and from the statistics of small batches."""
        self._equalize(self._tensors())

    def _tensors(self) -> list[Tensor]:
        return [getattr(layer, name) for layer, name in self._tied]

    @torch.no_grad()
    def _equalize(self, tensors: list[Tensor]) -> None:
        if not tensors:
            return
        values = torch.cat([each.flatten() for each in tensors])
        self._places, self._shares = self._places.to(values.device), self._shares.to(values.device)
        means = (values[self._places] * self._shares).sum(0).split([t.numel() for t in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))
