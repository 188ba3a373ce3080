"""How well does each method recover homographies and poses? AUC@5 and correct matches."""

import argparse
import functools
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from cvlearnedkp.arguments import whole_number
from cvlearnedkp.files import read_image

from .methods import Method, add_method_arguments, as_arrays, create_method
from .pairs import Array, Pair, auc_at_5, load_sets
from .report import bar_chart, print_table, run_benchmark

RATIOS = (0.8, 0.9, 1.0)
CUT_PIXELS = 3  # Odd, so that the copies fall differently on the cells of a network.
MOST_COPIES = 16


def nearest_neighbours(rows_a: Array, rows_b: Array) -> tuple[Array, Array, Array]:
    """For each row of `a`: its nearest in `b`, Lowe's ratio, and whether the choice is mutual."""
    if len(rows_a) == 0 or len(rows_b) < 2:
        return np.empty(0, int), np.empty(0), np.empty(0, bool)
    squared = (rows_a**2).sum(1)[:, None] + (rows_b**2).sum(1) - 2 * rows_a @ rows_b.T
    each, nearest = np.arange(len(rows_a)), squared.argmin(1)
    best = squared[each, nearest]
    mutual = best == squared.min(0)[nearest]
    squared[each, nearest] = np.inf
    return nearest, np.sqrt(best.clip(0) / squared.min(1).clip(1e-12)), mutual


def mutual_matches(xy_a: Array, rows_a: Array, xy_b: Array, rows_b: Array) -> tuple[Array, Array]:
    """The places, in `a` and in `b`, of the rows that are each other's nearest."""
    nearest, _, mutual = nearest_neighbours(rows_a, rows_b)
    return xy_a[np.flatnonzero(mutual)], xy_b[nearest[mutual]]


def features_of_copy(method: Method, image: Array, copy: int) -> tuple[Array, Array]:
    """Odd copies are mirrored, and each two lose more of two edges. xy is in `image` itself."""
    mirrored, cut = copy % 2, copy // 2 * CUT_PIXELS
    changed = (image[:, ::-1] if mirrored else image)[cut:, cut:]
    xy, rows = as_arrays(*method(np.ascontiguousarray(changed)))
    xy = xy + cut
    if mirrored:
        xy[:, 0] = image.shape[1] - 1 - xy[:, 0]
    return xy, rows


def score_set(method: Method, pairs: list[Pair], copies: int, label: str) -> dict[str, float]:
    @functools.cache
    def features(path: Path, copy: int) -> tuple[Array, Array, tuple[int, ...]]:
        image = read_image(path)
        return *features_of_copy(method, image, copy), image.shape

    aucs, counts = [], []
    cases = list(itertools.product(range(copies), pairs))
    for copy, pair in tqdm(cases, label, leave=False, disable=None):
        (xy_a, rows_a, shape), (xy_b, rows_b, _) = features(pair.a, copy), features(pair.b, copy)
        nearest, ratio, mutual = nearest_neighbours(rows_a, rows_b)
        xy_a, xy_b = xy_a[: len(nearest)], xy_b[nearest]
        kept = [mutual & (ratio <= limit) for limit in RATIOS]
        aucs.append([auc_at_5(pair, xy_a[chosen], xy_b[chosen], shape) for chosen in kept])
        correct, strict = pair.correct(xy_a, xy_b), ratio < 0.75
        right = (correct & strict).sum()
        counts.append([(correct & mutual).sum(), right, 100 * right / max(1, int(strict.sum()))])
    by_ratio = np.mean(aucs, 0)
    names = "correct", "ratio test correct", "ratio test precision"
    means = dict(zip(names, np.mean(counts, 0).tolist(), strict=True))
    return {"auc": float(by_ratio.max()), "ratio": RATIOS[by_ratio.argmax()], **means}


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    sets = load_sets(arguments.folder)
    copies = whole_number(arguments.copies, "--copies", 1, MOST_COPIES)
    results = {}
    for name in arguments.methods:
        method = create_method(name, arguments.keypoints, arguments.weights, arguments.device)
        results[name] = {
            key: score_set(method, sets[key], copies, f"{name}, {key}") for key in sets
        }
    aucs = {name: {key: s["auc"] for key, s in row.items()} for name, row in results.items()}
    print_table(
        "AUC@5 (correct matches)",
        {
            name: {key: f"{s['auc']:.1f} ({s['correct']:.0f})" for key, s in row.items()}
            | {"Mean": f"{np.mean(list(aucs[name].values())):.1f}"}
            for name, row in results.items()
        },
    )
    cell = "{ratio test correct:.0f} ({ratio test precision:.0f}%)".format_map
    print_table(
        "0.75 ratio test: correct (precision)",
        {name: {key: cell(s) for key, s in row.items()} for name, row in results.items()},
    )
    return results, bar_chart(aucs, "AUC@5")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a pairs.json, or folders that do")
    parser.add_argument(
        "--copies", type=int, default=1, help="mirrored and cropped copies of each set to average"
    )
    add_method_arguments(parser)
    run_benchmark("accuracy", parser, measure)
