"""Keypoints and descriptors as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Features:
    """One row for each keypoint, the best first."""

    xy: NDArray[np.float32]
    """(N, 2), in pixels, with pixel centres at whole numbers."""
    size: NDArray[np.float32]
    """Diameter in pixels."""
    angle: NDArray[np.float32]
    """Degrees in [0, 360), from +x toward +y: clockwise on screen."""
    score: NDArray[np.float32]
    """From 0 to 1: higher for a keypoint that is likelier to be matched, and less crowded."""
    descriptors: NDArray[np.float32]
    """(N, 128), each of unit length."""

    def __len__(self) -> int:
        return len(self.xy)
