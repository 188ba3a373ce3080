"""Moving several arrays between the host and a device as one block of bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_DTYPES = {"uint8": torch.uint8, "int32": torch.int32, "float32": torch.float32}


def upload(groups: Sequence[Sequence[NDArray[Any]]], device: torch.device) -> list[Tensor]:
    """Each group of like arrays, stacked."""
    sizes = [len(group) * group[0].nbytes for group in groups]
    starts = np.cumsum([0, *(size + -size % 16 for size in sizes)]).tolist()
    # PyTorch pools pinned blocks, and reuses one only after the copy from it is done.
    block = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    places = [slice(start, start + size) for start, size in zip(starts, sizes, strict=False)]
    for group, place in zip(groups, places, strict=True):
        np.stack(group, out=block.numpy()[place].view(group[0].dtype).reshape(_shape(group)))
    sent = block.to(device, non_blocking=True)
    return [
        sent[place].view(_DTYPES[group[0].dtype.name]).view(_shape(group))
        for group, place in zip(groups, places, strict=True)
    ]


def _shape(group: Sequence[NDArray[Any]]) -> tuple[int, ...]:
    return len(group), *group[0].shape


def download(tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    """For tensors of float32 or int32."""
    block = torch.cat([tensor.reshape(-1).view(torch.int32) for tensor in tensors]).cpu()
    parts = block.split([tensor.numel() for tensor in tensors])
    return [
        part.view(tensor.dtype).view(tensor.shape).numpy()
        for part, tensor in zip(parts, tensors, strict=True)
    ]
