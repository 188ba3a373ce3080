"""What does match_images gain over the 0.75 ratio test on the same features, and at what cost?"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from cvlearnedkp import create_detector, create_matcher, match_images
from cvlearnedkp.files import read_image

from .pairs import Array, Pair, auc_at_5, load_sets
from .report import bar_chart, print_table, run_benchmark
from .timing import time_in_turns


def ratio_test(a: Array, b: Array) -> tuple[Any, Any, Any]:
    """The usual script, on our own matcher, which is the fastest that it could use."""
    detector = create_detector()
    (found_a, rows_a), (found_b, rows_b) = (detector.detectAndCompute(i, None) for i in (a, b))
    pairs = create_matcher().knnMatch(rows_a, rows_b, k=2)
    good = [p[0] for p in pairs if len(p) == 2 and p[0].distance < 0.75 * p[1].distance]
    return found_a, found_b, good


METHODS: dict[str, Callable[[Array, Array], Any]] = {
    "ratio test": ratio_test,
    "match_images": match_images,
}


def score(pair: Pair) -> list[list[float]]:
    """For each method: correct matches, precision, AUC@5 and milliseconds."""
    a, b = read_image(pair.a), read_image(pair.b)
    calls = {name: functools.partial(method, a, b) for name, method in METHODS.items()}
    times, rows = time_in_turns(calls, 1), []
    for name, call in calls.items():
        found_a, found_b, matches = call()
        xy_a = np.reshape(cv2.KeyPoint.convert([found_a[m.queryIdx] for m in matches]), (-1, 2))
        xy_b = np.reshape(cv2.KeyPoint.convert([found_b[m.trainIdx] for m in matches]), (-1, 2))
        correct = int(pair.correct(xy_a, xy_b).sum())
        precision = 100 * correct / max(1, len(matches))
        rows.append([correct, precision, auc_at_5(pair, xy_a, xy_b, a.shape), times[name][0]])
    return rows


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    summary = {}
    for key, pairs in load_sets(arguments.folder).items():
        scores = np.array([score(pair) for pair in tqdm(pairs, key, leave=False, disable=None)])
        extra = np.median(scores[:, 1, 3] - scores[:, 0, 3])
        summary[key] = np.r_[scores[..., :3].mean(0).T.ravel(), extra]
    summary["Mean"] = np.mean(list(summary.values()), 0)
    table = {
        key: {
            "Correct": f"{s[0]:.0f} to {s[1]:.0f} ({s[1] / s[0]:.2f}x)",
            "Precision": f"{s[2]:.0f}% to {s[3]:.0f}%",
            "AUC@5": f"{s[4]:.1f} to {s[5]:.1f}",
            "Extra ms": f"{s[6]:.1f}",
        }
        for key, s in summary.items()
    }
    print_table("Ratio test to match_images", table)
    correct = {name: {key: s[i] for key, s in summary.items()} for i, name in enumerate(METHODS)}
    return table, bar_chart(correct, "correct matches")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a pairs.json, or folders that do")
    run_benchmark("verification", parser, measure)
