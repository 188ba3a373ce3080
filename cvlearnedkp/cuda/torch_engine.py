"""The engine that keeps everything in PyTorch tensors, on a GPU or, for checking, on the CPU."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import _kernels
from ..engine import CPU, Array, Network, Shape, aligned
from ..errors import InputError
from ..images import as_mask, check_image_shape
from . import transfer
from .pyramid import normalize_contrast, resample
from .replay import CudaGraph, ReplayCache, Work
from .torch_graph import TorchGraph

_GREY_WEIGHTS = 3735, 19235, 9798  # OpenCV's, in 15 bits, so that both devices see the same grey.


class TorchEngine:
    xp: Any = torch
    batch_pixels = 10 << 20
    chunk = 1 << 16
    most_neighbours: float = _kernels.MOST_QUEUED_NEIGHBOURS

    def __init__(self, device: str, cpu_kernels: int | _kernels.Queue = 1) -> None:
        """On the CPU, `cpu_kernels` says where the kernels run."""
        self.device = torch.device(device)
        self._on_gpu, self._cpu_kernels = self.device.type == "cuda", cpu_kernels
        if self._on_gpu:
            index = torch.cuda.current_device() if self.device.index is None else self.device.index
            if index >= torch.cuda.device_count():
                raise InputError(
                    f"there is no {device}: PyTorch sees {torch.cuda.device_count()} GPUs"
                )
            self.device = torch.device("cuda", index)
        self.replays = ReplayCache(CudaGraph) if self._on_gpu else None
        self._thread = threading.local()

    def _selected(self) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.device(self.device) if self._on_gpu else contextlib.nullcontext()

    def network(self, graph: bytes, program: object = None) -> Network:
        return TorchGraph(graph, self.device)

    def prepare(self, image: object, mask: object) -> tuple[Array, Array | None]:
        if not isinstance(image, Tensor):
            return CPU.prepare(image, mask.cpu().numpy() if isinstance(mask, Tensor) else mask)
        check_image_shape(tuple(image.shape))
        if image.dtype != torch.uint8:
            raise InputError(f"an image tensor must be uint8, from 0 to 255, not {image.dtype}")
        grey = image.to(self.device).reshape(*image.shape[:2], -1)
        if grey.shape[2] > 1:
            blue, green, red = (grey[..., c].int() * _GREY_WEIGHTS[c] for c in range(3))
            grey = ((blue + green + red + (1 << 14)) >> 15).byte()
        grey = grey.reshape(image.shape[:2])
        if not isinstance(mask, Tensor):
            return grey, as_mask(mask, tuple(grey.shape))
        if mask.shape != grey.shape or mask.dtype not in (torch.uint8, torch.bool):
            raise InputError(f"mask must be uint8 or bool, with the shape {tuple(grey.shape)}")
        return grey, mask.byte()

    def upload(self, groups: Sequence[Sequence[Array]]) -> list[Array]:
        hosted = [group for group in groups if not any(isinstance(each, Tensor) for each in group)]
        with self._selected():
            sent = dict(zip(map(id, hosted), transfer.upload(hosted, self.device), strict=True))
        return [sent[id(group)] if id(group) in sent else self._stack(group) for group in groups]

    def _stack(self, group: Sequence[Array]) -> Tensor:
        tensors = [
            each.detach().to(self.device)
            if isinstance(each, Tensor)
            else torch.tensor(each, device=self.device)
            for each in group
        ]
        return (tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)).contiguous()

    def download(self, arrays: Sequence[Array]) -> list[Any]:
        return transfer.download(arrays)

    def scratch(self, name: str, *shape: int) -> Array:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def levels(self, grey: Array, shapes: Sequence[Shape]) -> Iterator[Array]:
        level = grey[:, None].float()
        for height, width in shapes:
            if level.shape[2:] != (height, width):
                level = resample(level, height, width)
            rows, columns = aligned((height, width))
            yield F.pad(normalize_contrast(level), [0, columns - width, 0, rows - height])[:, 0]

    def call(self, kernel: Callable[..., None], *arguments: object) -> None:
        if not self._on_gpu:
            return kernel(*_as_numpy(arguments), self._cpu_kernels)

        def allocate(size: int) -> Tensor:
            return torch.empty(size, dtype=torch.uint8, device=self.device)

        with self._selected():
            kernel(
                *arguments, _kernels.Queue.cuda(torch.cuda.current_stream().cuda_stream, allocate)
            )

    def rows_in_use(self, counts: Array, capacity: int) -> int:
        # Reading the counts waits for the GPU, which a captured graph cannot do.
        return capacity if getattr(self._thread, "fixed", False) else int(counts.max())

    def run(self, key: Hashable, work: Work, *inputs: Array) -> list[Array]:
        def fixed(*tensors: Tensor) -> list[Tensor]:
            self._thread.fixed = True
            try:
                return work(*tensors)
            finally:
                self._thread.fixed = False

        # Graphs outlive the caller's modes, and an inference tensor cannot be refilled later.
        with self._selected(), torch.inference_mode(False):
            if self.replays is None or key is None or inputs[0].numel() > self.batch_pixels:
                return work(*inputs)
            return self.replays.run(key, fixed, inputs)


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_numpy(each) for each in value]
    return value.numpy() if isinstance(value, Tensor) else value
