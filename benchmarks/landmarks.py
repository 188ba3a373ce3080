"""Make pairs for benchmarks.accuracy in which a building is far off, or behind a crowd."""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cvlearnedkp import InputError
from cvlearnedkp.files import read_image, write_image
from cvlearnedkp.panorama.warping import resize_matrix

from .pairs import Array, PosePair, load_sets

# No photo serves twice in a pair, so that only the building can match.
PHOTOS_PER_PAIR = 3


@dataclass(frozen=True)
class Change:
    zooms: tuple[float, float]  # The range of the second view's reduction.
    people: int = 0  # In each view.


SETS = {"far": Change((1.5, 2.3)), "farther": Change((2.3, 3.5)), "crowded": Change((1, 3), 14)}


def from_afar(
    rng: np.random.Generator, image: Array, zoom: float, surroundings: Array
) -> tuple[Array, Array]:
    """The image reduced and set into another photo of its size, and the homography to there."""
    size = np.array(image.shape[1::-1])
    width, height = np.ceil(size / zoom).astype(int).tolist()
    x, y = rng.integers(size - (width, height), endpoint=True)
    view = cv2.resize(surroundings, size.tolist(), interpolation=cv2.INTER_AREA)
    reduced = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    view[y : y + height, x : x + width] = reduced
    homography = resize_matrix(size.tolist(), (width, height))
    homography[:2, 2] += x, y
    return view, homography


def behind_people(rng: np.random.Generator, image: Array, people: int, clothes: Array) -> Array:
    """Upright ovals of another photo cover parts of the image, most of them in its lower half."""
    height, width = image.shape[:2]
    covered = np.zeros((height, width), np.uint8)
    for _ in range(people):
        centre = rng.uniform((0, 0.65 * height), (width, height))
        size = rng.uniform((0.06, 0.18), (0.15, 0.47)) * height
        cv2.ellipse(covered, (centre.tolist(), size.tolist(), 0), (1,), cv2.FILLED)
    clothes = cv2.resize(clothes, (width, height), interpolation=cv2.INTER_AREA)
    return np.where(covered[..., None], clothes, image)


def write_set(pairs: list[PosePair], others: list[Array], change: Change, folder: Path) -> None:
    rng, entries = np.random.default_rng(0), []
    folder.mkdir(parents=True)
    for index, pair in enumerate(pairs):
        chosen = rng.choice(len(others), PHOTOS_PER_PAIR, replace=False)
        surroundings, *crowds = (others[each] for each in chosen)
        zoom = np.exp(rng.uniform(*np.log(change.zooms)))
        distant, homography = from_afar(rng, read_image(pair.b), zoom, surroundings)
        files = {side: f"{index}{side}.png" for side in "ab"}
        for side, view, clothes in zip("ab", (read_image(pair.a), distant), crowds, strict=True):
            write_image(folder / files[side], behind_people(rng, view, change.people, clothes))
        cameras = {"Ka": pair.Ka, "Kb": homography @ pair.Kb, "R": pair.R, "t": pair.t}
        entries.append(files | {name: value.tolist() for name, value in cameras.items()})
    (folder / "pairs.json").write_text(json.dumps(entries))


def write_sets(source: Path, photos: list[Path], output: Path) -> None:
    sets = load_sets(source).values()
    pairs = [pair for listed in sets for pair in listed if isinstance(pair, PosePair)]
    if not pairs:
        raise InputError(f"no pair in {source} has the cameras Ka, Kb, R and t")
    if len(photos) < PHOTOS_PER_PAIR:
        raise InputError(f"give at least {PHOTOS_PER_PAIR} photos of other scenes")
    if output.exists():
        raise InputError(f"{output} exists; remove it, or choose another --output")
    others = [read_image(path) for path in photos]
    for name, change in SETS.items():
        write_set(pairs, others, change, output / name)
    print(f"wrote {len(SETS)} sets of {len(pairs)} pairs in {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a pairs.json with cameras")
    parser.add_argument("photos", type=Path, nargs="+", help="each of a different, unrelated scene")
    parser.add_argument(
        "--output", type=Path, default=Path("results/landmarks"), help="default: %(default)s"
    )
    arguments = parser.parse_args()
    try:
        write_sets(arguments.folder, arguments.photos, arguments.output)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
