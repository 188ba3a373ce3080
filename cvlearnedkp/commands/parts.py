"""Name the parts of an object in a photo, or match them to those of another."""

import argparse
import json
from pathlib import Path

import cv2

from ..drawing import draw_parts
from ..errors import InputError
from ..files import check_image_output, read_image, write_image
from ..matcher import create_matcher
from ..parts.annotations import read_coco
from ..parts.detector import DEFAULT_THRESHOLD, create_part_detector
from .common import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("image", type=Path, help="a photo of the object")
    add("other", type=Path, nargs="?", help="a photo of another, to match with")
    add("-o", "--output", type=Path, help="draw the parts into this picture")
    add("--json", action="store_true", help="print JSON")
    add("--model", default="car", help="a shipped model's name, or a path (default: car)")
    add("--threshold", type=float, default=DEFAULT_THRESHOLD, help="the least probability")
    add("--templates", type=Path, help="COCO keypoints JSON of more objects to name parts by")
    box = "X", "Y", "W", "H"
    add("--box", type=float, nargs=4, action="append", metavar=box, help="of each object")
    add("--other-box", type=float, nargs=4, metavar=box, help="of the object in the other photo")


def run(arguments: argparse.Namespace) -> int:
    paths = [arguments.image, *filter(None, [arguments.other])]
    if arguments.other_box and not arguments.other:
        raise InputError("--other-box needs a second photo")
    templates = read_coco(arguments.templates) if arguments.templates else []
    if arguments.output:
        check_image_output(arguments.output, [*paths, *(each.image for each in templates)])
    images = list(map(read_image, paths))
    detector = create_part_detector(arguments.model, threshold=arguments.threshold)
    if templates:
        detector.add_annotated(templates)
    found = [
        detector.detectAndCompute(image, None, boxes=boxes)
        for image, boxes in zip(images, (arguments.box, arguments.other_box), strict=False)
    ]
    keypoints = [each for each, _ in found]
    pairs = []
    if len(found) == 2 and all(keypoints):
        matches = create_matcher(crossCheck=True).match(found[0][1], found[1][1])
        pairs = [(match.queryIdx, match.trainIdx) for match in matches]
    names = (*detector.part_names, "unnamed")  # A model without templates gives the label -1.
    if arguments.output:
        write_image(arguments.output, draw_parts(images, keypoints, names, pairs))

    def line(keypoint: cv2.KeyPoint) -> str:
        return "{:24}{:8.1f}{:8.1f}".format(printable(names[keypoint.class_id]), *keypoint.pt)

    if arguments.json:
        parts = [
            [
                {
                    "name": names[k.class_id],
                    "xy": [round(at, 2) for at in k.pt],
                    "probability": round(k.response, 3),
                    "box": k.octave,
                }
                for k in each
            ]
            for each in keypoints
        ]
        print(json.dumps({"parts": parts, "matches": pairs}))
    else:
        if arguments.other:
            lines = [f"{line(keypoints[0][a])}   {line(keypoints[1][b])}" for a, b in pairs]
            print("{} matches between {} and {} parts".format(len(pairs), *map(len, keypoints)))
        else:
            lines = [f"{line(keypoint)}{keypoint.response:7.2f}" for keypoint in keypoints[0]]
            print(f"{len(lines)} parts")
        print(*lines, *[f"Wrote {printable(arguments.output)}"] * bool(arguments.output), sep="\n")
    return 0 if (pairs if arguments.other else keypoints[0]) else 1
