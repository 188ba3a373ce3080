"""Sending small values to the training device."""

import numpy as np
import torch
from torch import Tensor


def like(tensor: Tensor, values: object) -> Tensor:
    """`tensor.new_tensor(values)`, which on a GPU would wait for all the work that is queued."""
    made = torch.tensor(np.asarray(values), dtype=tensor.dtype)
    return made.to(tensor.device, non_blocking=True)
