"""The stitcher that stands in for `cv2.Stitcher`."""

import warnings
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ..arguments import choice, real_number, whole_number
from ..detector import Detector, default_detector
from ..errors import InputError
from ..feature2d import one_for_each
from ..images import Image, as_bgr, as_mask
from ..limits import MAX_FRAMES, check_count
from ..progress import Progress, silent
from ..stand_in import StandIn
from .cameras import Camera
from .compositing import Compositor
from .crop import largest_rectangle
from .links import Array
from .registration import Registrar, Registration
from .structs import camera_params
from .warping import PROJECTIONS, CanvasError, resize_matrix


class FramesLeftOut(UserWarning):
    """A panorama was made without some of its frames."""


class Stitcher(StandIn):
    """Panoramas behind `cv2.Stitcher`'s interface. See `create_stitcher`."""

    _stands_in_for = cv2.Stitcher

    def __init__(
        self,
        mode: int,
        projection: str | None,
        crop: bool,
        detector: Detector,
        progress: Progress | None,
    ) -> None:
        self._flat = whole_number(mode, "mode", 0, 1) == cv2.Stitcher_SCANS
        allowed = ("plane",) if self._flat else PROJECTIONS
        self._projection = choice(projection or allowed[0], "projection", allowed)
        self._crop = bool(crop)
        self._detector = detector
        self._progress = progress or silent
        self._registration_megapixels = 0.6
        # Half of OpenCV's: cutting seams takes most of the time, and blending hides the difference.
        self._seam_megapixels = 0.05
        self._compositing_megapixels = -1.0
        self._least_confidence = 1.0
        self._wave_correction = not self._flat
        self._interpolation: int = cv2.INTER_LINEAR
        self._frames: list[Array] = []
        self._work_scale = 1.0
        self._registration = Registration([], {}, {}, linked=False)
        self._filled: Array | None = None
        self.failure: str | None = None
        """Why the last call did not return `cv2.Stitcher_OK`."""

    @property
    def left_out(self) -> dict[int, str]:
        """The index of each frame that is not in the panorama, with the reason."""
        return dict(self._registration.left_out)

    def stitch(
        self, images: Sequence[Image], masks: Any = None, pano: object = None
    ) -> tuple[int, Any]:
        """A status, and the panorama or None. `masks` say where features may be found."""
        # OpenCV's other form has an output buffer in this place.
        buffer = isinstance(masks, np.ndarray) and masks.ndim == 3 and len(masks) != len(images)
        status = self._estimate(images, None if buffer else masks)
        return self.composePanorama() if status == cv2.Stitcher_OK else (status, None)

    def estimateTransform(self, images: Sequence[Image], masks: Any = None) -> int:
        """Find the cameras, for `composePanorama`."""
        return self._estimate(images, masks)

    def _estimate(self, images: object, masks: object) -> int:
        frames = _frames(images)
        given = one_for_each(
            frames, list(masks) if isinstance(masks, np.ndarray) else masks, "masks"
        )
        allowed = [
            as_mask(mask, frame.shape[:2]) for mask, frame in zip(given, frames, strict=True)
        ]
        scale = _scale(frames, self._registration_megapixels)
        registrar = Registrar(
            self._detector,
            self._flat,
            scale,
            self._least_confidence,
            self._wave_correction,
            self._progress,
        )
        self._registration = found = registrar.register(frames, allowed)
        self._frames, self._work_scale, self._filled, self.failure = frames, scale, None, None
        if not found.linked:
            self.failure = (
                "no two frames overlap" if len(frames) > 1 else "it takes at least two frames"
            )
            return cv2.Stitcher_ERR_NEED_MORE_IMGS
        if not found.cameras:
            self.failure = "the frames overlap, but no cameras line them up"
            return cv2.Stitcher_ERR_CAMERA_PARAMS_ADJUST_FAIL
        if found.left_out:
            named = "; ".join(f"frame {index}: {why}" for index, why in found.left_out.items())
            warnings.warn(f"left out of the panorama: {named}", FramesLeftOut, stacklevel=3)
        return cv2.Stitcher_OK

    def composePanorama(self, images: Any = None, pano: object = None) -> tuple[int, Any]:
        """Draw the estimated frames, or new `images` from the same cameras, such as video."""
        found = self._registration
        if not found.cameras:
            self.failure = self.failure or "estimateTransform has not been called"
            return cv2.Stitcher_ERR_NEED_MORE_IMGS, None
        buffer = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] == 3
        frames = self._used(self._frames if images is None or buffer else _frames(images))
        cameras = [
            Camera(resize_matrix(found.sizes[index], frame.shape[1::-1]) @ K, R)
            for frame, (index, (K, R)) in zip(frames, found.cameras.items(), strict=True)
        ]
        compositor = Compositor(
            self._projection,
            _scale(frames, self._compositing_megapixels),
            _scale(frames, self._seam_megapixels),
            self._interpolation,
            self._progress,
        )
        try:
            panorama, filled = compositor.compose(frames, cameras)
        except CanvasError as error:
            self.failure, self._filled = str(error), None
            return cv2.Stitcher_ERR_CAMERA_PARAMS_ADJUST_FAIL, None
        kept = largest_rectangle(filled) if self._crop else ...
        panorama, self._filled = (
            np.ascontiguousarray(np.rot90(picture[kept], -found.sideways))
            for picture in (panorama, filled)
        )
        self.failure = None
        return cv2.Stitcher_OK, panorama

    def _used(self, frames: list[Array]) -> list[Array]:
        """Of all the frames, or of one for each camera, those that have a camera."""
        used = self.component()
        if len(frames) == len(self._frames):
            frames = [frames[index] for index in used]
        elif len(frames) != len(used):
            raise InputError(f"the cameras are for {len(self._frames)} images, not {len(frames)}")
        for index, frame in zip(used, frames, strict=True):
            (height, width), (then_height, then_width) = (
                frame.shape[:2],
                self._frames[index].shape[:2],
            )
            if abs(width * then_height / (height * then_width) - 1) > 0.02:
                raise InputError(
                    f"image {index} is {width}x{height}, but its camera was estimated on another "
                    f"shape, {then_width}x{then_height}"
                )
        return frames

    def component(self) -> tuple[int, ...]:
        """The indices of the frames in the panorama."""
        return tuple(self._registration.cameras)

    def cameras(self) -> tuple[cv2.detail.CameraParams, ...]:
        """A camera for each frame of `component`, in pixels of the frames times `workScale`."""
        return tuple(
            camera_params(1, (0, 0), K) if self._flat else camera_params(K[0, 0], K[:2, 2], R)  # type: ignore[arg-type]
            for K, R in self._registration.cameras.values()
        )

    def resultMask(self) -> Array | None:
        """255 where the last panorama is filled, and 0 elsewhere."""
        return self._filled

    def workScale(self) -> float:
        return self._work_scale

    def registrationResol(self) -> float:
        return self._registration_megapixels

    def setRegistrationResol(self, resol_mpx: float) -> None:
        self._registration_megapixels = _megapixels(resol_mpx)

    def seamEstimationResol(self) -> float:
        return self._seam_megapixels

    def setSeamEstimationResol(self, resol_mpx: float) -> None:
        self._seam_megapixels = _megapixels(resol_mpx)

    def compositingResol(self) -> float:
        return self._compositing_megapixels

    def setCompositingResol(self, resol_mpx: float) -> None:
        self._compositing_megapixels = _megapixels(resol_mpx)

    def panoConfidenceThresh(self) -> float:
        return self._least_confidence

    def setPanoConfidenceThresh(self, conf_thresh: float) -> None:
        self._least_confidence = real_number(conf_thresh, "conf_thresh", 0)

    def waveCorrection(self) -> bool:
        return self._wave_correction

    def setWaveCorrection(self, flag: bool) -> None:
        self._wave_correction = bool(flag)

    def interpolationFlags(self) -> int:
        return self._interpolation

    def setInterpolationFlags(self, interp_flags: int) -> None:
        self._interpolation = whole_number(interp_flags, "interp_flags", 0, cv2.INTER_LANCZOS4)


