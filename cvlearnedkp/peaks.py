"""Choosing the best keypoints from the scores of a pyramid's levels."""

from collections.abc import Iterator
from typing import NamedTuple

from . import _kernels
from .engine import Array, Engine, Shape
from .model_file import ModelSpec
from .pyramid import level_penalty

# The scores of a larger image are searched a level at a time, so that they need not all be kept.
MOST_PIXELS_AT_ONCE = 12 << 20


class Request(NamedTuple):
    budget: int  # 0 for no limit.
    threshold: float  # A logit.
    upright: bool
    describe: bool = True


def best_peaks(
    engine: Engine,
    scores: Iterator[Array],
    shape: Shape,
    shapes: list[Shape],
    mask: Array,
    request: Request,
    spec: ModelSpec,
) -> list[Array]:
    """Each image's count, and the xy, logit and level of its peaks, padded to a common length.

    The scores are marked down in place, by their levels' penalties.
    """
    xp = engine.xp

    def search(levels: list[Array], first: int) -> list[Array]:
        searched = shapes[first : first + len(levels)]
        for index, level in enumerate(levels, first):
            if penalty := level_penalty(shape, spec, index):
                level -= penalty
        # No two peaks share a 3x3 square.
        most = sum((height // 3 + 1) * (width // 3 + 1) for height, width in searched)
        size = len(levels[0]), min(request.budget or most, most)
        layouts = (
            (size[:1], xp.int32),
            ((*size, 2), xp.float32),
            (size, xp.float32),
            (size, xp.int32),
        )
        found = [xp.zeros(sides, dtype=dtype, device=engine.device) for sides, dtype in layouts]
        rule = request.threshold, spec.scale_extrema
        engine.call(_kernels.find_centroids, levels, searched, shape, *rule, mask, found)
        return found

    if spec.scale_extrema or shapes[0][0] * shapes[0][1] <= MOST_PIXELS_AT_ONCE:
        return search(list(scores), 0)
    # Such an image is alone in its batch.
    by_level = [search([next(scores)], index) for index in range(len(shapes))]
    for index, found in enumerate(by_level):
        found[-1] += index  # Each search numbers its own levels from 0.
    counts = [int(found[0][0]) for found in by_level]
    xy, logit, level = (
        xp.concatenate([found[field][0, :n] for found, n in zip(by_level, counts, strict=True)])
        for field in (1, 2, 3)
    )
    best = xp.argsort(-logit, stable=True)[: request.budget or None]
    count = xp.full((1,), len(best), dtype=xp.int32, device=engine.device)
    return [count, *(field[best][None] for field in (xy, logit, level))]
