"""Cases for stitching, collections, and each command as a whole process."""

import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2

from cvlearnedkp import create_detector, create_stitcher, write_colmap_database, write_features
from cvlearnedkp.files import write_image

from . import with_sift
from .cases import FULL_HD, VGA, Call, Case, Inputs, Size, label

PHOTO = 800, 640
FRAMES = 4
_runs = itertools.count()


def _saved(inputs: Inputs, size: Size) -> Path:
    folder = inputs.folder / label(size)
    folder.mkdir(exist_ok=True)
    for index, view in enumerate(inputs.views(size, FRAMES)):
        write_image(folder / f"{index}.jpg", view)
    return folder


def _afresh(inputs: Inputs, suffix: str, call: Callable[..., object], *arguments: object) -> Call:
    """The call with a new output file after its arguments, so that nothing is reused."""
    return lambda: call(*arguments, str(inputs.folder / f"{next(_runs)}{suffix}"))


def _python(*arguments: object) -> None:
    # A status of 1 only says that nothing was found.
    finished = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True
    )
    if finished.returncode > 1 or "Traceback" in finished.stderr:
        raise RuntimeError(finished.stderr)


def tasks(inputs: Inputs) -> Iterator[Case]:
    for size in filter(inputs.fits, (VGA, FULL_HD)):
        views, mode = inputs.views(size, FRAMES), cv2.Stitcher_SCANS
        rival = {"cv2.Stitcher": partial(cv2.Stitcher.create(mode).stitch, views)}
        ours = partial(create_stitcher(mode).stitch, views)
        yield Case(f"`stitch`, {FRAMES} of {label(size)}", ours, rival)
    folder, detector = _saved(inputs, PHOTO), create_detector(with_sift.BUDGET)
    for write, suffix, name, script in (
        (write_features, ".h5", "SIFT", with_sift.extract),
        (write_colmap_database, ".db", "COLMAP", with_sift.colmap),
    ):
        yield Case(
            f"`{write.__name__}`, {FRAMES} of {label(PHOTO)}",
            _afresh(inputs, suffix, partial(write, detector=detector), folder),
            {name: _afresh(inputs, suffix, script, str(folder))},
        )


def commands(inputs: Inputs) -> Iterator[Case]:
    folder = _saved(inputs, PHOTO)
    pair, budget = (folder / "0.jpg", folder / "1.jpg"), ("--nfeatures", with_sift.BUDGET)
    ours, script = partial(_python, "-m", "cvlearnedkp"), partial(_python, with_sift.__file__)
    name = f"`cvlearnedkp match`, {label(PHOTO)}"
    yield Case(name, partial(ours, "match", *pair), {"SIFT": partial(script, "match", *pair)})
    for command, sources, options, suffix, rival in (
        ("match", pair, (), ".png", "SIFT"),
        ("stitch", [folder], ["--mode", "scans"], ".jpg", "cv2.Stitcher"),
        ("extract", [folder], budget, ".h5", "SIFT"),
        ("colmap", [folder], budget, ".db", "COLMAP"),
    ):
        yield Case(
            f"`cvlearnedkp {command} -o`, {label(PHOTO)}",
            _afresh(inputs, suffix, ours, command, *sources, *options, "-o"),
            {rival: _afresh(inputs, suffix, script, command, *sources)},
        )
    yield Case("`cvlearnedkp parts -o`", _afresh(inputs, ".png", ours, "parts", *pair, "-o"), {})
    yield Case("`cvlearnedkp info`", partial(ours, "info"), {})
