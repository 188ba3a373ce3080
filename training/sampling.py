"""How large a recipe's views are, and how their keypoints are drawn and judged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    side: int = 256  # Of a view, in pixels.
    most_tilt: float = 2.5  # The second view's stretch along one axis over that along the other.
    tilt_skew: float = 1.7  # The higher, the rarer are strong tilts. At 1 their logarithm is even.
    best_peaks: int = 208  # Followed from the second view of each pair.
    other_peaks: int = 32  # Drawn from the rest, so that low scores stay calibrated.
    rival_peaks: int = 420  # In the first view: a keypoint is found again if it lands on one.
    labels: int = 160  # The teacher's keypoints in each view.
    same_place: float = 4  # Pixels within which two keypoints are no negatives for each other.
    same_angle: float = 0.45  # Radians of error in the orientation that descriptors learn to bear.
    sharpness: float = 14  # The inverse temperature of the descriptors' softmax.
    spread: float = 0  # Logits that a score loses for each factor of e in the crowd around it.
    border: float = 0  # Logits that a score loses at each edge of the view.
    night: float = 0  # The share of views that are lit by lamps.
    enlarged: float = 0  # The share taken small and enlarged, as a pyramid's first level may be.
