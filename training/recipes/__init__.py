"""Every model that can be trained, by name."""

from collections.abc import Callable
from functools import partial

from ..designs import DESIGNS
from ..recipe import Recipe
from .cross_sensor import CrossSensorRecipe
from .distilled import DistilledRecipe
from .quad import QuadRecipe
from .siamese import SiameseRecipe

RECIPES: dict[str, Callable[[], Recipe]] = {
    "fast": partial(DistilledRecipe, DESIGNS["fast"]),
    "accurate": partial(DistilledRecipe, DESIGNS["accurate"]),
    "rank-linear": partial(QuadRecipe, "linear"),
    "rank-nonlinear": partial(QuadRecipe, "nonlinear"),
    "rank-deep": partial(QuadRecipe, "deep"),
    "cross-sensor": CrossSensorRecipe,
    "siamese": partial(SiameseRecipe, hard_negatives=True),
    "siamese-easy": partial(SiameseRecipe, hard_negatives=False),
}
