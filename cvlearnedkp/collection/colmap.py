"""A COLMAP database of a folder's keypoints and verified matches, ready for the mapper."""

import functools
import itertools
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arguments import choice, whole_number
from ..detector import Detector, default_detector
from ..errors import InputError
from ..extras import import_extra
from ..files import check_output, replacing
from ..progress import Progress, reported, silent
from ..threads import map_in_order
from ..verified import Described, verified_matches
from .extraction import CLUSTER_TASKS, Report, extract_all, image_names

PAIRINGS = ("exhaustive", "sequential")
BLOCK = 6  # A task matches up to this many images with as many others, and carries each once.

type Pair = tuple[int, int]  # COLMAP's image ids.


class _View(NamedTuple):
    camera: Any
    described: Described


def write_colmap_database(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    pairing: str = "exhaustive",
    overlap: int = 10,
    single_camera: bool = False,
    detector: Detector | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write a new database for COLMAP's mapper, from the images in and below `folder`.

    Args:
        folder: The images.
        output: The database, which must not exist.
        pairing: "exhaustive" matches every pair; "sequential" follows the order of the names.
        overlap: With "sequential", how many later images each is matched with.
        single_camera: All images share one camera. Otherwise COLMAP decides by their EXIF data.
        detector: From `create_detector`, for another budget or model.
        executor: Where images and pairs are processed. By default, on this machine's cores.
        progress: Called with a stage's name, the steps done in it and its number of steps.
    """
    pycolmap = import_extra("pycolmap", "collections")
    folder, output, detector = Path(folder), Path(output), default_detector(detector)
    report, progress = Report(), progress or silent
    sequential = choice(pairing, "pairing", PAIRINGS) == "sequential"
    reach = whole_number(overlap, "overlap", 1) if sequential else None
    names = image_names(folder, report)
    check_output(output, ())
    _refuse_existing(output)

    described = {}
    results = extract_all(folder, names, detector, executor)
    for name, result in zip(reported(names, "extracting", progress), results, strict=True):
        if isinstance(result, str):
            report.unreadable[name] = result
        else:
            described[name] = Described.of(result.features)
    if not described:
        raise InputError(f"no image could be used: {next(iter(report.unreadable.values()))}")

    # In a folder of its own, because SQLite keeps journals beside a database.
    with (
        replacing(output) as draft,
        tempfile.TemporaryDirectory(prefix=".", dir=draft.parent) as scratch,
        _database_errors(),
    ):
        path = Path(scratch) / "database.db"
        pycolmap.Database.open(path).close()
        mode = pycolmap.CameraMode.SINGLE if single_camera else pycolmap.CameraMode.AUTO
        progress("reading cameras", 0, 1)
        pycolmap.import_images(path, folder, mode, list(described))
        with pycolmap.Database.open(path) as database:
            views = _write_keypoints(database, described, report)
            _write_matches(database, views, reach, detector.device, executor, progress, report)
        _refuse_existing(output)
        path.rename(draft)
    return report


@contextmanager
def _database_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not re.search("SQLite|database", str(error)):
            raise
        raise OSError(f"the disk may be full: {' '.join(str(error).split())}") from error


def _refuse_existing(output: Path) -> None:
    if output.exists():
        raise InputError(f"{output} exists, and a database is never overwritten; choose a new name")


def _write_keypoints(
    database: Any, described: dict[str, Described], report: Report
) -> dict[int, _View]:
    images, views = {image.name: image for image in database.read_all_images()}, {}
    for name, each in described.items():
        if name not in images:
            report.unreadable[name] = (
                f"COLMAP refused {name}: it cannot read the format, or the camera has another size"
            )
            continue
        x, y, size, angle = each.frames.T
        # COLMAP puts the first pixel's centre at 0.5, and takes a radius and radians.
        keypoints = np.column_stack([x + 0.5, y + 0.5, size / 2, np.radians(angle)])
        database.write_keypoints(images[name].image_id, keypoints)
        views[images[name].image_id] = _View(database.read_camera(images[name].camera_id), each)
        report.written.append(name)
    return views


def _write_matches(
    database: Any,
    views: dict[int, _View],
    reach: int | None,
    device: str,
    executor: Executor | None,
    progress: Progress,
    report: Report,
) -> None:
    blocks = list(_blocks(list(views), reach or len(views)))
    tasks = ((pairs, {image: views[image] for pair in pairs for image in pair}) for pairs in blocks)
    results = map_in_order(
        functools.partial(_match_block, device), tasks, executor, CLUSTER_TASKS if executor else 0
    )
    for pairs, found in zip(reported(blocks, "matching", progress), results, strict=True):
        for pair, (matches, geometry) in zip(pairs, found, strict=True):
            database.write_matches(*pair, matches)
            database.write_two_view_geometry(*pair, geometry)
            report.matched_pairs += len(geometry.inlier_matches) > 0


def _blocks(images: list[int], reach: int) -> Iterator[list[Pair]]:
    """Each image with the `reach` that follow it, in blocks that share their images."""
    for start in range(0, len(images), BLOCK):
        row: dict[int, list[Pair]] = defaultdict(list)
        for i, step in itertools.product(
            range(start, start + BLOCK), range(1, min(reach, len(images)) + 1)
        ):
            if i + step < len(images):
                row[(i + step) // BLOCK].append((images[i], images[i + step]))
        yield from row.values()


def _match_block(
    device: str, task: tuple[list[Pair], dict[int, _View]]
) -> list[tuple[NDArray[np.uint32], Any]]:
    pycolmap = import_extra("pycolmap", "collections")
    options = pycolmap.TwoViewGeometryOptions(ransac={"random_seed": 0})
    pairs, views = task
    results = []
    for pair in pairs:
        a, b = (views[image] for image in pair)
        found = verified_matches(a.described, b.described, device)
        matches = np.column_stack([found.query, found.train]).astype(np.uint32)
        xy_a, xy_b = (view.described.frames[:, :2].astype(float) + 0.5 for view in (a, b))
        geometry = pycolmap.estimate_two_view_geometry(
            a.camera, xy_a, b.camera, xy_b, matches, options
        )
        results.append((matches, geometry))
    return results
