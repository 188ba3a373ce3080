"""Match two photos, and print the count of verified matches and the homography."""

import argparse
import json
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ..drawing import draw_matches
from ..files import check_image_output, read_image, write_image
from ..images import as_bgr
from ..sensors import sensor_grey
from ..threads import map_in_order
from ..verified import match_features
from .common import add_detector_arguments, detector_from, printable

LEAST_MATCHES = 15  # Unrelated photos stay below this.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, help="the first photo")
    parser.add_argument("b", type=Path, help="the second photo")
    parser.add_argument("-o", "--output", type=Path, help="draw the matches into this picture")
    parser.add_argument("--json", action="store_true", help="print JSON, with the points")
    add_detector_arguments(parser)


def _stretched(image: object) -> NDArray[np.uint8]:
    return as_bgr(sensor_grey(image))


def run(arguments: argparse.Namespace) -> int:
    paths = arguments.a, arguments.b
    if arguments.output:
        check_image_output(arguments.output, paths)
    detector = detector_from(arguments)
    read = partial(read_image, convert=_stretched if detector.any_sensor else as_bgr)
    images = list(map_in_order(read, paths))
    a, b = detector.extract(images)
    found = match_features(a, b, device=arguments.device)
    xy_a, xy_b = a.xy[found.query], b.xy[found.train]
    matched = len(xy_a) >= LEAST_MATCHES
    homography, inliers = (
        cv2.findHomography(xy_a, xy_b, cv2.USAC_MAGSAC, 3) if matched else (None, None)
    )
    on_plane = 0 if homography is None or inliers is None else int(np.count_nonzero(inliers))
    if arguments.output:
        write_image(arguments.output, draw_matches(images[0], images[1], xy_a, xy_b))

    if arguments.json:
        result = {
            "matched": matched,
            "keypoints": [len(a), len(b)],
            "matches": len(xy_a),
            "inliers": on_plane,
            "homography": None if homography is None else homography.tolist(),
            "points": np.hstack([xy_a, xy_b]).astype(float).round(3).tolist(),
        }
        print(json.dumps(result))
        return 0 if matched else 1
    counts = f"{len(xy_a)} matches between {len(a)} and {len(b)} keypoints"
    print(counts if matched else f"The images do not match: {counts}")
    if homography is not None:
        print(f"Homography from the first image to the second ({on_plane} inliers):")
        for row in homography:
            print("".join(f"{value:15.7g}" for value in row))
    if arguments.output:
        print(f"Wrote {printable(arguments.output)}")
    return 0 if matched else 1
