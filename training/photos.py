"""A folder of photos as a cache of variants, each with the teacher's labels."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from tqdm import tqdm

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import list_images, read_image, replacing
from cvlearnedkp.sensors import sensor_grey

from .aligned import aligned_pairs
from .teacher import Teacher
from .warps import Array

LONGEST_SIDE = 640
SHORTEST_SIDE = 64
HELD_OUT = slice(39, None, 40)  # The photos, in order of their paths, that are kept for validation.
# (mirrored, quarter turns, zoom). The teacher is not invariant to these, so each is new data.
VARIANTS = ((False, 0, 1.0), (True, 1, 0.7), (True, 2, 1.0), (False, 3, 0.7))


class Photo(NamedTuple):
    image: NDArray[np.uint8]  # BGR
    xy: NDArray[np.float32]  # The teacher's keypoints; none without a teacher.
    descriptors: NDArray[np.float16]
    other: NDArray[np.uint8] | None = None  # Another sensor's aligned image, in grey.


def load_photo(path: Path) -> Photo:
    return Photo(**load_file(path))


def prepare_photos(
    folder: Path, cache: Path, teacher: Teacher | None, aligned: bool = False
) -> list[list[Path]]:
    """The cached variants of each usable photo or aligned pair. Others are named and left out."""
    scenes = aligned_pairs(folder) if aligned else list(zip(sorted(list_images(folder))))
    cache.mkdir(parents=True, exist_ok=True)
    labels = teacher.identity if teacher else "unlabelled"
    photos = []
    for sources in tqdm(scenes, "preparing photos", unit="photo", disable=None):
        try:
            key = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
            paths = [cache / f"{key}-{i}-{labels}.safetensors" for i in range(len(VARIANTS))]
            missing = [index for index, path in enumerate(paths) if not path.exists()]
            images = _read(*sources) if missing else []
        except (InputError, OSError) as error:
            tqdm.write(f"left out: {error}")
            continue
        for index in missing:
            image, *other = (_variant(each, *VARIANTS[index]) for each in images)
            unlabelled = np.empty((0, 2), np.float32), np.empty((0, 128), np.float16)
            xy, descriptors = teacher.label(image) if teacher else unlabelled
            arrays: list[Array] = [image, xy, descriptors, *other]
            with replacing(paths[index]) as draft:
                save_file(dict(zip(Photo._fields, arrays, strict=False)), draft)
        photos.append(paths)
    if not photos:
        raise InputError(f"{folder} holds no usable photos")
    return photos


def _read(source: Path, other: Path | None = None) -> list[NDArray[np.uint8]]:
    images = [read_image(source), *([read_image(other, sensor_grey)] if other else [])]
    height, width = images[0].shape[:2]
    if min(height, width) * _fit(images[0]) < SHORTEST_SIDE:
        raise InputError(f"{source} is too small or too narrow at {width}x{height}")
    if images[-1].shape[:2] != (height, width):
        raise InputError(f"{source} and {other} differ in size, so they are not aligned")
    return images


def _fit(image: NDArray[np.uint8]) -> float:
    return min(1, LONGEST_SIDE / max(image.shape[:2]))


def _variant(
    image: NDArray[np.uint8], mirrored: bool, turns: int, zoom: float
) -> NDArray[np.uint8]:
    size = [round(side * zoom * _fit(image)) for side in image.shape[1::-1]]
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(
        np.rot90(resized[:, ::-1] if mirrored else resized, turns), np.uint8
    )
