"""Scratch arrays that outlive a call, because fresh memory costs a page fault every 4 kB."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

MOST_KEPT_VALUES = 4 << 20  # For each name. NumPy gives larger arrays huge pages.
MOST_KEPT_BYTES = 150_000_000  # By one thread. No single size of image needs as much.


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[str, NDArray[np.float32]] = {}


_buffers = _Buffers()


def scratch(name: str, *shape: int) -> NDArray[np.float32]:
    """An uninitialised array, valid until this thread next asks for the same name."""
    size = math.prod(shape)
    buffer = _buffers.by_name.get(name)
    if buffer is None or len(buffer) < size:
        spare = np.empty(size + 16, np.float32)
        buffer = spare[-spare.ctypes.data % 64 // 4 :]  # Starts on a cache line.
        if size <= MOST_KEPT_VALUES:
            _buffers.by_name[name] = buffer
            if sum(each.nbytes for each in _buffers.by_name.values()) > MOST_KEPT_BYTES:
                _buffers.by_name.clear()
    return buffer[:size].reshape(shape)
