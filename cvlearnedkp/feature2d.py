"""The calling conventions of `cv2.Feature2D`, for any detector written in Python."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, overload

import cv2
import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .images import Grey, Image, as_grey, as_mask, is_absent
from .keypoints import KeyPoints, copy_keypoints
from .stand_in import StandIn

type Rows = NDArray[np.float32]

# SIFT's descriptors for no keypoints are None before OpenCV 5.1, and an empty array from then on.
_EMPTY_IS_ARRAY = (cv2.getVersionMajor(), cv2.getVersionMinor()) >= (5, 1)


class Feature2D(StandIn, ABC):
    _stands_in_for = cv2.Feature2D

    @abstractmethod
    def _detect(self, grey: Grey, mask: Grey | None) -> KeyPoints: ...

    @abstractmethod
    def _compute(self, grey: Grey, keypoints: KeyPoints) -> tuple[KeyPoints, Rows]: ...

    @abstractmethod
    def descriptorSize(self) -> int: ...

    def as_grey(self, image: object) -> Grey:
        """The 8-bit grey image in which features are found."""
        return as_grey(image)

    def _pixels(self, image: object) -> Grey:
        """What `_detect` and `_compute` are given."""
        return self.as_grey(image)

    def _detect_and_compute(self, grey: Grey, mask: Grey | None) -> tuple[KeyPoints, Rows]:
        return self._compute(grey, self._detect(grey, mask))

    @overload
    def detect(self, image: Image | None, mask: Image | None = None) -> KeyPoints: ...
    @overload
    def detect(
        self, images: Sequence[Image], masks: Sequence[Image | None] | None = None
    ) -> tuple[KeyPoints, ...]: ...
    def detect(  # type: ignore[misc]
        self, image: Any = None, mask: Any = None, *, images: Any = None, masks: Any = None
    ) -> Any:
        """The keypoints of an image, or of each image in a list."""
        image, mask = image if images is None else images, mask if masks is None else masks
        if isinstance(image, list | tuple):
            return tuple(map(self.detect, image, one_for_each(image, mask, "masks")))
        if is_absent(image):
            return ()
        pixels = self._pixels(image)
        return self._detect(pixels, as_mask(mask, pixels.shape[:2]))

    @overload
    def compute(
        self, image: Image | None, keypoints: Sequence[cv2.KeyPoint] | None, descriptors: Any = None
    ) -> tuple[KeyPoints, Any]: ...
    @overload
    def compute(
        self,
        images: Sequence[Image],
        keypoints: Sequence[Sequence[cv2.KeyPoint]],
        descriptors: Any = None,
    ) -> tuple[tuple[KeyPoints, ...], tuple[Any, ...]]: ...
    def compute(  # type: ignore[misc]
        self,
        image: Any = None,
        keypoints: Any = None,
        descriptors: Any = None,
        *,
        images: Any = None,
    ) -> Any:
        """Describe any detector's keypoints, in order, in an image or in each of a list."""
        image = image if images is None else images
        if isinstance(image, list | tuple):
            results = list(map(self.compute, image, one_for_each(image, keypoints, "keypoints")))
            return tuple(result[0] for result in results), tuple(result[1] for result in results)
        copies = copy_keypoints(keypoints)
        if is_absent(image):
            return copies, None
        copies, rows = self._compute(self._pixels(image), copies)
        return copies, _deliver(rows, descriptors, image)

    def detectAndCompute(
        self,
        image: Image,
        mask: Image | None = None,
        descriptors: Any = None,
        useProvidedKeypoints: bool = False,
    ) -> tuple[KeyPoints, Any]:
        """Keypoints where `mask` is not zero, and a float32 row for each."""
        pixels = self._pixels(image)
        if useProvidedKeypoints:  # As in OpenCV, Python has no way to provide any.
            keypoints, rows = self._compute(pixels, ())
        else:
            keypoints, rows = self._detect_and_compute(pixels, as_mask(mask, pixels.shape[:2]))
        return keypoints, _deliver(rows, descriptors, image, mask)

    def descriptorType(self) -> int:
        return cv2.CV_32F

    def defaultNorm(self) -> int:
        return cv2.NORM_L2

    def empty(self) -> bool:
        return False

    def clear(self) -> None:
        """Do nothing: a detector keeps no state between calls."""


def one_for_each(images: Sequence[object], values: object, name: str) -> Sequence[Any]:
    """The masks or keypoints that go with a list of images."""
    if values is None or (isinstance(values, list | tuple) and not values):
        return [None] * len(images)
    if not isinstance(values, list | tuple) or len(values) != len(images):
        raise InputError(f"{name} must be a list with an entry for each of {len(images)} images")
    return values


def _deliver(rows: Rows, buffer: object, *inputs: object) -> Rows | cv2.UMat | None:
    """Descriptors in the form that OpenCV would return for these arguments."""
    if any(isinstance(argument, cv2.UMat) for argument in (buffer, *inputs)):
        return cv2.UMat(rows) if len(rows) else cv2.UMat()  # type: ignore[call-overload,no-any-return]
    if not len(rows):
        return rows if _EMPTY_IS_ARRAY else None
    fits = isinstance(buffer, np.ndarray) and (buffer.shape, buffer.dtype) == (
        rows.shape,
        rows.dtype,
    )
    if fits and isinstance(buffer, np.ndarray) and buffer.flags.writeable:
        buffer[...] = rows
        return buffer
    return rows
