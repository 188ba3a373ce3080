"""Stand-ins for the feature and matching steps of `cv2.detail` and of the `stitching` package."""

import itertools
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from .arguments import whole_number
from .detector import Detector, default_detector
from .errors import InputError
from .feature2d import one_for_each
from .hollow import check_detector, lacks_descriptors
from .images import Image, as_grey, as_mask
from .keypoints import keypoint_geometry
from .neighbours import as_rows
from .panorama.links import Motion, link_frames
from .panorama.structs import image_features, match_table
from .verified import Described

ImageFeatures = cv2.detail.ImageFeatures
MatchesInfo = cv2.detail.MatchesInfo


def computeImageFeatures2(
    featuresFinder: Any, image: Image, mask: Image | None = None
) -> ImageFeatures:
    """As `cv2.detail.computeImageFeatures2`, for our detectors as well as OpenCV's."""
    check_detector(featuresFinder, "featuresFinder")
    grey = (featuresFinder.as_grey if isinstance(featuresFinder, Detector) else as_grey)(image)
    keypoints, descriptors = featuresFinder.detectAndCompute(grey, as_mask(mask, grey.shape))
    return image_features(0, (grey.shape[1], grey.shape[0]), keypoints, descriptors)


def computeImageFeatures(
    featuresFinder: Any, images: Sequence[Image], masks: Sequence[Image | None] | None = None
) -> tuple[ImageFeatures, ...]:
    features = []
    for image, mask in zip(images, one_for_each(images, masks, "masks"), strict=True):
        features.append(computeImageFeatures2(featuresFinder, image, mask))
        features[-1].img_idx = len(features) - 1
    return tuple(features)


class BestOf2NearestMatcher:
    """As OpenCV's, but it verifies matches and keeps the pairs that match very well.

    OpenCV's arguments tune its ratio test, which this does not use, so they have no effect.
    """

    _motion: Motion = "homography"
    _range_width = 2**31 - 1

    def __init__(self, *opencv_arguments: object, **opencv_keywords: object) -> None:
        pass

    @classmethod
    def create(cls, *arguments: Any, **keywords: Any) -> "BestOf2NearestMatcher":
        return cls(*arguments, **keywords)

    def apply(self, features1: ImageFeatures, features2: ImageFeatures) -> MatchesInfo:
        return self.apply2([features1, features2])[1]

    def apply2(
        self, features: Sequence[ImageFeatures], mask: Image | None = None
    ) -> tuple[MatchesInfo, ...]:
        """All N x N entries. Frames i < j are matched where `mask[i, j]` is not zero."""
        if not isinstance(features, list | tuple | np.ndarray):
            raise InputError(f"features must be a list, not {type(features).__name__}")
        described = list(map(_described, features))
        allowed = as_mask(mask, (len(features), len(features)))
        pairs = (
            (i, j)
            for i, j in itertools.combinations(range(len(features)), 2)
            if j <= i + self._range_width and (allowed is None or allowed[i, j])
        )
        sizes = [(each.img_size[0], each.img_size[1]) for each in features]
        links = link_frames(described, pairs, self._motion)
        return match_table(sizes, links, centred=self._motion == "homography")

    def collectGarbage(self) -> None:
        """Do nothing: nothing is kept between calls."""

    def isThreadSafe(self) -> bool:
        return True


class BestOf2NearestRangeMatcher(BestOf2NearestMatcher):
    def __init__(self, range_width: int = 5, *arguments: object, **keywords: object) -> None:
        self._range_width = whole_number(range_width, "range_width", 1)


class AffineBestOf2NearestMatcher(BestOf2NearestMatcher):
    def __init__(self, full_affine: bool = False, *arguments: object, **keywords: object) -> None:
        self._motion = "affine" if full_affine else "similarity"


def _described(features: object) -> Described:
    if not isinstance(features, ImageFeatures):
        raise InputError(f"features must be ImageFeatures, not {type(features).__name__}")
    if lacks_descriptors(features) or min(features.img_size) < 1:
        raise InputError("these ImageFeatures were never filled; use computeImageFeatures2")
    keypoints = features.keypoints
    rows = as_rows(features.descriptors, "descriptors")
    if len(rows) != len(keypoints):
        raise InputError(f"there are {len(keypoints)} keypoints but {len(rows)} descriptors")
    frames = np.column_stack(keypoint_geometry(keypoints))
    if not ((np.abs(frames) < 1e9).all() and (frames[:, 2] >= 1e-3).all()):
        raise InputError("every keypoint needs a finite position and angle, and a positive size")
    # OpenCV takes bytes for bits. Between bits, squared L2 distance is Hamming distance.
    return Described(frames, np.unpackbits(rows, axis=1) if rows.dtype == np.uint8 else rows)


def install(detector: Detector | None = None) -> None:
    """Make the rest of this process's `cv2.detail` code use learned features and our matching.

    The finder that a script passes to `computeImageFeatures2` is then replaced by `detector`.
    """
    finder = default_detector(detector)

    def one(featuresFinder: object, image: Image, mask: Image | None = None) -> ImageFeatures:
        return computeImageFeatures2(finder, image, mask)

    def many(featuresFinder: object, images: Any, masks: Any = None) -> tuple[ImageFeatures, ...]:
        return computeImageFeatures(finder, images, masks)

    vars(cv2.detail).update(computeImageFeatures2=one, computeImageFeatures=many)
    matchers = BestOf2NearestMatcher, BestOf2NearestRangeMatcher, AffineBestOf2NearestMatcher
    named = {matcher.__name__: matcher for matcher in matchers}
    for name, value in {**named, "BestOf2NearestMatcher_create": BestOf2NearestMatcher}.items():
        setattr(cv2.detail, name, value)
        setattr(cv2, f"detail_{name}", value)


def adapt_stitcher(stitcher: Any, detector: Detector | None = None) -> Any:
    """Give a stitcher of the `stitching` package our features and matching, and return it."""
    if not all(hasattr(stitcher, part) for part in ("detector", "matcher", "settings")):
        raise InputError(f"stitcher must be a stitching.Stitcher, not {type(stitcher).__name__}")
    finder, settings = default_detector(detector), stitcher.settings
    stitcher.detector.detect_features = lambda img, mask=None: computeImageFeatures2(
        finder, img, mask
    )
    if settings["matcher_type"] == "affine":
        stitcher.matcher.matcher = AffineBestOf2NearestMatcher()
    elif settings["range_width"] == -1:
        stitcher.matcher.matcher = BestOf2NearestMatcher()
    else:
        stitcher.matcher.matcher = BestOf2NearestRangeMatcher(settings["range_width"])
    return stitcher
