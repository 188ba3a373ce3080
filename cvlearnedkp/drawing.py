"""A picture of the matches between two images."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HEIGHT = 800  # At most.
WIDEST = 1600  # Of either image.
GAP = 8
LINES = 60  # More would hide the images.
_SHIFT = 4  # Fractional bits in OpenCV's drawing coordinates.


def draw_matches(a: Array, b: Array, xy_a: Array, xy_b: Array) -> Array:
    """Two BGR images side by side. Each match is a pair of dots of one colour; some are joined."""
    height = min(HEIGHT, max(len(a), len(b)))
    zooms = [min(height / len(image), WIDEST / image.shape[1]) for image in (a, b)]
    left, right = (
        cv2.resize(
            image,
            np.ceil(np.multiply(image.shape[1::-1], zoom) - 1e-6).astype(int).tolist(),
            interpolation=cv2.INTER_AREA,
        )
        for image, zoom in zip((a, b), zooms, strict=True)
    )
    offset = left.shape[1] + GAP
    picture = np.full((max(len(left), len(right)), offset + right.shape[1], 3), 255, np.uint8)
    picture[: len(left), : left.shape[1]], picture[: len(right), offset:] = left, right
    if not len(xy_a):
        return picture

    starts = (((xy_a + 0.5) * zooms[0] - 0.5) * 2**_SHIFT).astype(int).tolist()
    ends = (((xy_b + 0.5) * zooms[1] - 0.5 + (offset, 0)) * 2**_SHIFT).astype(int).tolist()
    # Hue follows the bearing from the middle of the matches, so a wrong one stands out.
    across, down = (xy_a - xy_a.mean(0)).T
    hues = (np.arctan2(down, across) / (2 * np.pi) % 1 * 255).astype(np.uint8)
    colours = cv2.applyColorMap(hues[:, None], cv2.COLORMAP_HSV)[:, 0].tolist()
    for index in np.linspace(0, len(starts) - 1, min(LINES, len(starts))).astype(int):
        cv2.line(picture, starts[index], ends[index], colours[index], 1, cv2.LINE_AA, _SHIFT)
    for point, colour in zip(starts + ends, colours * 2, strict=True):
        cv2.circle(picture, point, 5 << _SHIFT - 1, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)
    return picture
