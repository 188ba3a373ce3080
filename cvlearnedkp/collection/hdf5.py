"""A folder's features in hloc's HDF5 layout."""

import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from ..detector import Detector, default_detector
from ..errors import InputError
from ..extras import import_extra
from ..files import check_output, read_bytes, replacing
from ..progress import Progress, reported, silent
from .extraction import Extracted, Report, extract_all, image_names

FORMAT_VERSION = 1
_FORMAT_KEY = "cvlearnedkp_format"


def write_features(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    detector: Detector | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write the features of each image in and below `folder` to an HDF5 file that hloc reads.

    Run again, it does only the images that are new or changed, or that an interruption left.

    Args:
        folder: The images.
        output: The file to create or extend.
        detector: From `create_detector`, for another budget or model.
        executor: Where images are processed. By default, on this machine's cores.
        progress: Called with a stage's name, the steps done in it and its number of steps.
    """
    h5py = import_extra("h5py", "collections")
    folder, output, detector = Path(folder), Path(output), default_detector(detector)
    report, progress = Report(), progress or silent
    names = image_names(folder, report)
    check_output(output, (folder / name for name in names))
    identity = {
        "model": detector.model_identity,
        "nfeatures": detector.getNFeatures(),
        "upright": int(detector.upright),
        "contrast_threshold": detector.getContrastThreshold(),
    }
    stored = _stored_digests(h5py, output, identity, names) if output.exists() else {}
    digests = _digests(folder, reported(names, "checking", progress), report)

    # A kill can corrupt an HDF5 file that is open for writing. So each image's features first go
    # to a small file of their own, named for what they were made from.
    staging = output.with_name(output.name + ".partial")
    maker = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    staged = {
        name: staging / f"{maker}-{digest}.npz"
        for name, digest in digests.items()
        if stored.get(name) != digest
    }
    todo = [name for name, path in staged.items() if not path.exists()]
    report.reused = sorted(digests.keys() - set(todo))
    results = extract_all(folder, todo, detector, executor)
    for name, result in zip(reported(todo, "extracting", progress), results, strict=True):
        if isinstance(result, str):
            report.unreadable[name] = result
            del staged[name]
            continue
        staging.mkdir(exist_ok=True)
        with replacing(staged[name]) as draft:
            np.savez(draft, **_datasets(result))
        report.written.append(name)
    if not report.written and not report.reused:
        raise InputError(f"no image could be used: {next(iter(report.unreadable.values()))}")

    if staged:
        with replacing(output) as draft:
            if output.exists():
                shutil.copyfile(output, draft)
            modes = ("r+", "r+") if output.exists() else ("w+", "w")
            with _PatientFile(draft, modes[0]) as disk, h5py.File(disk, modes[1]) as file:
                file.attrs.update({_FORMAT_KEY: FORMAT_VERSION, **identity})
                for name in reported(list(staged), "writing", progress):
                    _write_group(file, name, staged[name], digests[name])
                    disk.check()
    _clear(staging, maker)
    return report


class _PatientFile(io.FileIO):
    """Holds back a failed write until `check`, because HDF5 ignores some and crashes on others."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self._failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = error
            return 0

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def __exit__(self, *raised: Any) -> None:
        super().__exit__(*raised)
        self.check()


def _digests(folder: Path, names: Iterable[str], report: Report) -> dict[str, str]:
    digests = {}
    for name in names:
        try:
            digests[name] = hashlib.sha256(read_bytes(folder / name)).hexdigest()[:32]
        except InputError as error:
            report.unreadable[name] = str(error)
    return digests


def _stored_digests(
    h5py: Any, path: Path, identity: dict[str, Any], names: list[str]
) -> dict[str, str]:
    """The digests of the images in an existing file, which must hold features like ours."""
    try:
        with h5py.File(path, "r") as file:
            attributes = dict(file.attrs)
            digests = {name: file[name].attrs.get("sha256") for name in names if name in file}
    except (OSError, KeyError) as error:
        raise InputError(f"{path} exists but cannot be read as HDF5: {error}") from error
    if _FORMAT_KEY not in attributes:
        raise InputError(f"{path} was written by another program; choose another output")
    if attributes[_FORMAT_KEY] > FORMAT_VERSION:
        raise InputError(f"{path} has format {attributes[_FORMAT_KEY]}; upgrade cvlearnedkp")
    for key, value in identity.items():
        if attributes.get(key) != value:
            raise InputError(
                f"{path} holds features made with {key} {attributes.get(key)}, not {value}; "
                "use the same model and settings, or choose another output"
            )
    return digests


def _datasets(extracted: Extracted) -> dict[str, Any]:
    features = extracted.features
    return {
        "keypoints": features.xy,
        "descriptors": features.descriptors.T.astype(np.float16),  # As hloc stores them.
        "scores": features.score,
        "scales": features.size,
        "oris": features.angle,
        "image_size": np.array(extracted.size),
    }


def _write_group(file: Any, name: str, staged: Path, digest: str) -> None:
    if name in file:
        del file[name]
    group = file.create_group(name)
    with np.load(staged) as arrays:
        group.update(arrays)
    group.attrs["sha256"] = digest
    group["keypoints"].attrs["uncertainty"] = 1.0  # Pixels; hloc's triangulation reads it.


def _clear(staging: Path, maker: str) -> None:
    """Remove this run's files, and drafts that a kill left, but nothing else."""
    for path in (*staging.glob(f"{maker}-*.npz"), *staging.glob(".????????????.npz")):
        path.unlink()
    if staging.is_dir() and not any(staging.iterdir()):
        staging.rmdir()