def _frames(images: object) -> list[Array]:
    if not isinstance(images, list | tuple) and getattr(images, "ndim", 0) != 4:
        raise InputError(f"images must be a list of images, not {type(images).__name__}")
    listed = list(images)  # type: ignore[call-overload]
    check_count(len(listed), MAX_FRAMES, "frames")
    frames: list[Array] = []
    for index, image in enumerate(listed):
        try:
            frames.append(as_bgr(image))
        except InputError as error:
            raise InputError(f"frame {index}: {error}") from error
    return frames


def _megapixels(value: object) -> float:
    megapixels = real_number(value, "resol_mpx")
    if 0 <= megapixels < 0.001:
        raise InputError(f"resol_mpx must be at least 0.001, or -1 for full size, not {value}")
    return megapixels


def _scale(frames: Sequence[Array], megapixels: float) -> float:
    """The one factor that brings a typical frame down to this size."""
    if megapixels < 0 or not frames:
        return 1.0
    typical = sorted(frame.shape[0] * frame.shape[1] for frame in frames)[len(frames) // 2]
    return min(1.0, float(np.sqrt(megapixels * 1e6 / typical)))


def create_stitcher(
    mode: int = cv2.Stitcher_PANORAMA,
    *,
    projection: str | None = None,
    crop: bool = False,
    detector: Detector | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Stitcher:
    """A stitcher to use in place of `cv2.Stitcher_create(mode)`.

    Args:
        mode: `cv2.Stitcher_PANORAMA` for a turning camera, `cv2.Stitcher_SCANS` for a flat scene.
        projection: For panoramas: "spherical" (the default), "cylindrical", "plane", "mercator",
            "fisheye" or "stereographic".
        crop: Return the largest rectangle that is wholly filled.
        detector: From `create_detector`, for another budget or model.
        device: Where features are found and matched: "cpu" (the default) or "cuda".
        progress: Called with a stage's name, the steps done in it and its number of steps.
    """
    return Stitcher(mode, projection, crop, default_detector(detector, device), progress)
