"""The model format: a zip archive of `model.json` and ONNX graphs. It holds no code."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .archive import find_model, read_archive, shipped_files, write_archive
from .integer_graph import Program

FORMAT_VERSION = 4
SUFFIX = ".cvkp"
GRAPHS = ("dense", "orientation", "offsets", "descriptor")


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
    keypoint_size: float = 6.0  # KeyPoint.size, in pixels of the keypoint's level.
    reach: int = 64  # No cell of a map depends on pixels further than this from it.
    scale_extrema: bool = False  # A peak must also top the levels next to its own.
    upright: bool = False  # The model has no orientation.
    any_sensor: bool = False  # Images go through `sensor_grey`, whatever their range.
    enlargement: float = 1.0  # Of the first level, for small images.
    # Logits that a small image's scores lose on each level. The last holds for all further levels.
    level_penalties: tuple[float, ...] = (0.0,)

    def __post_init__(self) -> None:
        if not (
            1.1 <= self.pyramid_step <= 4 and self.keypoint_size > 0 and abs(self.threshold) < 99
        ):
            raise ValueError("its pyramid step, keypoint size or threshold is out of range")
        if not isinstance(self.reach, int) or not 0 <= self.reach <= 1024:
            raise ValueError("its reach is not a whole number from 0 to 1024")
        if not 1 <= self.enlargement <= (1 if self.scale_extrema else 2):
            raise ValueError("its enlargement must be from 1 to 2, and 1 with scale extrema")
        if not self.level_penalties or not all(0 <= each < 99 for each in self.level_penalties):
            raise ValueError("it needs one or more level penalties, each from 0 to below 99")


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    graphs: dict[str, bytes] = field(hash=False, repr=False)
    # The same networks in bytes, where they have that form. Their descriptors mix with the floats'.
    programs: dict[str, Program] = field(default_factory=dict, hash=False, repr=False)
    provenance: dict[str, object] = field(default_factory=dict, compare=False)

    @cached_property
    def identity(self) -> str:
        """A digest that differs between models whose descriptors must not be compared."""
        # Without the defaults, so that a new field leaves the identities in users' files valid.
        spec = {k: v for k, v in asdict(self.spec).items() if v != getattr(ModelSpec, k, None)}
        digest = hashlib.sha256(json.dumps(spec, sort_keys=True).encode())
        for name in GRAPHS:
            digest.update(self.graphs[name])
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        entries = {f"{name}.onnx": self.graphs[name] for name in GRAPHS}
        integer = {}
        for name, program in self.programs.items():
            integer[name], entries[f"{name}.integer"] = program.stored()
        header = {
            "format": FORMAT_VERSION,
            "spec": asdict(self.spec),
            "provenance": self.provenance,
            "integer": integer,
        }
        write_archive(path, {"model.json": json.dumps(header), **entries})


def shipped_models() -> list[str]:
    return list(shipped_files(SUFFIX))


def load_model(model: str | os.PathLike[str]) -> Model:
    """Load a shipped model by name, or any model by path."""
    path = find_model(model, shipped_files(SUFFIX))
    return _read_shipped(path) if model in shipped_models() else _read(path)


def _read(path: Path) -> Model:
    with read_archive(path, "model", "model.json", FORMAT_VERSION) as (header, archive):
        graphs = {name: archive.read(f"{name}.onnx") for name in GRAPHS}
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in header["spec"].items()
        }
        for name in ("orientation_samples", "descriptor_samples"):
            fields[name] = tuple(Sample(*row) for row in fields[name])
        programs = {
            name: Program.from_stored(description, archive.read(f"{name}.integer"))
            for name, description in header.get("integer", {}).items()
        }
        return Model(ModelSpec(**fields), graphs, programs, header["provenance"])


_read_shipped = cache(_read)
