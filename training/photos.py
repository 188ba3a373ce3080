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

from .teacher import Teacher

LONGEST_SIDE = 640
SHORTEST_SIDE = 64
HELD_OUT = slice(39, None, 40)  # The photos, in order of their paths, that are kept for validation.
# (mirrored, quarter turns, zoom). The teacher is not invariant to these, so each is new data.
VARIANTS = ((False, 0, 1.0), (True, 1, 0.7), (True, 2, 1.0), (False, 3, 0.7))


class Photo(NamedTuple):
    image: NDArray[np.uint8]  # BGR
    xy: NDArray[np.float32]  # The teacher's keypoints; none without a teacher.
    descriptors: NDArray[np.float16]


def load_photo(path: Path) -> Photo:
    return Photo(**load_file(path))


def prepare_photos(folder: Path, cache: Path, teacher: Teacher | None) -> list[list[Path]]:
    """The cached variants of each usable photo. Other files are named and left out."""
    cache.mkdir(parents=True, exist_ok=True)
    labels = teacher.identity if teacher else "unlabelled"
    photos = []
    for source in tqdm(sorted(list_images(folder)), "preparing photos", unit="photo", disable=None):
        try:
            key = hashlib.sha256(source.read_bytes()).hexdigest()[:16]
            paths = [cache / f"{key}-{i}-{labels}.safetensors" for i in range(len(VARIANTS))]
            missing = [index for index, path in enumerate(paths) if not path.exists()]
            variants = [_variant(source, *VARIANTS[index]) for index in missing]
        except (InputError, OSError) as error:
            tqdm.write(f"left out: {error}")
            continue
        for index, image in zip(missing, variants, strict=True):
            unlabelled = np.empty((0, 2), np.float32), np.empty((0, 128), np.float16)
            photo = Photo(image, *(teacher.label(image) if teacher else unlabelled))
            with replacing(paths[index]) as draft:
                save_file(photo._asdict(), draft)
        photos.append(paths)
    if not photos:
        raise InputError(f"{folder} holds no usable photos")
    return photos


def _variant(source: Path, mirrored: bool, turns: int, zoom: float) -> NDArray[np.uint8]:
    image = read_image(source)
    height, width = image.shape[:2]
    fit = min(1, LONGEST_SIDE / max(height, width))
    if min(height, width) * fit < SHORTEST_SIDE:
        raise InputError(f"{source} is too small or too narrow at {width}x{height}")
    size = round(width * zoom * fit), round(height * zoom * fit)
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(
        np.rot90(resized[:, ::-1] if mirrored else resized, turns), np.uint8
    )
