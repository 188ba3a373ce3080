"""The sizes of the shipped models. Both have one structure and one recipe."""

import math
from dataclasses import dataclass

from cvlearnedkp.model_file import ModelSpec, Sample

DIRECTIONS = 8
ENLARGEMENT = 1.3


def _ring(source: int, radius: float, phase: float = 0, **fields: int) -> list[Sample]:
    spins = [(step + phase) * math.tau / DIRECTIONS for step in range(DIRECTIONS)]
    return [Sample(source, radius * math.cos(s), radius * math.sin(s), s, **fields) for s in spins]


SPEC = ModelSpec(
    strides=(4, 8, 16),
    frequencies=(0, 0, 1, 1, 1, 2, 2, 3, 0, 1, 2, 4, 0, 1, 2, 3),
    orientation_samples=(*_ring(0, 6), *_ring(1, 18, input=1)),
    descriptor_samples=(
        Sample(0, 0, 0),
        *_ring(0, 4),
        *_ring(0, 9, 0.5),
        *_ring(1, 17),
        *_ring(2, 34, 0.5, input=1),
        *_ring(2, 68, pool=3, input=1),
    ),
    blocks=(64, 64),
    threshold=-2.5,
)


@dataclass(frozen=True)
class Design:
    widths: tuple[int, int, int, int]  # Of the dense network at strides 2, 4, 8 and 16.
    residuals: tuple[int, int, int]  # Further convolutions at strides 4, 8 and 16.
    maps: tuple[int, int, int]  # Channels of the feature maps at those strides.
    score: int  # This and the next two are hidden widths of the heads.
    orientation: int
    descriptor: int
    enlargement: float = 1.0  # This and the next are as in ModelSpec.
    level_penalties: tuple[float, ...] = (0.0,)

    @property
    def reach(self) -> int:
        """How many pixels beyond a cell the dense network sees."""
        fine, middle, coarse = self.residuals
        return 2 + 4 * (1 + fine) + 8 * (2 + middle) + 16 * (2 + coarse)


DESIGNS = {
    "fast": Design((16, 32, 32, 48), (0, 0, 0), (16, 24, 24), 16, 32, 128),
    "accurate": Design(
        (32, 48, 64, 128), (1, 2, 1), (24, 32, 32), 32, 64, 320, ENLARGEMENT, (0, 0, 0, 0.6, 1.5)
    ),
}
