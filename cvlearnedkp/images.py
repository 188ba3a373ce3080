"""Checks on the images and masks that callers pass, and their conversion to 8 bits."""

import os
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .limits import check_image_size

type Image = NDArray[Any] | cv2.UMat
type Grey = NDArray[np.uint8]


def as_array(value: object, name: str) -> NDArray[Any]:
    if isinstance(value, cv2.UMat):
        value = value.get()
        return np.empty((0, 0), np.uint8) if value is None else value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if value is None:
        raise InputError(f"{name} is None; cv2.imread returns None when it cannot read a file")
    if isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is a path; pass the array that cv2.imread returns for it")
    raise InputError(f"{name} must be a NumPy array or a cv2.UMat, not {type(value).__name__}")


def is_absent(image: object) -> bool:
    return image is None or (isinstance(image, np.ndarray) and image.size == 0)


def as_grey(image: object) -> Grey:
    """A grey, BGR or BGRA image of any depth, as contiguous 8-bit grey."""
    pixels = _checked_8_bits(image)
    if pixels.ndim == 3:
        return cast(Grey, cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))
    return np.ascontiguousarray(pixels)


def as_bgr(image: object) -> NDArray[np.uint8]:
    pixels = _checked_8_bits(image)
    if pixels.ndim == 2:
        return cast(Grey, cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))
    return np.ascontiguousarray(pixels[..., :3])


def check_image_shape(shape: tuple[int, ...]) -> int:
    """Returns the number of channels."""
    if 0 in shape:
        raise InputError(f"image is empty: its shape is {shape}")
    if len(shape) not in (2, 3):
        raise InputError(f"image must be height x width [x channels], but its shape is {shape}")
    channels = shape[2] if len(shape) == 3 else 1
    if channels not in (1, 3, 4):
        hint = "; it looks channels-first, so use transpose(1, 2, 0)" * (shape[0] in (1, 3, 4))
        raise InputError(f"image must have 1, 3 or 4 channels, but its shape is {shape}{hint}")
    check_image_size(shape[1], shape[0])
    return channels


def _checked_8_bits(image: object) -> NDArray[np.uint8]:
    pixels = as_array(image, "image")
    channels = check_image_shape(pixels.shape)
    if pixels.dtype != np.uint8:
        # Alpha is often at full range when the colours are not.
        pixels = _to_8_bits(pixels[..., :3] if channels == 4 else pixels)
    return pixels if channels > 1 else pixels.reshape(pixels.shape[:2])


def _to_8_bits(pixels: NDArray[Any]) -> Grey:
    if pixels.dtype.kind != "f" and pixels.dtype.type is not np.uint16:
        raise InputError(f"image must be uint8, uint16 or float, not {pixels.dtype}")
    low, high = float(pixels.min()), float(pixels.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError("image holds NaN or infinite values")
    if pixels.dtype.kind == "f":
        # Resampling overshoots a little, so each range has some slack.
        white = 1 if high <= 2 else 255
        if low < -0.25 * white or high > 2 * white:
            raise InputError(
                f"a float image must lie in 0..1 or 0..255, but this one spans {low:g} to {high:g}"
            )
    else:
        white = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    scaled = np.multiply(pixels, 255 / white, dtype=np.float32)
    return cast(Grey, np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8))


def as_mask(mask: object, shape: tuple[int, ...]) -> Grey | None:
    """A mask of this shape, or None where the caller gave none."""
    if mask is None or (allowed := as_array(mask, "mask")).size == 0:
        return None
    if allowed.dtype not in (np.uint8, np.bool_):
        raise InputError(f"mask must be uint8 or bool, not {allowed.dtype}")
    if allowed.shape not in (shape, (*shape, 1)):
        raise InputError(f"mask must have the shape {shape}, but has {allowed.shape}")
    return np.ascontiguousarray(allowed.reshape(shape)).view(np.uint8)
