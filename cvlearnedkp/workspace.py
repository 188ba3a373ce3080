"""Scratch arrays that outlive a call, because fresh memory costs a page fault every 4 kB."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

MOST_KEPT_VALUES = 4 << 20  # For each name. NumPy gives larger arrays huge pages.
MOST_KEPT_BYTES = 150_000_000  # By one thread. No single size of image needs as much.


class _Buffers(threading.local):
    def __init__(self) -> None:
        # Each buffer, and the view of it that was last asked for.
        self.by_name: dict[str, tuple[NDArray[np.float32], NDArray[np.float32]]] = {}


_buffers = _Buffers()
_NONE = np.empty(0, np.float32), np.empty(0, np.float32)


def scratch(name: str, *shape: int) -> NDArray[np.float32]:
    """An uninitialised array, valid until this thread next asks for the same name."""
    kept = _buffers.by_name
    buffer, view = kept.get(name, _NONE)
    if view.shape == shape:
        return view
    size = math.prod(shape)
    grows = len(buffer) < size
    if grows:
        spare = np.empty(size + 16, np.float32)
        buffer = spare[-spare.ctypes.data % 64 // 4 :]  # Starts on a cache line.
    view = buffer[:size].reshape(shape)
    if size <= MOST_KEPT_VALUES:
        kept[name] = buffer, view
        if grows and sum(each.nbytes for each, _ in kept.values()) > MOST_KEPT_BYTES:
            kept.clear()
    return view
