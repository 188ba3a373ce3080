"""The image pyramid, and the dense network's pass over each level."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .images import Grey
from .onnx_graph import OnnxGraph
from .threads import thread_count
from .workspace import scratch

Floats = NDArray[np.float32]
Shape = tuple[int, int]

SMALLEST_SIDE = 64
ALIGNMENT = 16  # The dense network's largest stride.
TILE_SIDE = 2048  # Larger levels go through in tiles, which bounds the network's memory.
TILE_HALO = 64  # No output depends on pixels further away, so tiles leave no seams.


def level_shapes(shape: tuple[int, ...], step: float) -> list[Shape]:
    height, width = shape
    shapes = [(height, width)]
    while min(height, width) / step ** len(shapes) >= SMALLEST_SIDE:
        reduction = step ** len(shapes)
        shapes.append((round(height / reduction), round(width / reduction)))
    return shapes


def normalized_levels(grey: Grey, shapes: list[Shape]) -> Iterator[Floats]:
    """Each level as the network takes it, valid until the next is asked for."""
    threads = thread_count()
    level: Grey | Floats = grey
    for index, (height, width) in enumerate(shapes):
        if index:
            smaller = scratch(f"level {index % 2}", height, width)
            _kernels.shrink(level, smaller, threads)
            level = smaller
        padded = scratch("normalized", height + -height % ALIGNMENT, width + -width % ALIGNMENT)
        _kernels.normalize_contrast(level, padded, threads)
        yield padded


def dense_maps(network: OnnxGraph, level: Floats) -> list[Floats]:
    """The scores and then the feature maps of a level, channels last."""
    height, width = level.shape
    if level.size <= TILE_SIDE**2:
        return [output[0] for output in network(level[None, None])]
    maps: list[Floats] = []
    for (top, bottom), (left, right) in itertools.product(_spans(height), _spans(width)):
        y, x = max(top - TILE_HALO, 0), max(left - TILE_HALO, 0)
        tile = level[y : bottom + TILE_HALO, x : right + TILE_HALO]
        for index, output in enumerate(network(np.ascontiguousarray(tile[None, None]))):
            stride = len(tile) // output.shape[1]
            if index == len(maps):
                shape = height // stride, width // stride, output.shape[3]
                maps.append(np.empty(shape, np.float32))
            core = maps[index][top // stride : bottom // stride, left // stride : right // stride]
            inside = output[0, (top - y) // stride :, (left - x) // stride :]
            core[...] = inside[: core.shape[0], : core.shape[1]]
    return maps


def _spans(length: int) -> list[tuple[int, int]]:
    count = -(-length // (TILE_SIDE // 2))
    edges = [length // ALIGNMENT * index // count * ALIGNMENT for index in range(count + 1)]
    return list(itertools.pairwise(edges))
