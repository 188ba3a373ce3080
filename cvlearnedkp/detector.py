"""The learned detector that stands in for `cv2.SIFT`."""

import functools
import math
import os
import warnings
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from .archive import lasting_name
from .arguments import real_number, whole_number
from .engine import engine_for
from .errors import InputError
from .feature2d import Feature2D, Rows, one_for_each
from .features import Features
from .images import Grey, Image
from .keypoints import KeyPoints, keypoint_geometry, to_keypoints, to_sift_scale
from .model_file import SUFFIX, load_model
from .peaks import Request
from .pipeline import Pipeline
from .sensors import sensor_grey
from .settings import read_settings, write_settings

SIFT_CONTRAST_THRESHOLD = 0.04
# SIFT's settings that have no counterpart here, with their defaults.
_SIFT_ONLY = {"nOctaveLayers": 3, "edgeThreshold": 10.0, "sigma": 1.6}

# Detectors of one model share a pipeline, so that making one for each image costs little.
_shared_pipeline = functools.lru_cache(maxsize=4)(Pipeline)


class Detector(Feature2D):
    """Learned keypoints and descriptors behind SIFT's interface. See `create_detector`."""

    def __init__(
        self, nfeatures: int | None, model: str | os.PathLike[str], upright: bool, device: str
    ) -> None:
        self.setNFeatures(nfeatures)
        self.device = str(device)
        self._model = load_model(model)
        self.upright = bool(whole_number(upright, "upright", 0, 1)) or self._model.spec.upright
        self._model_name = lasting_name(model, SUFFIX)
        self._pipeline = _shared_pipeline(self._model, engine_for(self.device))
        self._contrast_threshold = SIFT_CONTRAST_THRESHOLD
        self._sift_only = dict(_SIFT_ONLY)

    @property
    def model_identity(self) -> str:
        """Descriptors can be compared only if their detectors agree on this."""
        return self._model.identity

    @property
    def any_sensor(self) -> bool:
        """Whether the model takes images of any range, with holes, as the cross-sensor ones do."""
        return self._model.spec.any_sensor

    @overload
    def extract(
        self, image: Image, mask: Image | None = None, *, on_device: bool = False
    ) -> Features: ...
    @overload
    def extract(
        self,
        image: Sequence[Image],
        mask: Sequence[Image | None] | None = None,
        *,
        on_device: bool = False,
    ) -> list[Features]: ...
    def extract(
        self, image: Any, mask: Any = None, *, on_device: bool = False
    ) -> Features | list[Features]:
        """Features as arrays, with unit-length descriptors.

        A list of images, or an (N, height, width, channels) array, gives a list. With
        `device="cuda"`, images may be uint8 tensors, and `on_device` leaves the results as tensors.
        """
        if not isinstance(image, list | tuple) and getattr(image, "ndim", 0) != 4:
            return self._extract([image], [mask], on_device)[0]
        masks = one_for_each(image, list(mask) if getattr(mask, "ndim", 0) > 2 else mask, "masks")
        return self._extract(image, masks, on_device)

    def _extract(self, images: Any, masks: Sequence[object], on_device: bool) -> list[Features]:
        images = list(map(sensor_grey, images)) if self.any_sensor else images
        return self._pipeline.extract(images, masks, self._request(), not on_device)

    def as_grey(self, image: object) -> Grey:
        return sensor_grey(image) if self.any_sensor else super().as_grey(image)

    def _request(self, describe: bool = True) -> Request:
        # The model's own threshold is the floor: below it, blank regions would give keypoints.
        stricter = math.log(max(1, self._contrast_threshold / SIFT_CONTRAST_THRESHOLD))
        return Request(
            self._nfeatures, self._model.spec.threshold + stricter, self.upright, describe
        )

    def _detect(self, grey: Grey, mask: Grey | None) -> KeyPoints:
        (features,) = self._pipeline.extract_prepared([grey], [mask], self._request(False))
        return to_keypoints(features)

    def _detect_and_compute(self, grey: Grey, mask: Grey | None) -> tuple[KeyPoints, Rows]:
        (features,) = self._pipeline.extract_prepared([grey], [mask], self._request())
        return to_keypoints(features), to_sift_scale(features.descriptors, in_place=True)

    def _compute(self, grey: Grey, keypoints: KeyPoints) -> tuple[KeyPoints, Rows]:
        xy, size, angle = keypoint_geometry(keypoints)
        angle = np.zeros_like(angle) if self.upright else np.where(angle == -1, np.nan, angle)
        beyond = np.maximum(-xy, xy - grey.shape[::-1]).max(axis=1)
        usable = (beyond < size) & (size > 0) & np.isfinite(size)
        described = self._pipeline.describe(grey, xy[usable], size[usable], angle[usable])
        if usable.all():
            return keypoints, to_sift_scale(described, in_place=True)
        # As with SIFT, a keypoint that cannot be described keeps its place, with a row of zeros.
        rows = np.zeros((len(xy), self.descriptorSize()), np.float32)
        rows[usable] = to_sift_scale(described)
        return keypoints, rows

    def descriptorSize(self) -> int:
        return self._pipeline.width

    def getDefaultName(self) -> str:
        return "Feature2D.cvlearnedkp"

    def getNFeatures(self) -> int:
        return self._nfeatures

    def setNFeatures(self, maxFeatures: int | None) -> None:
        """Keep at most this many keypoints. Zero, a negative number and None mean no limit."""
        self._nfeatures = (
            0 if maxFeatures is None else max(0, whole_number(maxFeatures, "nfeatures"))
        )

    def getContrastThreshold(self) -> float:
        return self._contrast_threshold

    def setContrastThreshold(self, contrastThreshold: float) -> None:
        """Above SIFT's default of 0.04, raise in proportion the odds that a keypoint needs."""
        self._contrast_threshold = real_number(contrastThreshold, "contrastThreshold", 0)

    def getNOctaveLayers(self) -> int:
        return int(self._sift_only["nOctaveLayers"])

    def setNOctaveLayers(self, nOctaveLayers: int) -> None:
        self._set_sift_only("nOctaveLayers", nOctaveLayers)

    def getEdgeThreshold(self) -> float:
        return self._sift_only["edgeThreshold"]

    def setEdgeThreshold(self, edgeThreshold: float) -> None:
        self._set_sift_only("edgeThreshold", edgeThreshold)

    def getSigma(self) -> float:
        return self._sift_only["sigma"]

    def setSigma(self, sigma: float) -> None:
        self._set_sift_only("sigma", sigma)

    def _set_sift_only(self, name: str, value: object) -> None:
        number = real_number(value, name)
        if not math.isclose(number, _SIFT_ONLY[name], rel_tol=1e-6):
            warnings.warn(f"{name} tunes SIFT and has no effect on cvlearnedkp", stacklevel=3)
        self._sift_only = {**self._sift_only, name: number}

    def _settings(self) -> dict[str, Any]:
        return {
            "name": self.getDefaultName(),
            "nfeatures": self._nfeatures,
            "model": self._model_name,
            "upright": int(self.upright),
            "contrastThreshold": self._contrast_threshold,
            "descriptorType": self.descriptorType(),
            **self._sift_only,
        }

    def write(self, fileName: Any = None, name: str | None = None, *, fs: Any = None) -> None:
        """Save the settings to a file, or under `name` in an open `cv2.FileStorage`."""
        write_settings(fileName if fs is None else fs, name, self._settings())

    def read(self, fileName: Any) -> None:
        """Take the settings that `write`, or SIFT's, saved: from a file or a `cv2.FileNode`."""
        stored = read_settings(fileName, self._settings())
        if stored["descriptorType"] != self.descriptorType():
            raise InputError("descriptorType must be 5, which is CV_32F; cast the rows for uint8")
        # Built apart, so that a bad file leaves this detector as it was.
        other = Detector(stored["nfeatures"], stored["model"], stored["upright"], self.device)
        other.setContrastThreshold(stored["contrastThreshold"])
        for name in _SIFT_ONLY:
            other._set_sift_only(name, stored[name])
        vars(self).update(vars(other))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_pipeline"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._pipeline = _shared_pipeline(self._model, engine_for(self.device))


def create_detector(
    nfeatures: int | None = 2048,
    *,
    model: str | os.PathLike[str] = "fast",
    upright: bool = False,
    device: str = "cpu",
) -> Detector:
    """A detector to use in place of `cv2.SIFT_create()`.

    Args:
        nfeatures: The most keypoints in an image; 0 means no limit.
        model: "fast", "accurate", "rgb-thermal", "rgb-depth", "siamese", "rank", or the path of
            one that you trained.
        upright: Skip orientation, for cameras that do not roll. Every angle is then 0.
        device: "cpu", or "cuda" for an NVIDIA GPU.
    """
    return Detector(nfeatures, model, upright, device)


def default_detector(detector: object, device: str | None = None) -> Detector:
    """A caller's `detector` argument, checked, or the default one for None."""
    if detector is None:
        return create_detector(device=device or "cpu")
    if not isinstance(detector, Detector):
        raise InputError(f"detector must come from create_detector, not {type(detector).__name__}")
    if device is not None and str(device) != detector.device:
        raise InputError(f"device is '{device}', but the detector is on '{detector.device}'")
    return detector
