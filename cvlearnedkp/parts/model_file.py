"""The format of a part model: its network, its parts' names and its templates."""

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ..archive import find_model, read_archive, read_array, shipped_files, write_archive
from .templates import Templates

FORMAT_VERSION = 1
SUFFIX = ".cvparts"
_ARRAYS = "counts", "labels", "rows"


@dataclass(frozen=True, eq=False)
class PartModel:
    # From a (1, side, side, 3) BGR crop to each pixel's probability and the hypercolumn's maps.
    graph: bytes = field(repr=False)
    side: int
    templates: Templates
    provenance: dict[str, Any]

    def __post_init__(self) -> None:
        if not (isinstance(self.side, int) and 32 <= self.side <= 2048 and self.side % 32 == 0):
            raise ValueError("its side is not a multiple of 32, up to 2048")

    def save(self, path: Path) -> None:
        header = {
            "format": FORMAT_VERSION,
            "side": self.side,
            "names": self.templates.names,
            "provenance": self.provenance,
        }
        arrays = {f"{name}.npy": getattr(self.templates, name) for name in _ARRAYS}
        entries = {"parts.json": json.dumps(header), "network.onnx": self.graph, **arrays}
        write_archive(path, entries, compress=True)


def load_part_model(model: str | os.PathLike[str]) -> PartModel:
    """Load a shipped model by name, or any by path."""
    path = find_model(model, shipped_files(SUFFIX))
    return _read_shipped(path) if model in shipped_files(SUFFIX) else _read(path)


def _read(path: Path) -> PartModel:
    with read_archive(path, "part model", "parts.json", FORMAT_VERSION) as (header, archive):
        arrays = (read_array(archive, f"{name}.npy") for name in _ARRAYS)
        templates = Templates(tuple(map(str, header["names"])), *arrays)
        graph = archive.read("network.onnx")
        return PartModel(graph, header["side"], templates, header["provenance"])


_read_shipped = cache(_read)
