"""Pictures of matches and of named parts."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

HEIGHT = 800  # At most.
WIDEST = 1600  # Of either image.
GAP = 8
LINES = 60  # More would hide the images.
_SHIFT = 4  # Fractional bits in OpenCV's drawing coordinates.


def _side_by_side(
    images: Sequence[Array], points: Sequence[Array], height: int
) -> tuple[Array, list[list[list[int]]]]:
    """BGR images in a row, and each one's points in the picture's drawing coordinates."""
    zooms = [min(height / len(image), WIDEST / image.shape[1]) for image in images]
    sizes = np.ceil([np.multiply(i.shape[1::-1], z) - 1e-6 for i, z in zip(images, zooms)])  # noqa: B905
    picture = np.full((int(sizes[:, 1].max()), int((sizes[:, 0] + GAP).sum()) - GAP, 3), 255, "u1")
    placed, left = [], 0
    for image, xy, zoom, (columns, rows) in zip(
        images, points, zooms, sizes.astype(int), strict=True
    ):
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        resized = cv2.resize(image, (columns, rows), interpolation=method)
        picture[:rows, left : left + columns] = resized
        placed.append((((xy + 0.5) * zoom - 0.5 + (left, 0)) * 2**_SHIFT).astype(int).tolist())
        left += columns + GAP
    return picture, placed


def _colours(turns: Array) -> list[list[int]]:
    hues = (turns % 1 * 255).astype(np.uint8)
    return cv2.applyColorMap(hues[:, None], cv2.COLORMAP_HSV)[:, 0].tolist()


def draw_matches(a: Array, b: Array, xy_a: Array, xy_b: Array) -> Array:
    """Two BGR images side by side. Each match is a pair of dots of one colour; some are joined."""
    picture, (starts, ends) = _side_by_side((a, b), (xy_a, xy_b), min(HEIGHT, max(len(a), len(b))))
    if not len(xy_a):
        return picture
    # Hue follows the bearing from the middle of the matches, so a wrong one stands out.
    across, down = (xy_a - xy_a.mean(0)).T
    colours = _colours(np.arctan2(down, across) / (2 * np.pi))
    for index in np.linspace(0, len(starts) - 1, min(LINES, len(starts))).astype(int):
        cv2.line(picture, starts[index], ends[index], colours[index], 1, cv2.LINE_AA, _SHIFT)
    for point, colour in zip(starts + ends, colours * 2, strict=True):
        cv2.circle(picture, point, 5 << _SHIFT - 1, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)
    return picture


def draw_parts(
    images: Sequence[Array],
    keypoints: Sequence[Sequence[cv2.KeyPoint]],
    names: Sequence[str],
    pairs: Sequence[tuple[int, int]],
) -> Array:
    """Each image's parts with their names, and lines for the pairs between the first two."""
    points = [np.reshape([keypoint.pt for keypoint in each], (-1, 2)) for each in keypoints]
    picture, placed = _side_by_side(images, points, HEIGHT)
    colours = _colours(np.arange(len(names)) * 0.382)  # The golden angle keeps neighbours apart.
    for a, b in pairs:
        colour = colours[keypoints[0][a].class_id]
        cv2.line(picture, placed[0][a], placed[1][b], colour, 2, cv2.LINE_AA, _SHIFT)
    labels = [keypoint.class_id for each in keypoints for keypoint in each]
    dots = list(zip([point for each in placed for point in each], labels, strict=True))
    taken: list[tuple[int, int, int]] = []
    for (x, y), label in dots:
        (width, _), _ = cv2.getTextSize(names[label], cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
        left = int(np.clip((x >> _SHIFT) + 10, 0, picture.shape[1] - width - 4))
        top = max((y >> _SHIFT) - 9, 0)
        while any(abs(top - t) < 19 and a < left + width + 4 and left < b for a, b, t in taken):
            top += 19
        taken.append((left, left + width + 4, top))
        cv2.rectangle(picture, (left, top, width + 4, 18), (0, 0, 0), cv2.FILLED)
        tint = [(value + 255) // 2 for value in colours[label]]
        origin = left + 2, top + 13
        cv2.putText(
            picture, names[label], origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, tint, 1, cv2.LINE_AA
        )
    for point, label in dots:
        for radius, colour in ((8, [0, 0, 0]), (6, colours[label])):
            cv2.circle(picture, point, radius << _SHIFT, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)
    return picture
