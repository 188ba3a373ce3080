"""The model format: a zip archive of `model.json` and ONNX graphs. It holds no code."""

import hashlib
import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError
from .files import replacing

FORMAT_VERSION = 1
SUFFIX = ".cvkp"
GRAPHS = ("dense", "orientation", "offsets", "descriptor")
SHIPPED = Path(__file__).parent / "models"
MAX_BYTES = 256 << 20


class Sample(NamedTuple):
    """One place where a feature map is read, in a keypoint's frame and its level's pixels."""

    map: int
    x: float
    y: float
    spin: float = 0.0  # Radians by which the channels are steered beyond the keypoint's angle.
    pool: int = 1  # Side of the averaging window, in cells of the map. Odd.
    input: int = 0  # Which of the head's inputs receives it.


@dataclass(frozen=True)
class ModelSpec:
    """What the pipeline must know about a model besides its graphs."""

    strides: tuple[int, ...]  # Of each feature map.
    frequencies: tuple[int, ...]  # Of each channel pair; narrower maps use the first few.
    orientation_samples: tuple[Sample, ...]
    descriptor_samples: tuple[Sample, ...]
    blocks: tuple[int, ...]  # Widths of a descriptor's blocks, the widest view first.
    threshold: float  # The least score of a keypoint, as a logit.
    pyramid_step: float = 1.7
    keypoint_size: float = 6.0  # KeyPoint.size on the first level, in pixels.
    reach: int = 64  # No cell of a map depends on pixels further than this from it.
    scale_extrema: bool = False  # A peak must also top the levels next to its own.
    upright: bool = False  # The model has no orientation.
    any_sensor: bool = False  # Images go through `sensor_grey`, whatever their range.

    def __post_init__(self) -> None:
        if not (
            1.1 <= self.pyramid_step <= 4 and self.keypoint_size > 0 and abs(self.threshold) < 99
        ):
            raise ValueError("its pyramid step, keypoint size or threshold is out of range")
        if not isinstance(self.reach, int) or not 0 <= self.reach <= 1024:
            raise ValueError("its reach is not a whole number from 0 to 1024")


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    graphs: dict[str, bytes] = field(hash=False, repr=False)

    @cached_property
    def identity(self) -> str:
        """A digest that differs between models whose descriptors must not be compared."""
        # Without the defaults, so that a new field leaves the identities in users' files valid.
        spec = {k: v for k, v in asdict(self.spec).items() if v != getattr(ModelSpec, k, None)}
        digest = hashlib.sha256(json.dumps(spec, sort_keys=True).encode())
        for name in GRAPHS:
            digest.update(self.graphs[name])
        return digest.hexdigest()[:16]

    def save(self, path: Path, provenance: dict[str, object]) -> None:
        header = {"format": FORMAT_VERSION, "spec": asdict(self.spec), "provenance": provenance}
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            # A bare ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header))
            for name in GRAPHS:
                archive.writestr(zipfile.ZipInfo(f"{name}.onnx"), self.graphs[name])


@cache
def shipped_models() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


def load_model(model: str | os.PathLike[str]) -> Model:
    """Load a shipped model by name, or any model by path."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a name or a path, not {type(model).__name__}")
    if model in shipped_models():
        return _load_shipped(str(model))
    if not Path(model).is_file():
        names = ", ".join(shipped_models())
        raise InputError(f"model '{model}' is neither a file nor a shipped model ({names})")
    return _read(Path(model))


@cache
def _load_shipped(name: str) -> Model:
    return _read(SHIPPED / f"{name}{SUFFIX}")


def _read(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a model")
            header = json.loads(archive.read("model.json"))
            if header["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {header['format']}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade cvlearnedkp"
                )
            graphs = {name: archive.read(f"{name}.onnx") for name in GRAPHS}
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in header["spec"].items()
        }
        for name in ("orientation_samples", "descriptor_samples"):
            fields[name] = tuple(Sample(*row) for row in fields[name])
        return Model(ModelSpec(**fields), graphs)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a cvlearnedkp model: {error}") from error
