"""What a timed case is, and the inputs that cases share."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..pairs import Array

type Call = Callable[[], object]
type Size = tuple[int, int]  # Width and height.

VGA, FULL_HD, NINE_MP, HUGE = (640, 480), (1920, 1080), (4000, 2250), (8000, 6000)


class Case(NamedTuple):
    name: str
    ours: Call
    rivals: Mapping[str, Call]
    threads: int = 2


@dataclass(frozen=True)
class Inputs:
    photo: Array = field(repr=False)
    folder: Path  # For the files that cases read and write.
    most_pixels: float  # Larger cases are left out.
    rivals: list[str]  # The learned ones.
    weights: Path | None

    def fits(self, size: Size) -> bool:
        return size[0] * size[1] <= self.most_pixels

    def image(self, size: Size) -> Array:
        """The photo, reduced. For a larger size it is mirrored, since enlarging would blur it."""
        height, width = self.photo.shape[:2]
        if size[0] <= width and size[1] <= height:
            return cv2.resize(self.photo, size, interpolation=cv2.INTER_AREA)
        below, beside = max(size[1] - height, 0), max(size[0] - width, 0)
        grown = cv2.copyMakeBorder(self.photo, 0, below, 0, beside, cv2.BORDER_REFLECT)
        return grown[: size[1], : size[0]].copy()

    def views(self, size: Size, count: int) -> list[Array]:
        """Overlapping views from left to right, each turned a little more."""
        width, height = size
        whole = self.image((width * (count + 2) // 2, height * 3 // 2))
        views = []
        for index in range(count):
            middle = width * (index + 1.5) / 2, height * 0.75
            matrix = np.asarray(cv2.getRotationMatrix2D(middle, 3 * index - count, 1), float)
            matrix[:, 2] -= np.array([middle[0] - width / 2, height / 4])
            views.append(cv2.warpAffine(whole, matrix, size, flags=cv2.INTER_CUBIC))
        return views


def label(size: Size) -> str:
    return "{}x{}".format(*size)


def bound(calls: Mapping[str, Callable[..., object]], *arguments: object) -> dict[str, Call]:
    return {name: functools.partial(call, *arguments) for name, call in calls.items()}
