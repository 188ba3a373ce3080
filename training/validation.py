"""Make pairs for benchmarks.accuracy from the photos that training leaves out."""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import write_image
from cvlearnedkp.panorama.warping import resize_matrix

from . import lighting
from .command import run_command
from .photos import HELD_OUT, load_photo, prepare_photos
from .warps import Array, rotation

PAIRS_PER_PHOTO = 3
# The ranges of tilt and of zoom, and the strength of the change in light.
SETS = {
    "tilted": ((2, 3.2), (1, 1.2), 0.4),
    "zoomed": ((1, 1.3), (1.5, 3.5), 0.4),
    "relit": ((1, 1.3), (1, 1.2), 1.0),
}


def _view(rng: np.random.Generator, photo: Array, linear: Array, strength: float) -> list[Array]:
    """The whole photo under a 2x2 map and new light, and the homography to it."""
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * photo.shape[1::-1] @ linear.T
    homography = np.eye(3)
    homography[:2] = np.column_stack([linear, -corners.min(0)])
    # Rendering at four times the size keeps reduced texture from aliasing.
    enlarged = resize_matrix((1, 1), (4, 4))[:2] @ homography
    size = np.ceil(np.ptp(corners, axis=0)).astype(int)
    grey = lighting.random_grey(rng, photo, strength)
    large = cv2.warpAffine(grey, enlarged, (4 * size).tolist(), borderValue=(0.5,))
    view = cv2.resize(large, size.tolist(), interpolation=cv2.INTER_AREA)
    return [lighting.photograph(rng, lighting.relight(rng, view, strength), strength), homography]


def write_sets(photos: list[Array], output: Path) -> None:
    rng = np.random.default_rng(0)
    for name, (tilts, zooms, strength) in SETS.items():
        (output / name).mkdir(parents=True, exist_ok=True)
        pairs = []
        for index, photo in enumerate(photos * PAIRS_PER_PHOTO):
            turn, axis = map(rotation, rng.uniform(0, 2 * np.pi, 2))
            linear = turn @ np.diag([1, 1 / rng.uniform(*tilts)]) @ axis / rng.uniform(*zooms)
            a, to_a = _view(rng, photo, linear, strength)
            b, to_b = _view(rng, photo, np.eye(2), strength)
            files = {"a": f"{index}a.png", "b": f"{index}b.png"}
            write_image(output / name / files["a"], a)
            write_image(output / name / files["b"], b)
            pairs.append({**files, "H": (to_b @ np.linalg.inv(to_a)).tolist()})
        (output / name / "pairs.json").write_text(json.dumps(pairs))


def _run(arguments: argparse.Namespace) -> None:
    held_out = prepare_photos(arguments.photos, arguments.cache, None)[HELD_OUT]
    if not held_out:
        raise InputError(f"training leaves no photo out of fewer than {HELD_OUT.step}")
    write_sets([load_photo(variants[0]).image for variants in held_out], arguments.output)
    print(f"wrote {len(SETS)} sets of pairs in {arguments.output}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m training.validation", description=__doc__)
    parser.add_argument("photos", type=Path, help="the folder that the model is trained on")
    parser.add_argument("-o", "--output", type=Path, default="runs/validation")
    parser.add_argument("--cache", type=Path, default="runs/cache")
    run_command(_run, parser.parse_args(argv))


if __name__ == "__main__":
    main()
