"""How do matches bear rotation and zoom, and how exactly do keypoints follow a small shift?"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from cvlearnedkp import InputError
from cvlearnedkp.files import read_image
from cvlearnedkp.panorama.warping import resize_matrix

from .accuracy import mutual_matches
from .methods import Method, add_method_arguments, as_arrays, create_method
from .pairs import Array, transfer
from .report import print_table, run_benchmark

SIDE = 480
# Views are drawn this many times too large and then reduced, as a sensor averages light.
OVERSAMPLING = 4
SHIFTS = [(0.25, 0), (0, 0.5), (0.75, 0.25), (1.5, 2.5), (2.25, 1.75)]
type Change = tuple[float, float, tuple[float, float]]  # Degrees, zoom and shift.


def view(photo: Array, change: Change) -> tuple[Array, Array]:
    """A disc from the middle of a photo, changed; and the homography from the unchanged view."""
    degrees, zoom, shift = change
    truth = np.eye(3)
    truth[:2] = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, -degrees, zoom)
    truth[:2, 2] += shift
    enlarge = resize_matrix((SIDE, SIDE), photo.shape[:2])
    large = cv2.warpAffine(photo, (enlarge @ truth @ np.linalg.inv(enlarge))[:2], photo.shape[:2])
    return cv2.resize(large, (SIDE, SIDE), interpolation=cv2.INTER_AREA), truth


def disc(path: Path) -> Array:
    photo, side = read_image(path), SIDE * OVERSAMPLING
    if min(photo.shape[:2]) < SIDE:
        raise InputError(f"{path} is too small: each side needs {SIDE} pixels")
    square = cv2.getRectSubPix(
        photo, [min(photo.shape[:2])] * 2, [n / 2 for n in photo.shape[1::-1]]
    )
    inside = cv2.circle(np.zeros((side, side), np.uint8), [side // 2] * 2, side // 2 - 16, (1,), -1)
    return cv2.resize(square, (side, side), interpolation=cv2.INTER_CUBIC) * inside[..., None]


def misses(method: Method, photos: list[Array], changes: list[Change]) -> list[Array]:
    """For each change, how far in x and y each correct match lies from the truth."""
    found: list[list[Array]] = [[] for _ in changes]
    for photo in photos:
        xy_a, rows_a = as_arrays(*method(view(photo, (0, 1, (0, 0)))[0]))
        for each, change in zip(found, changes, strict=True):
            image, truth = view(photo, change)
            a, b = mutual_matches(xy_a, rows_a, *as_arrays(*method(image)))
            miss = b - transfer(truth, a)
            each.append(miss[np.linalg.norm(miss, axis=1) < 3])
    return list(map(np.concatenate, found))


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    photos = list(map(disc, arguments.photos))
    # The first and last are off by a little, since an unchanged image matches itself wholly.
    degrees = np.linspace(0, 360, arguments.steps + 1).clip(1, 359)
    zooms = np.geomspace(1 / 4, 4, arguments.steps + 1)
    figure = Figure((10, 3.6), layout="constrained")
    turning, zooming = figure.subplots(1, 2, sharey=True)
    results, table = {}, {}
    for name in arguments.methods:
        method = create_method(name, arguments.keypoints, arguments.weights, arguments.device)
        turns: list[Change] = [(angle, 1, (0.4, 0.3)) for angle in degrees]
        scales: list[Change] = [(1, zoom, (0.4, 0.3)) for zoom in zooms]
        by_turn, by_zoom = (
            [len(each) / len(photos) for each in misses(method, photos, changes)]
            for changes in (turns, scales)
        )
        *shifted, half_turn = misses(
            method, photos, [*((0, 1, shift) for shift in SHIFTS), (180, 1, SHIFTS[0])]
        )
        error = np.median(np.linalg.norm(np.concatenate(shifted), axis=1))
        # A half turn doubles a bias that a shift would hide.
        bias = np.linalg.norm(half_turn.mean(0)) / 2 if len(half_turn) > 100 else np.nan
        results[name] = {"rotation": by_turn, "zoom": by_zoom, "error": error, "bias": bias}
        table[name] = {
            "Fewest correct, any angle": f"{min(by_turn):.0f}",
            "Zoom 1/4": f"{by_zoom[0]:.0f}",
            "Zoom 4": f"{by_zoom[-1]:.0f}",
            "Shift error, px": f"{error:.3f}",
            "Bias, px": f"{bias:.3f}",
        }
        turning.plot(degrees, by_turn, label=name)
        zooming.plot(zooms, by_zoom)
    print_table("Method", table)
    turning.set(xlabel="rotation, degrees", ylabel="correct matches", xticks=range(0, 361, 45))
    zooming.set_xscale("log", base=2)
    zooming.set_xticks([0.25, 0.5, 1, 2, 4], ["1/4", "1/2", "1", "2", "4"])
    zooming.set_xlabel("zoom")
    figure.legend(loc="outside right center")
    return results, figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+", help="large photos")
    parser.add_argument("--steps", type=int, default=24, help="along each curve")
    add_method_arguments(parser)
    run_benchmark("invariance", parser, measure)
