"""The sizes and penalties of the pyramid's levels, and the dense network's pass over one."""

import itertools

from .engine import ALIGNMENT, Array, Engine, Network, Shape
from .model_file import ModelSpec

SMALLEST_SIDE = 64
# Larger images hold more fine keypoints than a usual budget takes, their time counts for more, and
# they need their coarse levels to match smaller copies.
MOST_PIXELS_OF_SMALL = 1_250_000


def _is_small(shape: Shape) -> bool:
    return shape[0] * shape[1] <= MOST_PIXELS_OF_SMALL


def enlargement(shape: Shape, spec: ModelSpec) -> float:
    """The size of an image's first level over its own."""
    return spec.enlargement if _is_small(shape) else 1


def level_penalty(shape: Shape, spec: ModelSpec, level: int) -> float:
    """Coarse keypoints are the least exact, and a fit weighs them as much as the others."""
    return spec.level_penalties[: level + 1][-1] if _is_small(shape) else 0


def first_keypoint_size(shape: Shape, spec: ModelSpec) -> float:
    """KeyPoint.size on an image's first level, in the image's pixels."""
    return spec.keypoint_size / enlargement(shape, spec)


def level_shapes(shape: Shape, spec: ModelSpec) -> list[Shape]:
    factor = enlargement(shape, spec)
    height, width = shape[0] * factor, shape[1] * factor
    shapes = [(round(height), round(width))]
    while min(height, width) / spec.pyramid_step ** len(shapes) >= SMALLEST_SIDE:
        reduction = spec.pyramid_step ** len(shapes)
        shapes.append((round(height / reduction), round(width / reduction)))
    return shapes


def dense_maps(
    engine: Engine, network: Network, level: Array, reach: int, keep: str
) -> list[Array]:
    """The scores and then the feature maps of a batch's level, channels last.

    Tiles overlap by the network's `reach`, so they leave no seams.
    """
    images, height, width = level.shape
    if height * width <= network.most_pixels:
        return network(level[:, None], keep=keep)
    maps: list[Array] = []
    halo = reach + -reach % ALIGNMENT
    side = int(network.most_pixels**0.5) // 2
    for (top, bottom), (left, right) in itertools.product(
        _spans(height, side), _spans(width, side)
    ):
        y, x = max(top - halo, 0), max(left - halo, 0)
        part = level[:, None, y : bottom + halo, x : right + halo]
        tile = engine.scratch("tile", *part.shape)
        tile[...] = part
        for index, output in enumerate(network(tile)):
            stride = tile.shape[2] // output.shape[1]
            if index == len(maps):
                shape = images, height // stride, width // stride, output.shape[3]
                maps.append(engine.xp.empty(shape, dtype=output.dtype, device=engine.device))
            core = maps[index][
                :, top // stride : bottom // stride, left // stride : right // stride
            ]
            inside = output[:, (top - y) // stride :, (left - x) // stride :]
            core[...] = inside[:, : core.shape[1], : core.shape[2]]
    return maps


def _spans(length: int, longest: int) -> list[tuple[int, int]]:
    count = -(-length // longest)
    edges = [length // ALIGNMENT * index // count * ALIGNMENT for index in range(count + 1)]
    return list(itertools.pairwise(edges))
