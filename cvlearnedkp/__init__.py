"""Learned local features that replace SIFT in OpenCV programs by changing one line."""

try:
    from cv2 import KeyPoint as _KeyPoint  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"cvlearnedkp needs OpenCV, which did not import ({error}). Install one build of it: "
        "pip install --force-reinstall opencv-contrib-python-headless"
    ) from error

from . import detail
from .collection.colmap import write_colmap_database
from .collection.hdf5 import write_features
from .detector import Detector, create_detector
from .errors import InputError
from .features import Features
from .matcher import Matcher, create_matcher
from .multiscale import MultiScale
from .panorama.stitcher import FramesLeftOut, Stitcher, create_stitcher
from .parts.detector import PartDetector, create_part_detector
from .verified import match_features, match_images

__version__ = "0.7.0"
__all__ = [
    "Detector",
    "Features",
    "FramesLeftOut",
    "InputError",
    "Matcher",
    "MultiScale",
    "PartDetector",
    "Stitcher",
    "create_detector",
    "create_matcher",
    "create_part_detector",
    "create_stitcher",
    "detail",
    "match_features",
    "match_images",
    "write_colmap_database",
    "write_features",
]
