"""Objects with named keypoints, and reading them from COCO keypoints JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..files import read_image, read_json
from .crops import Array, Box, as_boxes, box_around

BOX_PADDING = 0.1  # From an object's parts to its outline, as a share of their extent.


class Viewpoint(NamedTuple):
    azimuth: float  # Degrees.
    elevation: float
    subtype: str = ""
    size: float = 0  # Pixels that the object's diagonal spans at its distance; 0 if unknown.


@dataclass(frozen=True)
class Annotated:
    """One object and its visible parts. Several may share a name, as a car's front wheels do."""

    image: Path
    box: Box
    names: tuple[str, ...]
    xy: Array  # With pixel centres at whole numbers.
    viewpoint: Viewpoint | None = None
    image_size: tuple[int, int] | None = None  # The width and height that it was labelled at.

    def load(self) -> tuple[Array, Box]:
        """The BGR image, and the box cut to it."""
        image = read_image(self.image)
        height, width = image.shape[:2]
        if self.image_size not in (None, (width, height)):
            raise InputError(
                "{} is {}x{} when upright, but was annotated at {}x{}".format(
                    self.image, width, height, *self.image_size or ()
                )
            )
        try:
            return image, as_boxes(self.box, image.shape)[0]
        except InputError as error:
            raise InputError(f"in {self.image}, {error}") from error


def part_names(objects: Sequence[Annotated]) -> list[str]:
    return sorted({name for each in objects for name in each.names})


def read_coco(
    path: Path, images: Path | None = None, category: str | None = None
) -> list[Annotated]:
    """The objects of one category that show a part. `images` defaults to the file's folder."""
    document = read_json(path)
    where = "the file"
    try:
        chosen = _category(document["categories"], category, path)
        files = {str(entry["id"]): entry for entry in document["images"]}
        objects: list[Annotated] = []
        for index, entry in enumerate(document["annotations"]):
            where = f"annotation {index + 1}"
            if str(entry["category_id"]) == str(chosen["id"]) and not int(entry.get("iscrowd", 0)):
                if str(entry["image_id"]) not in files:
                    raise ValueError(f"no image has the id {entry['image_id']}")
                image = files[str(entry["image_id"])]
                objects += _object(entry, image, chosen["keypoints"], images or path.parent)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is not COCO keypoints JSON: {where} lacks {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not COCO keypoints JSON: in {where}, {error}") from error
    if not objects:
        raise InputError(f"{path} has no '{chosen['name']}' with a visible keypoint")
    return objects


def _category(categories: list[dict[str, Any]], name: str | None, path: Path) -> dict[str, Any]:
    offered = {each["name"]: each for each in categories if each.get("keypoints")}
    if not offered:
        raise InputError(f"{path} has no category with keypoints")
    if name is None and len(offered) == 1:
        (name,) = offered
    if name not in offered:
        raise InputError(f"choose a category of {path}: {', '.join(offered)}")
    return offered[name]


def _object(
    entry: dict[str, Any], image: dict[str, Any], names: list[str], folder: Path
) -> Iterator[Annotated]:
    values = np.asarray(entry.get("keypoints") or [0] * 3 * len(names), float)
    if values.size != 3 * len(names):
        raise ValueError(f"there are {values.size} keypoint values, not 3 for each of {len(names)}")
    values = values.reshape(-1, 3)
    if not np.isin(values[:, 2], (0, 1, 2)).all():
        raise ValueError("a keypoint's visibility is not 0, 1 or 2")
    visible = np.flatnonzero(values[:, 2] == 2)  # 1 is labelled but hidden.
    xy = values[visible, :2]
    if not np.isfinite(xy).all():
        raise ValueError("a visible keypoint has no position")
    if not len(xy):
        return
    if entry.get("bbox") and len(entry["bbox"]) != 4:
        raise ValueError("bbox is not x, y, width and height")
    box = Box(*map(float, entry["bbox"])) if entry.get("bbox") else box_around(xy, BOX_PADDING)
    view = entry.get("viewpoint")
    size = int(image.get("width") or 0), int(image.get("height") or 0)
    yield Annotated(
        folder / image["file_name"].replace("\\", "/"),
        box,
        tuple(str(names[index]).strip() for index in visible),
        xy,
        Viewpoint(float(view["azimuth"]), float(view["elevation"]), str(view.get("subtype", "")))
        if view
        else None,
        size if all(size) else None,
    )
