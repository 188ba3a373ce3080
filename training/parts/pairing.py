"""Which objects are matched against each other, in training and in the benchmark."""

from collections.abc import Sequence

import numpy as np

from cvlearnedkp.parts.annotations import Annotated, part_names
from cvlearnedkp.parts.crops import Array

AZIMUTH_BINS = 16
MOST_ELEVATION = 15  # Degrees apart.
LEAST_SHARED = 3  # Parts, where there are no viewpoints.


def pairable(objects: Sequence[Annotated], overlap: float = 0) -> Array:
    """A symmetric table: by the paper's rule if all have viewpoints, else by shared parts.

    Two objects must then also share this `overlap` of the parts that either shows.
    """
    names = part_names(objects)
    shown = np.array([[name in each.names for name in names] for each in objects], np.float32)
    shared = shown @ shown.T
    views = [each.viewpoint for each in objects if each.viewpoint]
    if len(views) < len(objects):
        either = shown.sum(1)[:, None] + shown.sum(1) - shared
        enough = (shared >= min(LEAST_SHARED, len(names))) & (shared >= overlap * either)
        return enough & ~np.eye(len(objects), dtype=bool)
    azimuth, elevation = np.array([view[:2] for view in views], np.float32).T
    subtypes = np.unique([view.subtype for view in views], return_inverse=True)[1]
    bins = np.rint(azimuth * AZIMUTH_BINS / 360)
    steps = _apart(bins, AZIMUTH_BINS)
    return (
        ((steps == 1) | (steps == 2))
        & (_apart(azimuth, 360) < 60)
        & (_apart(elevation, 360) < MOST_ELEVATION)
        & (subtypes[:, None] == subtypes)
        & (shared > 0)
    )


def _apart(values: Array, period: float) -> Array:
    return np.abs((values[:, None] - values + period / 2) % period - period / 2)
