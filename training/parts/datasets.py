"""Annotated objects from COCO keypoints JSON, or from a PASCAL3D+ folder."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import read_bytes
from cvlearnedkp.parts.annotations import Annotated, Viewpoint, read_coco
from cvlearnedkp.parts.crops import Box

VOC_SPLITS = Path("PASCAL/VOCdevkit/VOC2012/ImageSets/Main")
VIEWPORT = 3000  # PASCAL3D+'s focal length in pixels. Its distances are in object diagonals.


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=Path, help="a COCO keypoints JSON file, or the PASCAL3D+ folder")
    add("--images", type=Path, help="where a JSON file's names start from, if not its own folder")
    add("--category", help="needed for PASCAL3D+, and for JSON with more than one")


def read_dataset(arguments: argparse.Namespace, training: bool) -> list[Annotated]:
    if not arguments.dataset.is_dir():
        return read_coco(arguments.dataset, arguments.images, arguments.category)
    return read_pascal3d(arguments.dataset, arguments.category, training)


def read_pascal3d(root: Path, category: str | None, training: bool) -> list[Annotated]:
    """The paper's split: all of ImageNet and VOC's train to learn from, and VOC's val to test."""
    offered = sorted({path.name.split("_")[0] for path in root.glob("Annotations/*_pascal")})
    if not offered:
        raise InputError(f"{root} is not PASCAL3D+: it has no Annotations; for COCO, name the file")
    if category not in offered:
        raise InputError(f"choose a category of {root}: {', '.join(offered)}")
    listed = read_bytes(root / VOC_SPLITS / ("train.txt" if training else "val.txt"))
    split = set(listed.decode("utf-8-sig", "replace").split())
    files = [p for p in root.glob(f"Annotations/{category}_pascal/*.mat") if p.stem in split]
    files += root.glob(f"Annotations/{category}_imagenet/*.mat") if training else []
    objects: list[Annotated] = []
    for path in sorted(files):
        try:
            record = loadmat(path, simplify_cells=True)["record"]
            image = root / "Images" / path.parent.name / record["filename"]
            for entry in np.atleast_1d(record["objects"]):
                objects += _pascal_object(entry, image) if entry["class"] == category else []
        except (MatReadError, OSError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a PASCAL3D+ annotation: {error!r}") from error
    if not objects:
        raise InputError(f"{root} has no '{category}' with a visible keypoint in this split")
    return objects


def _pascal_object(entry: dict[str, Any], image: Path) -> Iterator[Annotated]:
    anchors, view = entry.get("anchors"), entry.get("viewpoint")
    if not (isinstance(anchors, dict) and isinstance(view, dict)):  # They are empty arrays.
        return
    visible = {name: a["location"] for name, a in anchors.items() if np.size(a["location"]) == 2}
    if not visible:
        return
    # Without a distance, only the coarse viewpoint was annotated.
    distance = float(view["distance"]) if np.size(view.get("distance", [])) else 0
    angles = (float(view[n if distance else f"{n}_coarse"]) for n in ("azimuth", "elevation"))
    subtype = entry["subtype"] if isinstance(entry.get("subtype"), str) else ""
    viewpoint = Viewpoint(next(angles), next(angles), subtype, distance and VIEWPORT / distance)
    left, top, right, bottom = map(float, entry["bbox"])
    # MATLAB counts from 1.
    box = Box(left - 1, top - 1, right - left + 1, bottom - top + 1)
    yield Annotated(image, box, tuple(visible), np.array([*visible.values()], float) - 1, viewpoint)
