"""Write COCO keypoints JSON from cars' part polygons, or from PASCAL3D+ as CSV."""

import argparse
import csv
import io
import json
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import check_output, read_bytes, read_json, replacing
from cvlearnedkp.parts.annotations import Annotated, Viewpoint
from cvlearnedkp.parts.crops import Array, Box

from ..command import run_command

# The CSV's classes of a car's keypoints.
CSV_CAR_PARTS = dict(
    enumerate(
        [
            *(f"{side}_{end}_wheel" for side in ("left", "right") for end in ("front", "back")),
            *(f"upper_{s}_{g}" for g in ("windshield", "rear_window") for s in ("left", "right")),
            *(f"{s}_{part}" for part in ("front_light", "back_trunk") for s in ("left", "right")),
        ],
        start=45,
    )
)
_AT_THE_BACK = "back", "trunk", "tailgate"


def _centroid(polygons: list[Array]) -> tuple[float, Array]:
    """The area of some polygons, and its centre."""
    moments = [cv2.moments(polygon) for polygon in polygons]
    area, x, y = (sum(each[name] for each in moments) for name in ("m00", "m10", "m01"))
    return area, np.array([x, y]) / area if area else np.concatenate(polygons).mean(0)


def _car(image: Path, outlines: list[tuple[str, list[Array]]]) -> Annotated:
    """A keypoint at each part's centroid. A wheel belongs to the end of the part nearest to it."""
    body = [(*_centroid(polygons), name) for name, polygons in outlines if name != "wheel"]
    # Where a name was given twice, the larger outline keeps it.
    parts = [*{name: xy for _, xy, name in sorted(body, key=lambda part: part[0])}.items()]
    wheels = [_centroid([p])[1] for name, polygons in outlines if name == "wheel" for p in polygons]
    for xy, (nearest, _) in [
        (xy, min(parts, key=lambda part: np.linalg.norm(part[1] - xy))) for xy in wheels if parts
    ]:
        parts.append((f"{'back' if nearest.startswith(_AT_THE_BACK) else 'front'}_wheel", xy))
    corners = np.concatenate([polygon for _, polygons in outlines for polygon in polygons])
    box = Box(*corners.min(0).tolist(), *np.ptp(corners, axis=0).tolist())
    return Annotated(image, box, tuple(n for n, _ in parts), np.array([xy for _, xy in parts]))


def from_polygons(path: Path) -> list[Annotated]:
    """COCO polygons with one car in each image. The images are in a folder named as the file."""
    document = read_json(path)
    names = {category["id"]: category["name"] for category in document["categories"]}
    files = {entry["id"]: path.with_suffix("") / entry["file_name"] for entry in document["images"]}
    outlines = defaultdict(list)
    for entry in document["annotations"]:
        polygons = [np.array(flat, np.float32).reshape(-1, 2) for flat in entry["segmentation"]]
        outlines[files[entry["image_id"]]].append((names[entry["category_id"]], polygons))
    return [_car(image, each) for image, each in outlines.items()]


def from_csv(path: Path) -> list[Annotated]:
    """El Banani's table, with a row for each visible keypoint. Only its cars are taken."""
    cars = defaultdict(list)
    text = io.StringIO(read_bytes(path).decode("utf-8-sig"), newline="")
    rows = csv.DictReader(text, restval="", skipinitialspace=True)
    for row in (row for row in rows if any(row.values())):
        try:
            if name := CSV_CAR_PARTS.get(round(float(row["keyptClass"]))):
                left, top, right, bottom = (
                    float(row[f"bbox{c}"]) for c in ("TLX", "TLY", "BRX", "BRY")
                )
                box = Box(left, top, right - left + 1, bottom - top + 1)
                view = Viewpoint(float(row["azimuthClass"]), float(row["elevationClass"]))
                xy = float(row["imgKeyptX"]), float(row["imgKeyptY"])
                cars[path.parent / row["imgPath"], box, view].append((name, xy))
        except KeyError as error:
            raise InputError(
                f"line 1 of {path} must name the column {error}, between commas"
            ) from error
        except (ValueError, OverflowError) as error:
            raise InputError(f"line {rows.line_num} of {path}: {error}") from error
    return [
        Annotated(image, box, tuple(n for n, _ in parts), np.array([xy for _, xy in parts]), view)
        for (image, box, view), parts in cars.items()
    ]


def to_coco(objects: list[Annotated], category: str, folder: Path) -> dict[str, Any]:
    """A name has as many slots as any object needs. File names start from `folder`."""
    most: Counter[str] = Counter()
    for each in objects:
        most |= Counter(each.names)
    slots = sorted(most.elements())
    images = {path: n for n, path in enumerate(dict.fromkeys(each.image for each in objects), 1)}
    annotations = []
    for number, each in enumerate(objects, 1):
        keypoints = np.zeros((len(slots), 3))
        for index, name in enumerate(each.names):
            keypoints[slots.index(name) + each.names[:index].count(name)] = *each.xy[index], 2
        entry = {
            "id": number,
            "image_id": images[each.image],
            "category_id": 1,
            "bbox": np.round(each.box, 2).tolist(),
            "keypoints": keypoints.round(2).ravel().tolist(),
            "num_keypoints": len(each.names),
        }
        view = each.viewpoint and dict(zip(Viewpoint._fields[:3], each.viewpoint, strict=False))
        annotations.append(entry | ({"viewpoint": view} if view else {}))
    relative = (os.path.relpath(path.resolve(), folder.resolve()) for path in images)
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(relative, 1)],
        "categories": [{"id": 1, "name": category, "keypoints": slots}],
        "annotations": annotations,
    }


def _convert(arguments: argparse.Namespace) -> None:
    source, output = arguments.source, arguments.output
    output.parent.mkdir(parents=True, exist_ok=True)
    check_output(output, [source])
    try:
        cars = (from_csv if source.suffix.lower() == ".csv" else from_polygons)(source)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is neither car polygons nor the CSV table: {error!r}"
        ) from error
    if not cars:
        raise InputError(f"{source} holds no cars")
    with replacing(output) as draft:
        draft.write_text(json.dumps(to_coco(cars, "car", output.parent)))
    print(f"wrote {len(cars)} cars with {sum(len(car.names) for car in cars)} parts to {output}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m training.parts.convert", description=__doc__)
    parser.add_argument("source", type=Path, help="a .json file of polygons, or a .csv table")
    parser.add_argument("-o", "--output", type=Path, required=True)
    run_command(_convert, parser.parse_args(argv))


if __name__ == "__main__":
    main()
