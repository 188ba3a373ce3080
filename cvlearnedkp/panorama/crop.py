"""Cropping a panorama to its filled area."""

import numpy as np

from .links import Array


def largest_rectangle(filled: Array) -> tuple[slice, slice]:
    """The rows and columns of the largest rectangle in which `filled` is nowhere zero."""
    width = filled.shape[1]
    columns = np.arange(width)
    # For each column: the filled run that ends in this row, and how far it extends sideways.
    height, left, right = np.zeros(width, int), np.zeros(width, int), np.full(width, width)
    most, best = 0, (slice(0, 0), slice(0, 0))
    for y, row in enumerate(filled != 0):
        starts = np.maximum.accumulate(np.where(row, 0, columns + 1))
        stops = np.minimum.accumulate(np.where(row, width, columns)[::-1])[::-1]
        height = (height + 1) * row
        left = np.maximum(left, starts) * row
        right = np.where(row, np.minimum(right, stops), width)
        areas = height * (right - left)
        if areas[x := areas.argmax()] > most:
            most, best = areas[x], (slice(y + 1 - height[x], y + 1), slice(left[x], right[x]))
    return best
