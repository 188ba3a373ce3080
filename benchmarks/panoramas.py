"""Which frames does each stitcher use, and how long does it take? Saves the panoramas too."""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from matplotlib.figure import Figure

from cvlearnedkp import create_detector, create_stitcher, detail
from cvlearnedkp.files import list_images, read_image, write_image
from cvlearnedkp.panorama.warping import scaled

from .methods import OURS
from .pairs import Array
from .report import print_table, run_benchmark, time_chart
from .timing import cell, time_in_turns


def features_and_matching(module: Any, finder: Any, frames: list[Array], flat: bool) -> object:
    """The first two steps of OpenCV's stitching_detailed.py."""
    features = [module.computeImageFeatures2(finder, frame) for frame in frames]
    if flat:
        return module.AffineBestOf2NearestMatcher(False, False, 0.65).apply2(features)
    return module.BestOf2NearestMatcher(False, 0.65).apply2(features)


def stitch(stitcher: Any, frames: list[Array], output: Path | None = None) -> str:
    cv2.setRNGSeed(0)
    try:
        status, panorama = stitcher.stitch(frames)
    except cv2.error:
        return "error"
    if status == cv2.Stitcher_OK and output:
        write_image(output, panorama)
    return f"{len(stitcher.component()) if status == cv2.Stitcher_OK else 0} of {len(frames)}"


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    warnings.simplefilter("ignore")
    table, times = {}, {}
    for folder in sorted(filter(Path.is_dir, arguments.folder.iterdir())):
        frames = list(map(read_image, list_images(folder)))
        flat = any(word in folder.name for word in ("scans", "aerial"))
        stitchers = {
            "cv2.Stitcher": cv2.Stitcher.create(int(flat)),
            OURS: create_stitcher(int(flat)),
        }
        row = table[folder.name] = {
            f"Frames, {name}": stitch(each, frames, arguments.output / f"{folder.name}-{name}.jpg")
            for name, each in stitchers.items()
        }
        calls = {name: partial(stitch, each, frames) for name, each in stitchers.items()}
        times[folder.name] = whole = time_in_turns(calls, arguments.rounds)
        row |= {f"Stitch ms, {name}": cell(whole, name, OURS) for name in whole}

        small = [scaled(frame, min(1, (6e5 * 3 / frames[0].size) ** 0.5)) for frame in frames]
        routes = {"SIFT": (cv2.detail, cv2.SIFT.create()), OURS: (detail, create_detector())}
        work = {n: partial(features_and_matching, *r, small, flat) for n, r in routes.items()}
        steps = time_in_turns(work, arguments.rounds)
        row |= {f"Features and matching ms, {name}": cell(steps, name, OURS) for name in steps}
    print_table("Set (times ours)", table)
    return table, time_chart(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        help="a folder for each set; flat ones have 'scans' or 'aerial' in their name",
    )
    parser.add_argument("--rounds", type=int, default=3)
    run_benchmark("panoramas", parser, measure)
