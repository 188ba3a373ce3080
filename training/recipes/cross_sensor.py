"""The deep quad-network on aligned pairs from two sensors, trained with its descriptor.

The ranking hinge alone finds the edges that sensors share, but no firm places along them. So the
losses that make keypoints repeat join it, and only the response's top quantile is used.
"""

from dataclasses import replace

from torch import Tensor

from ..designs import SPEC, Design
from ..network import Dense, steered_network
from ..recipe import Batch, Parts, Recipe

WEIGHTS = {
    "descriptor": 1.0,
    "context": 0.25,
    "ranking": 0.1,
    "peaks": 0.7,
    "position": 1.0,
    "reliability": 3.0,
    "silence": 10.0,
}
DESIGN = Design((16, 32, 48, 64), (1, 1, 0), (16, 24, 24), 32, 32, 192)
# Sensors on one rig differ little in scale, and keypoints from coarse levels are less exact.
SENSOR_SPEC = replace(SPEC, threshold=-4.5, pyramid_step=4, upright=True, any_sensor=True)


class CrossSensorRecipe(Recipe):
    weights = WEIGHTS

    def __init__(self) -> None:
        dense = Dense(DESIGN)
        super().__init__(steered_network(DESIGN, dense, SENSOR_SPEC), dense.symmetry())

    def losses(self, batch: Batch) -> tuple[Parts, Tensor]:
        rows = self.network.describe(batch.maps, batch.tracks.xy, batch.angle)
        parts, matched = batch.descriptor_losses(rows)
        parts["silence"] = batch.silence_loss(SENSOR_SPEC.threshold)
        return parts | batch.score_losses(matched), matched
