"""Reading photos, and writing files so that a failure leaves the earlier one whole."""

import errno
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .images import as_bgr
from .limits import check_image_size

type Convert = Callable[[object], NDArray[np.uint8]]

IMAGE_SUFFIXES = frozenset(
    [
        ".avif",
        ".heic",
        ".bmp",
        ".jp2",
        ".jpeg",
        ".jpg",
        ".pgm",
        ".png",
        ".ppm",
        ".tif",
        ".tiff",
        ".webp",
    ]
)


def list_images(folder: Path, pattern: str = "**/*") -> list[Path]:
    """The image files in and below `folder`, without hidden ones. "2.jpg" precedes "10.jpg"."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    found = (
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in IMAGE_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    return sorted(found, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(24), str(p)), p))


def read_image(path: Path, convert: Convert = as_bgr) -> NDArray[np.uint8]:
    """An image turned upright by its EXIF tag, and reduced to 8 bits by `convert`."""
    # cv2.imread crashes on names that are not valid Unicode, and hides why a read failed.
    return decode_image(read_bytes(path), str(path), convert)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_json(path: Path) -> Any:
    try:
        # Given bytes, json takes UTF-8, UTF-16 and UTF-32, with or without a byte order mark.
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def decode_image(data: bytes, name: str, convert: Convert, flags: int = 0) -> NDArray[np.uint8]:
    try:
        return convert(_decoded(data, flags))
    except InputError as error:
        raise InputError(f"cannot read {name}: {error}") from error


def _decoded(data: bytes, flags: int) -> object:
    import imagesize  # Only what reads files needs it.

    # A small file can stand for gigabytes of pixels, and OpenCV has no way to ask first.
    check_image_size(*imagesize.get(io.BytesIO(data)))
    try:
        # At full depth, because OpenCV's own reduction leaves 12-bit data nearly black.
        flags |= cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        image = None
    if image is None:
        raise InputError("it is damaged, or not an image that OpenCV decodes")
    return image


def check_image_output(path: Path, inputs: Iterable[Path]) -> None:
    if not (path.suffix.isascii() and cv2.haveImageWriter(path.suffix)):
        raise InputError(f"cannot write {path}: end its name with an image type, such as .png")
    check_output(path, inputs)


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"the output {path} is one of the inputs; choose another name")


def write_image(path: Path, image: cv2.typing.MatLike) -> None:
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        height, width = image.shape[:2]
        raise InputError(f"cannot write {path}: {path.suffix} cannot hold {width}x{height} pixels")
    with replacing(path) as draft:
        draft.write_bytes(data.tobytes())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to; that file takes the place of `path` if the block succeeds."""
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}{''.join(target.suffixes[-2:])}")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OSError(error.errno or errno.EIO, f"cannot write {path}: {cause}") from error
    finally:
        draft.unlink(missing_ok=True)
