"""Stitch photos into a panorama, and name each one that is left out."""

import argparse
import warnings
from pathlib import Path

import cv2

from ..errors import InputError
from ..files import check_image_output, list_images, read_image, write_image
from ..limits import MAX_FRAMES, check_count
from ..panorama.links import Array
from ..panorama.stitcher import FramesLeftOut, create_stitcher
from ..panorama.warping import PROJECTIONS
from ..progress import reported
from ..threads import map_in_order
from .common import add_detector_arguments, detector_from, printable, progress_display, warn

MODES = {"panorama": cv2.Stitcher_PANORAMA, "scans": cv2.Stitcher_SCANS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="FILE_OR_FOLDER", help="photos, in any order")
    add("-o", "--output", type=Path, required=True, help="the panorama to write")
    add("--mode", choices=MODES, default="panorama", help="scans is for flat scenes")
    add("--projection", choices=PROJECTIONS, help="default: spherical")
    add("--crop", action="store_true", help="keep the largest rectangle that is wholly filled")
    add("--megapixels", type=float, default=-1, help="reduce each photo to this size")
    add_detector_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [
        path
        for source in arguments.inputs
        for path in (list_images(source, "*") if source.is_dir() else [source])
    ]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist")
    if len(paths) < 2:
        raise InputError(f"a panorama takes at least two photos, and {len(paths)} were found")
    check_count(len(paths), MAX_FRAMES, "frames")
    check_image_output(arguments.output, paths)

    with progress_display() as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", FramesLeftOut)
        stitcher = create_stitcher(
            MODES[arguments.mode],
            projection=arguments.projection,
            crop=arguments.crop,
            detector=detector_from(arguments),
            progress=progress,
        )
        stitcher.setCompositingResol(arguments.megapixels)
        read = list(map_in_order(_read, reported(paths, "reading", progress)))
        status, panorama = stitcher.stitch([each for each in read if not isinstance(each, str)])
    for reason in (each for each in read if isinstance(each, str)):
        warn(f"left out: {reason}")
    readable = [path for path, each in zip(paths, read, strict=True) if not isinstance(each, str)]
    for index, reason in stitcher.left_out.items():
        warn(f"left out {readable[index]}: {reason}")
    if status != cv2.Stitcher_OK:
        warn(f"No panorama: {stitcher.failure}")
        return 1
    write_image(arguments.output, panorama)
    size, used = f"{panorama.shape[1]}x{panorama.shape[0]}", len(stitcher.component())
    print(f"Wrote {printable(arguments.output)}: {size}, from {used} of {len(paths)} photos")
    return 0


def _read(path: Path) -> Array | str:
    try:
        return read_image(path)
    except InputError as error:
        return str(error)
