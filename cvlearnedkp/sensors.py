"""Images from any sensor, such as depth in millimetres or heat in kelvin, as 8-bit grey."""

from typing import cast

import cv2
import numpy as np

from .errors import InputError
from .images import Grey, as_array, check_image_shape

CLIPPED_PERCENT = 0.1  # At each end, so that a few wild pixels do not set the range.
MOST_SAMPLES = 1 << 20


def sensor_grey(image: object) -> Grey:
    """The image's own range stretched to 1..255, with each hole filled from its nearest pixel.

    Holes are what sensors write where they measured nothing: 0, NaN, infinity, and 65535 in uint16.
    The result has none, so converting it again changes nothing.
    """
    pixels = as_array(image, "image")
    channels = check_image_shape(pixels.shape)
    if pixels.dtype.kind not in "uif":
        raise InputError(f"image must hold integers or floats, not {pixels.dtype}")
    values = np.ascontiguousarray(pixels, np.float32)
    values = cv2.cvtColor(values, cv2.COLOR_BGR2GRAY) if channels > 1 else values  # type: ignore[assignment]
    values = values.reshape(pixels.shape[:2])
    holes = ~np.isfinite(values) | (values == 0)
    if pixels.dtype.type is np.uint16:
        holes |= values > 65534.5
    measured = values[~holes]
    if not len(measured):
        return np.zeros(values.shape, np.uint8)
    if len(measured) < values.size:
        # Labels count the measured pixels in reading order, from 1.
        _, nearest = cv2.distanceTransformWithLabels(
            holes.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        values = measured[np.asarray(nearest, np.int32) - 1]
    samples = measured[:: 1 + len(measured) // MOST_SAMPLES].astype(float)
    low, high = np.percentile(samples, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT], method="nearest")
    if low == high:
        low, high = np.float64(measured.min()), np.float64(measured.max())
    gain = 254 / (high - low or 1)
    return cast(Grey, cv2.convertScaleAbs(values.clip(low, high) - low, alpha=gain, beta=1))
