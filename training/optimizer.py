"""Muon (Jordan et al.) for weight matrices, with AdamW for the other parameters."""

from typing import Any

import torch
from torch import Tensor, nn

from cvlearnedkp.cuda.replay import CudaGraph, ReplayCache

from .precision import fast_products


def _orthogonalized(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values brought near 1, by the published quintic iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    with fast_products(matrix.device):
        for _ in range(5):
            gram = x @ x.T
            polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            x = torch.addmm(x, polynomial, x, beta=3.4445)
    return x.float()


def _directions(*matrices: Tensor) -> list[Tensor]:
    return [_orthogonalized(matrix) for matrix in matrices]


class Optimizer:
    """torch.optim.Muon takes no convolutions, so this one flattens them."""

    def __init__(self, module: nn.Module) -> None:
        named = dict(module.named_parameters())
        self._matrices = [p for n, p in named.items() if p.ndim > 1 and n.endswith("weight")]
        self._parameters = list(named.values())
        self._momenta = [torch.zeros_like(matrix) for matrix in self._matrices]
        others = [p for p in named.values() if not any(p is each for each in self._matrices)]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        # Launching its hundreds of tiny products would cost a GPU more than their sums do.
        self._replays = ReplayCache(CudaGraph) if self._parameters[0].is_cuda else None

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients and clear them."""
        nn.utils.clip_grad_norm_(self._parameters, 5, error_if_nonfinite=True, foreach=True)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        # A matrix without a gradient is not trained in this stage.
        trained, updates = [], []
        for matrix, momentum in zip(self._matrices, self._momenta, strict=True):
            if matrix.grad is not None:
                trained.append(matrix)
                updates.append(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95).flatten(1))
        replays = self._replays
        directions = replays.run(None, _directions, updates) if replays else _directions(*updates)
        for matrix, direction in zip(trained, directions, strict=True):
            # Scaled to the size of an Adam update, so that one rate serves both.
            size = 0.2 * max(direction.shape) ** 0.5
            matrix.mul_(1 - rate * 0.02).sub_(direction.view(matrix.shape), alpha=rate * size)
        for parameter in self._parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, object]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
