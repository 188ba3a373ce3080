"""How well does each method register another sensor's image to a photo? On held-out scenes."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from cvlearnedkp import InputError
from cvlearnedkp.files import read_image
from cvlearnedkp.images import as_bgr
from cvlearnedkp.sensors import sensor_grey
from training.aligned import aligned_pairs, held_out_scenes

from .accuracy import mutual_matches
from .methods import add_method_arguments, as_arrays, create_method
from .pairs import Array, HomographyPair
from .regions import dog_keypoints, near, shared
from .report import bar_chart, print_table, run_benchmark

WARPS_PER_SCENE = 3
POINTS = 300  # For repeatability. With many more, chance alone would repeat most.
type Case = tuple[Array, Array, HomographyPair]


def cases(folder: Path) -> Iterator[Case]:
    """Each photo, and the other image warped by up to 20 degrees and 20% of scale."""
    rng = np.random.default_rng(0)
    for paths in held_out_scenes(aligned_pairs(folder)) * WARPS_PER_SCENE:
        photo, other = read_image(paths[0]), as_bgr(read_image(paths[1], sensor_grey))
        size = other.shape[1::-1]
        degrees, zoom = rng.uniform(-20, 20), rng.uniform(0.8, 1.2)
        affine = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, zoom)
        warped = cv2.warpAffine(other, affine, size, borderMode=cv2.BORDER_REPLICATE)
        yield photo, warped, HomographyPair(*paths, np.vstack([affine, [0, 0, 1]]))


def repeatability(xy_a: Array, xy_b: Array, homography: Array, shape: tuple[int, ...]) -> float:
    """Of the best points in the part that both images show, the share found again within 3 px."""
    i, j = shared(xy_a, homography, shape), shared(xy_b, np.linalg.inv(homography), shape)
    return len(near(xy_a[i[:POINTS]], xy_b[j[:POINTS]], homography)) / POINTS


def affine_error(pair: HomographyPair, xy_a: Array, xy_b: Array, shape: tuple[int, ...]) -> float:
    if len(xy_a) < 4:
        return np.inf
    found, _ = cv2.estimateAffine2D(xy_a, xy_b, method=cv2.USAC_MAGSAC, maxIters=5000)
    return np.inf if found is None else pair.corner_error(np.vstack([found, [0, 0, 1]]), shape)


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    if not (listed := list(cases(arguments.folder))):
        raise InputError(f"{arguments.folder} has too few scenes for training to leave any out")
    results = {}
    for name in arguments.methods:
        method = create_method(name, arguments.keypoints, arguments.weights, arguments.device)
        scores = []
        for photo, other, pair in listed:
            (xy_a, rows_a), (xy_b, rows_b) = (as_arrays(*method(each)) for each in (photo, other))
            matches = mutual_matches(xy_a, rows_a, xy_b, rows_b)
            if name == "SIFT":
                found = (dog_keypoints(each, arguments.keypoints) for each in (photo, other))
                xy_a, xy_b = (np.reshape([k.pt for k in each], (-1, 2)) for each in found)
            scores.append(
                [
                    100 * repeatability(xy_a, xy_b, pair.H, photo.shape),
                    pair.correct(*matches).sum(),
                    100 * (pair.error(*matches, photo.shape) < 5),
                    100 * (affine_error(pair, *matches, photo.shape) < 5),
                ]
            )
        names = "Repeatability, %", "Correct", "Registered, homography, %", "Registered, affine, %"
        results[name] = dict(zip(names, np.mean(scores, 0).round(1).tolist(), strict=True))
    print_table(f"{len(listed)} pairs", results)
    return results, bar_chart(results, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the aligned pairs that the model was trained on")
    add_method_arguments(parser)
    run_benchmark("sensors", parser, measure)
