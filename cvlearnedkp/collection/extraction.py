"""Extracting features from a folder's images on any executor."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2

from ..detector import Detector
from ..errors import InputError
from ..features import Features
from ..files import decode_image, list_images, read_bytes
from ..threads import map_in_order

CLUSTER_TASKS = 64  # Outstanding on a caller's executor, whose size is unknown.


@dataclass
class Report:
    """What became of each image. Names are relative to the folder."""

    written: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    """Those that an earlier or interrupted run had done."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    matched_pairs: int = 0


class Extracted(NamedTuple):
    size: tuple[int, int]  # Width and height.
    features: Features


def image_names(folder: Path, report: Report) -> list[str]:
    """The names of the folder's images, less those that a database cannot hold."""
    names = [path.relative_to(folder).as_posix() for path in list_images(folder)]
    if not names:
        raise InputError(f"there are no images in {folder}")
    for name in names:
        if name.encode(errors="replace").decode() != name:
            report.unreadable[name] = f"cannot store {name!a}: its name is not valid Unicode"
    return [name for name in names if name not in report.unreadable]


def extract_all(
    folder: Path, names: Sequence[str], detector: Detector, executor: Executor | None
) -> Iterator[Extracted | str]:
    """For each name, its features or the reason why there are none.

    Tasks carry the files' bytes, so workers need no access to the folder.
    """
    jobs = ((name, _contents(folder / name)) for name in names)
    ahead = CLUSTER_TASKS if executor else 0
    return map_in_order(functools.partial(_extract, detector), jobs, executor, ahead)


def _contents(path: Path) -> bytes | str:
    try:
        return read_bytes(path)
    except InputError as error:
        return str(error)


def _extract(detector: Detector, job: tuple[str, bytes | str]) -> Extracted | str:
    name, contents = job
    if isinstance(contents, str):
        return contents
    try:
        # hloc and COLMAP take the pixels as stored, whatever the EXIF tag says.
        image = decode_image(contents, name, detector.as_grey, cv2.IMREAD_IGNORE_ORIENTATION)
    except InputError as error:
        return str(error)
    return Extracted((image.shape[1], image.shape[0]), detector.extract(image))
