"""Zip archives with a versioned JSON header, in which models are stored. They hold no code."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .files import replacing
from .limits import MAX_MODEL_BYTES

SHIPPED = Path(__file__).parent / "models"
# What zipfile, json and NumPy raise for damage, and what wrong fields in a header lead to.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)


def write_archive(
    path: Path, entries: Mapping[str, bytes | str | NDArray[Any]], compress: bool = False
) -> None:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in entries.items():
            if isinstance(content, np.ndarray):
                np.save(buffer := io.BytesIO(), content, allow_pickle=False)
                content = buffer.getvalue()
            # A bare ZipInfo has a fixed date, so equal contents give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED * compress)
        if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
            raise InputError(_too_large(path))


@contextmanager
def read_archive(
    path: Path, kind: str, header_name: str, newest_format: int
) -> Iterator[tuple[dict[str, Any], zipfile.ZipFile]]:
    """Yield the header and the archive. Whatever goes wrong in the block is reported as damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
                raise InputError(_too_large(path))
            header = json.loads(archive.read(header_name))
            if header["format"] > newest_format:
                raise InputError(
                    f"{path} has {kind} format {header['format']}, and this release reads up to "
                    f"{newest_format}; upgrade cvlearnedkp"
                )
            yield header, archive
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not a cvlearnedkp {kind}: {error}") from error


def read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)


def find_model(model: object, shipped: Mapping[str, Path]) -> Path:
    """The file of a shipped model's name, or of any model's path."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a name or a path, not {type(model).__name__}")
    path = shipped.get(model, Path(model)) if isinstance(model, str) else Path(model)
    if not os.path.isfile(path):
        names = ", ".join(shipped)
        raise InputError(f"model '{model}' is neither a file nor a shipped model ({names})")
    return path


def lasting_name(model: str | os.PathLike[str], suffix: str) -> str:
    """What opens the same model from any working folder."""
    return str(model) if model in shipped_files(suffix) else os.path.abspath(model)


@cache
def shipped_files(suffix: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob(f"*{suffix}"))}


def _too_large(path: Path) -> str:
    return f"{path} is over the limit of {MAX_MODEL_BYTES >> 20} MB for a model"
