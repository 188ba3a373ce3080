"""Write a folder's keypoints and verified matches to a new database for COLMAP's mapper."""

import argparse
from pathlib import Path

from ..collection.colmap import PAIRINGS, write_colmap_database
from .common import (
    add_detector_arguments,
    detector_from,
    printable,
    progress_display,
    warn_of_unreadable,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, help="searched with its subfolders")
    add("-o", "--output", type=Path, required=True, help="such as database.db; it must not exist")
    add("--pairing", choices=PAIRINGS, default=PAIRINGS[0], help="sequential suits video frames")
    add("--overlap", type=int, default=10, help="later images that sequential tries (default: 10)")
    add("--single-camera", action="store_true", help="all images share one camera")
    add_detector_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with progress_display() as progress:
        report = write_colmap_database(
            arguments.folder,
            arguments.output,
            pairing=arguments.pairing,
            overlap=arguments.overlap,
            single_camera=arguments.single_camera,
            detector=detector_from(arguments),
            progress=progress,
        )
    warn_of_unreadable(report)
    print(
        f"Wrote {printable(arguments.output)}: {len(report.written)} images, "
        f"{report.matched_pairs} matched pairs, {len(report.unreadable)} unreadable"
    )
    return 0
