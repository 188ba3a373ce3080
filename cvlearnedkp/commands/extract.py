"""Write a folder's features to an HDF5 file for hloc. Run it again to resume or extend."""

import argparse
from pathlib import Path

from ..collection.hdf5 import write_features
from .common import (
    add_detector_arguments,
    detector_from,
    printable,
    progress_display,
    warn_of_unreadable,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="searched with its subfolders")
    parser.add_argument("-o", "--output", type=Path, required=True, help="such as features.h5")
    add_detector_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with progress_display() as progress:
        report = write_features(
            arguments.folder, arguments.output, detector=detector_from(arguments), progress=progress
        )
    warn_of_unreadable(report)
    print(
        f"{printable(arguments.output)}: {len(report.written)} images extracted, "
        f"{len(report.reused)} already done, {len(report.unreadable)} unreadable"
    )
    return 0
