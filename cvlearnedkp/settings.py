"""Settings in OpenCV's YAML, XML and JSON files, for `read` and `write`."""

import gzip
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import cv2

from .arguments import whole_number
from .errors import InputError
from .files import replacing

type Value = int | float | str
FORMAT_VERSION = 1
_FORMAT_KEY = "cvlearnedkpFormat"


def write_settings(target: object, name: str | None, settings: Mapping[str, Value]) -> None:
    """Write to a file by name, or under `name` in an open `cv2.FileStorage`."""
    if isinstance(target, cv2.FileStorage) and target.isOpened() and name:
        target.startWriteStruct(name, cv2.FileNode_MAP)
        _write_entries(target, settings)
        target.endWriteStruct()
    elif isinstance(target, str | os.PathLike):
        path = Path(target)
        # In memory, because FileStorage does not report a write that fails.
        kind = Path(path.name.lower().removesuffix(".gz")).suffix
        kind = kind if kind in (".xml", ".json") else ".yml"
        storage = cv2.FileStorage(kind, cv2.FileStorage_WRITE | cv2.FileStorage_MEMORY)
        _write_entries(storage, settings)
        try:
            with replacing(path) as draft, _opener(path)(draft, "wt", encoding="utf-8") as file:
                file.write(storage.releaseAndGetString())
        except OSError as error:
            raise InputError(str(error.strerror)) from error
    else:
        raise InputError("write takes a file name, or an open cv2.FileStorage and a name")


def _opener(path: Path) -> Callable[..., IO[str]]:
    return gzip.open if path.suffix == ".gz" else open


def _write_entries(storage: cv2.FileStorage, settings: Mapping[str, Value]) -> None:
    for key, value in {_FORMAT_KEY: FORMAT_VERSION, **settings}.items():
        # FileStorage garbles quotes, brackets and some non-ASCII text, so text is URL-quoted.
        storage.write(key, quote(os.fsencode(value)) if isinstance(value, str) else value)


def read_settings(source: object, current: Mapping[str, Value]) -> dict[str, Any]:
    """The `current` settings, updated from a file or a `cv2.FileNode`."""
    stored = _read(source)
    if unknown := stored.keys() - current.keys():
        raise InputError(f"unknown settings: {', '.join(sorted(unknown))}")
    return {**current, **stored}


def _read(source: object) -> dict[str, Value]:
    if isinstance(source, cv2.FileNode):
        return _read_entries(source, "the node")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"read takes a file name or a cv2.FileNode, not {type(source).__name__}")
    storage = cv2.FileStorage()
    try:
        with _opener(Path(source))(source, "rt", encoding="utf-8-sig") as file:
            text = file.read().strip() + "\n"
        storage.open(text, cv2.FileStorage_READ | cv2.FileStorage_MEMORY)
    except (OSError, EOFError, UnicodeError, cv2.error) as error:
        raise InputError(f"cannot read settings from {source}: {error}") from error
    return _read_entries(storage.root(), str(source))


def _read_entries(node: cv2.FileNode, origin: str) -> dict[str, Value]:
    if not node.isMap():
        raise InputError(f"{origin} holds no settings")
    entries: dict[str, Value] = {}
    for key in node.keys():  # noqa: SIM118
        child = node.getNode(key)
        if child.isString():
            entries[key] = unquote(child.string(), errors="surrogateescape")
        elif child.isInt() or child.isReal():
            entries[key] = int(child.real()) if child.isInt() else child.real()
        else:
            raise InputError(f"the setting '{key}' in {origin} is neither a number nor text")
    version = whole_number(entries.pop(_FORMAT_KEY, FORMAT_VERSION), _FORMAT_KEY, 1)
    if version > FORMAT_VERSION:
        raise InputError(f"{origin} has settings format {version}; upgrade cvlearnedkp")
    return entries
