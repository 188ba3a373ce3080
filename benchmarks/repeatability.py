"""How often does each detector find its points again? The experiment of the quad-network poster."""

import argparse
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from cvlearnedkp import InputError, create_detector
from cvlearnedkp.files import read_image
from cvlearnedkp.keypoints import keypoint_geometry

from .accuracy import mutual_matches
from .pairs import Array, HomographyPair, load_sets
from .regions import Regions, dog_keypoints, near, overlapping, shared
from .report import print_table, run_benchmark

BUDGETS = (300, 600, 1200, 2400, 3000)
MEASURES = "Overlap at 40% error", "Within 3 px", "Matching score"
type Finder = Callable[[Array, int], Sequence[cv2.KeyPoint]]


def random_keypoints(image: Array, count: int) -> list[cv2.KeyPoint]:
    """Places at random, all of one size."""
    places = np.random.default_rng(int(image.sum())).random((count, 2)) * image.shape[1::-1]
    return [cv2.KeyPoint(x, y, 6) for x, y in places]


def finder(name: str) -> Finder:
    if name in ("random", "DoG"):
        return random_keypoints if name == "random" else dog_keypoints
    return lambda image, count: create_detector(count, model=name).detect(image)


def score(find: Finder, pairs: list[HomographyPair]) -> dict[str, Array]:
    """For each sequence, the mean of each measure at each budget."""
    describer = create_detector()

    @functools.cache
    def features(path: Path) -> tuple[Regions, Array, tuple[int, ...]]:
        image = read_image(path)
        # One descriptor and orientation for all, so that only the detectors differ.
        keypoints = [cv2.KeyPoint(k.pt[0], k.pt[1], k.size) for k in find(image, max(BUDGETS))]
        xy, size, _ = keypoint_geometry(keypoints)
        return Regions(xy, size), describer.compute(image, keypoints)[1], image.shape

    sequences = defaultdict(list)
    for pair in tqdm(pairs, leave=False, disable=None):
        (all_a, rows_a, shape_a), (all_b, rows_b, shape_b) = features(pair.a), features(pair.b)
        seen = shared(all_a.xy, pair.H, shape_b), shared(all_b.xy, np.linalg.inv(pair.H), shape_a)
        counts = []
        for budget in BUDGETS:
            i, j = (indices[indices < budget] for indices in seen)
            a, b = Regions(all_a.xy[i], all_a.size[i]), Regions(all_b.xy[j], all_b.size[j])
            matched = pair.correct(*mutual_matches(a.xy, rows_a[i], b.xy, rows_b[j])).sum()
            found = len(overlapping(a, b, pair.H)), len(near(a.xy, b.xy, pair.H)), matched
            counts.append(np.divide(found, max(1, min(len(i), len(j)))))
        sequences[pair.a.parent.name].append(np.transpose(counts))
    return {name: np.mean(each, 0) for name, each in sequences.items()}


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    listed = [pair for pairs in load_sets(arguments.folder).values() for pair in pairs]
    if not (pairs := [pair for pair in listed if isinstance(pair, HomographyPair)]):
        raise InputError(f"{arguments.folder} has no pairs with a homography")
    results = {name: score(finder(name), pairs) for name in arguments.detectors}

    def row(values: Array) -> dict[str, str]:
        return {str(budget): f"{v:.2f}" for budget, v in zip(BUDGETS, values, strict=True)}

    sequences = next(iter(results.values()))
    print_table(
        MEASURES[0],
        {f"{key}, {name}": row(results[name][key][0]) for key in sequences for name in results},
    )
    means = {name: np.mean(list(each.values()), 0) for name, each in results.items()}
    figure = Figure((10, 3.2), layout="constrained")
    for index, axes in enumerate(figure.subplots(1, len(MEASURES))):
        print_table(f"{MEASURES[index]}, mean", {name: row(m[index]) for name, m in means.items()})
        for name, mean in means.items():
            axes.plot(BUDGETS, mean[index], label=name)
        axes.set(title=MEASURES[index], xlabel="points")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return {n: {key: v.tolist() for key, v in each.items()} for n, each in results.items()}, figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a pairs.json of homographies")
    parser.add_argument(
        "--detectors",
        nargs="+",
        default=["random", "DoG", "rank"],
        help="random, DoG, or a model's name or path",
    )
    run_benchmark("repeatability", parser, measure)
