"""How long does finding the two nearest rows take, with its DMatch objects?"""

import argparse
import multiprocessing
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from cvlearnedkp import InputError, create_detector, create_matcher
from cvlearnedkp.files import read_image

from .methods import OURS, root_sift
from .pairs import Array
from .report import print_table, run_benchmark, time_chart
from .timing import cell, time_in_turns


def contenders(a: Array, b: Array) -> dict[str, Callable[[], object]]:
    import torch

    # PyTorch is given unit rows, so that a product is enough, and makes no DMatch objects.
    unit_a, unit_b = (torch.nn.functional.normalize(torch.from_numpy(rows)) for rows in (a, b))
    root_a, root_b = root_sift(a), root_sift(b)
    flann = cv2.FlannBasedMatcher({"algorithm": 1, "trees": 5}, {"checks": 50})
    exact, pruning, brute = create_matcher(), create_matcher(scales=2), cv2.BFMatcher()
    return {
        "BFMatcher": lambda: brute.knnMatch(a, b, k=2),
        "FLANN": lambda: flann.knnMatch(a, b, k=2),
        "PyTorch product and top-k": lambda: (unit_a @ unit_b.T).topk(2),
        OURS: lambda: exact.knnMatch(a, b, k=2),
        f"{OURS}, scales=2": lambda: pruning.knnMatch(a, b, k=2),
        f"{OURS}, fractional rows": lambda: exact.knnMatch(root_a, root_b, k=2),
    }


def peak_megabytes(rows: int) -> float:
    """Of a process that does nothing but hold two sets of rows and match them."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(256, size=(rows, 128), dtype=np.uint8).astype(np.float32) for _ in "ab")
    create_matcher().knnMatch(a, b, k=2)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    # First, because a child inherits the peak of the process that starts it.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peak = pool.apply(peak_megabytes, [50_000])
    photo, detector = read_image(arguments.photo), create_detector(max(arguments.rows))
    other = cv2.resize(np.rot90(photo), None, fx=0.9, fy=0.8, interpolation=cv2.INTER_AREA)
    a, b = (detector.detectAndCompute(image, None)[1] for image in (photo, other))
    if min(len(a), len(b)) < max(arguments.rows):
        raise InputError(f"{arguments.photo} gives only {min(len(a), len(b))} keypoints")
    times = {
        str(rows): time_in_turns(contenders(a[:rows], b[:rows]), 3 if rows > 5000 else 21)
        for rows in arguments.rows
    }
    names = next(iter(times.values()))
    print_table(
        "Milliseconds for N x N rows (times ours)",
        {name: {rows: cell(times[rows], name, OURS) for rows in times} for name in names},
    )
    print(f"\nPeak memory of the whole process for 50,000 x 50,000: {peak:.0f} MB")
    return {"times": times, "peak": peak}, time_chart(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a large photo, which supplies the descriptors")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 2048, 20_000])
    run_benchmark("matching_speed", parser, measure)
