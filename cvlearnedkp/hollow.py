"""Telling apart the cv2 objects that crash the interpreter on first use.

Calling such a class directly, as in `cv2.SIFT()`, gives an object whose C++ part is still all
zeros. No method or attribute reveals that safely, so these checks read its memory.
"""

import ctypes

import cv2

from .errors import InputError

# In cv::detail::ImageFeatures, after an int, a Size and a vector. Never zero once constructed.
_DESCRIPTOR_FLAGS_OFFSET = 40


def _is_zero(instance: object, offset: int, size: int) -> bool:
    return not any(ctypes.string_at(id(instance) + object.__basicsize__ + offset, size))


def check_detector(detector: object, name: str) -> None:
    if not isinstance(detector, cv2.Feature2D):
        raise InputError(f"{name} must be a cv2.Feature2D, not {type(detector).__name__}")
    if issubclass(type(detector), cv2.Feature2D) and _is_zero(detector, 0, 8):
        raise InputError(
            f"{name} was built directly; use a create function such as cv2.SIFT_create"
        )


def lacks_descriptors(features: cv2.detail.ImageFeatures) -> bool:
    """Whether `features` is OpenCV 4's bare ImageFeatures()."""
    return cv2.getVersionMajor() < 5 and _is_zero(features, _DESCRIPTOR_FLAGS_OFFSET, 4)
