"""What does max-margin multi-scale pruning gain? The experiment of the paper that proposed it."""

import argparse
import functools
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from cvlearnedkp import InputError, MultiScale, create_detector, create_matcher
from cvlearnedkp.files import read_image

from .methods import OURS, Method, as_arrays, root_sift
from .pairs import Array, HomographyPair, load_sets, transfer
from .report import print_table, run_benchmark

SCALES = (3, 1)
RULES: dict[str, dict[str, Any]] = {
    "one scale": {},
    "pruned, coarse to fine": {"scales": 2},
    "pruned, fine to coarse": {"scales": 2, "order": "fine-to-coarse"},
    "concatenated": {},
}
# Published mAP: one scale, top to bottom, bottom to top. Its keypoints and images differ from ours.
PUBLISHED: dict[str, dict[str, tuple[float, ...]]] = {
    "SIFT": {"oxford": (58.82, 61.02, 60.41), "webcam": (16.29, 25.64, 25.10)},
    "SOSNet": {"oxford": (63.54, 68.03, 68.82), "webcam": (18.94, 27.05, 27.37)},
}


def describer(name: str, keypoints: int, multiscale: bool) -> Method:
    if name == "SOSNet":
        from .sosnet import download_sosnet, patch_method

        return patch_method(download_sosnet(), keypoints, SCALES if multiscale else (1,))
    base: Any = create_detector(keypoints) if name == OURS else cv2.SIFT.create(keypoints)
    detector = MultiScale(base, SCALES) if multiscale and name != OURS else base

    def run(image: Array) -> tuple[Any, Any]:
        found, rows = detector.detectAndCompute(image, None)
        if name == "RootSIFT" and found:
            rows = root_sift(rows.reshape(-1, 128)).reshape(len(found), -1)
        # Our rows hold both scales already; the local block alone is one scale.
        return found, rows[:, 64:] if name == OURS and not multiscale and found else rows

    return run


def average_precision(pair: HomographyPair, xy_a: Array, xy_b: Array, matches: Any) -> float:
    """Of nearest neighbours ranked by distance, over the keypoints that have a partner in 3 px."""
    moved = transfer(pair.H, xy_a)
    possible = (np.linalg.norm(moved[:, None] - xy_b, axis=2) < 3).any(1).sum()
    order = matches.distance.argsort(kind="stable")
    hits = pair.correct(xy_a[matches.query[order]], xy_b[matches.train[order]])
    return float(
        100 * (hits * hits.cumsum() / np.arange(1, len(hits) + 1)).sum() / max(1, possible)
    )


def score(method: Method, pairs: list[HomographyPair], rules: list[str]) -> dict[str, Array]:
    """For each rule: mAP, milliseconds to describe two images, and milliseconds to match them."""

    @functools.cache
    def features(path: Path) -> tuple[Array, Array, float]:
        image, start = read_image(path), time.perf_counter()
        return *as_arrays(*method(image)), time.perf_counter() - start

    results: dict[str, list[tuple[float, float, float]]] = {rule: [] for rule in rules}
    for pair in tqdm(pairs, leave=False, disable=None):
        (xy_a, rows_a, seconds_a), (xy_b, rows_b, seconds_b) = features(pair.a), features(pair.b)
        for rule in rules:
            matcher, start = create_matcher(**RULES[rule]), time.perf_counter()
            (matches,) = matcher.match_pairs([(rows_a, rows_b)])
            times = 1000 * (seconds_a + seconds_b), 1000 * (time.perf_counter() - start)
            results[rule].append((average_precision(pair, xy_a, xy_b, matches), *times))
    return {rule: np.mean(rows, 0) for rule, rows in results.items()}


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    available, names = load_sets(arguments.folder), list(RULES)
    if missing := set(arguments.sets) - available.keys():
        raise InputError(f"{arguments.folder} has no set named {missing.pop()}; choose with --sets")
    figure = Figure((10, 4), layout="constrained")
    table: dict[str, dict[str, object]] = {}
    for key, axes in zip(
        arguments.sets, figure.subplots(1, len(arguments.sets), squeeze=False)[0], strict=True
    ):
        pairs = [pair for pair in available[key] if isinstance(pair, HomographyPair)]
        for colour, name in enumerate(arguments.descriptors):
            scores = score(describer(name, arguments.keypoints, False), pairs, names[:1])
            scores |= score(describer(name, arguments.keypoints, True), pairs, names[1:])
            published = PUBLISHED.get(name, {}).get(key, ())
            for index, (rule, (value, describing, matching)) in enumerate(scores.items()):
                row = table.setdefault(f"{name}, {rule}", {})
                row[key] = f"{value:.1f}" + f" ({value - scores[names[0]][0]:+.1f})" * bool(index)
                gain = published[index] - published[0] if 0 < index < len(published) else None
                row[f"{key}, published gain"] = "" if gain is None else f"{gain:+.1f}"
                row[f"{key}, ms to describe + match"] = f"{describing:.0f} + {matching:.2f}"
                axes.plot(
                    describing + matching,
                    value,
                    "ov^s"[index],
                    color=f"C{colour}",
                    label=f"{name}, {rule}",
                    fillstyle="none",
                )
        axes.set(title=key, xlabel="milliseconds for a pair", ylabel="mAP at 3 px")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    print_table("mAP at 3 px (gain)", table)
    return table, figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds folders with a pairs.json")
    parser.add_argument("--sets", nargs="+", default=["oxford", "webcam"])
    parser.add_argument("--keypoints", type=int, default=1000)
    usual = ["SIFT", "RootSIFT", OURS]
    parser.add_argument(
        "--descriptors",
        nargs="+",
        choices=[*usual, "SOSNet"],
        default=usual,
        help="SOSNet downloads its weights through kornia",
    )
    run_benchmark("pruning", parser, measure)
