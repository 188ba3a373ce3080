"""Named object parts behind the interface of `cv2.Feature2D`."""

import copy
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..archive import lasting_name
from ..arguments import real_number
from ..errors import InputError
from ..feature2d import Feature2D, Rows
from ..files import check_output
from ..images import Grey, Image, as_bgr
from ..keypoints import KeyPoints, keypoint_geometry
from ..settings import read_settings, write_settings
from .annotations import BOX_PADDING, Annotated, read_coco
from .crops import Array, Box, as_boxes, box_around
from .model_file import SUFFIX, PartModel, load_part_model
from .pipeline import PartPipeline, Seen

DEFAULT_THRESHOLD = 0.15
# Without a box, the object is framed by its parts of this probability, if there are this many.
SURE, LEAST_SURE_PARTS = 0.5, 3

type Point = Sequence[float]
type Parts = Mapping[str, Point] | Iterable[tuple[str, Point]]

_shared_pipeline = functools.lru_cache(maxsize=2)(PartPipeline)


class PartDetector(Feature2D):
    """See `create_part_detector`.

    `boxes` is one (x, y, width, height) or a list of them, one for each object. A keypoint's
    `class_id` is an index into `part_names`, and its `octave` is the index of its box.
    """

    def __init__(
        self, model: PartModel, threshold: float = DEFAULT_THRESHOLD, name: str = ""
    ) -> None:
        """`name` opens the model again, and is empty while it has templates that are not saved."""
        self._model, self._model_name, self._boxes = model, name, None
        self.setThreshold(threshold)
        if model.templates.rows.shape[1] != self.descriptorSize():
            raise InputError("the part model is damaged: its templates do not fit its network")

    @property
    def _pipeline(self) -> PartPipeline:
        return _shared_pipeline(self._model.graph, self._model.side)

    @property
    def part_names(self) -> tuple[str, ...]:
        return self._model.templates.names

    def detect(self, *arguments: Any, boxes: Any = None, **named: Any) -> Any:  # type: ignore[override]
        """As `cv2.Feature2D.detect`: the named parts of an image, or of each in a list."""
        return self._in_boxes(Feature2D.detect, boxes, *arguments, **named)

    def compute(self, *arguments: Any, boxes: Any = None, **named: Any) -> Any:  # type: ignore[override]
        """As `cv2.Feature2D.compute`. The keypoints come back unchanged."""
        return self._in_boxes(Feature2D.compute, boxes, *arguments, **named)

    def detectAndCompute(self, *arguments: Any, boxes: Any = None, **named: Any) -> Any:  # type: ignore[override]
        """As `cv2.Feature2D.detectAndCompute`. Rows have unit length."""
        return self._in_boxes(Feature2D.detectAndCompute, boxes, *arguments, **named)

    def _in_boxes(self, method: Any, boxes: Any, *arguments: Any, **named: Any) -> Any:
        if boxes is None:
            return method(self, *arguments, **named)
        image = arguments[0] if arguments else named.get("images", named.get("image"))
        if isinstance(image, list | tuple):
            raise InputError("boxes belong to one image; pass the images one at a time")
        framed = copy.copy(self)  # So that threads can share a detector.
        framed._boxes = boxes
        return method(framed, *arguments, **named)

    def _pixels(self, image: object) -> Grey:
        return as_bgr(image)

    def _frame(self, bgr: Array) -> list[Box]:
        if self._boxes is not None:
            return as_boxes(self._boxes, bgr.shape)
        whole = Box(0, 0, *bgr.shape[1::-1])
        sure = self._pipeline.look(bgr, whole).blobs(SURE).xy.clip(0, whole[2:])
        if len(sure) < LEAST_SURE_PARTS:
            return [whole]
        return as_boxes(box_around(sure, 2 * BOX_PADDING), bgr.shape)

    def _detect(self, bgr: Grey, mask: Grey | None) -> KeyPoints:
        return self._detect_and_compute(bgr, mask)[0]

    def _detect_and_compute(self, bgr: Grey, mask: Grey | None) -> tuple[KeyPoints, Rows]:
        found = [
            part
            for index, box in enumerate(self._frame(bgr))
            for part in self._parts(self._pipeline.look(bgr, box), index, bgr.shape)
            if mask is None or mask[tuple(int(at + 0.5) for at in part[0].pt[::-1])]
        ]
        rows = np.array([row for _, row in found], np.float32).reshape(-1, self.descriptorSize())
        return tuple(keypoint for keypoint, _ in found), rows

    def _parts(
        self, seen: Seen, index: int, shape: tuple[int, ...]
    ) -> Iterator[tuple[cv2.KeyPoint, Array]]:
        xy, sizes, peaks = seen.blobs(self._threshold)
        xy = xy.clip(0, np.subtract(shape[1::-1], 1)).astype(np.float32)
        rows = self._pipeline.describe(seen, xy)
        fields = xy.tolist(), sizes.tolist(), peaks.tolist(), self._model.templates.vote(rows), rows
        for point, size, peak, label, row in zip(*fields, strict=True):
            yield cv2.KeyPoint(point[0], point[1], size, -1, peak, index, int(label)), row

    def _compute(self, bgr: Grey, keypoints: KeyPoints) -> tuple[KeyPoints, Rows]:
        rows = np.zeros((len(keypoints), self.descriptorSize()), np.float32)
        if not (keypoints and (boxes := self._frame(bgr))):
            return keypoints, rows
        xy = keypoint_geometry(keypoints)[0]
        beyond = np.nan_to_num([box.distance(xy) for box in boxes], nan=np.inf)
        # Where boxes overlap, a keypoint stays with the one that it was found in.
        own = np.arange(len(boxes))[:, None] == [keypoint.octave for keypoint in keypoints]
        owner = np.where(own & (beyond <= 0), -np.inf, beyond).argmin(0)
        for index in np.unique(owner):
            seen = self._pipeline.look(bgr, boxes[index])
            rows[owner == index] = self._pipeline.describe(seen, xy[owner == index])
        return keypoints, rows

    def add_template(self, image: Image, parts: Parts, box: Point | None = None) -> None:
        """Let one more object vote on names. `parts` gives an (x, y) for each visible part."""
        bgr = as_bgr(image)
        try:
            names, points = zip(*(parts.items() if isinstance(parts, Mapping) else parts))  # noqa: B905
            xy = np.array(points, float).reshape(len(names), 2)
        except (TypeError, ValueError) as error:
            raise InputError("parts must give an (x, y) for each of one or more names") from error
        for name, point in zip(names, xy, strict=True):
            if not isinstance(name, str):
                raise InputError(f"a part's name must be text, not {name!r}")
            if not ((point >= -0.5) & (point <= bgr.shape[1::-1])).all():
                raise InputError(f"the part '{name}' lies outside the image")
        frames = as_boxes(box_around(xy, BOX_PADDING) if box is None else box, bgr.shape)
        if len(frames) != 1:
            raise InputError("box must be one (x, y, width, height)")
        self._add([(names, self._pipeline.describe(self._pipeline.look(bgr, frames[0]), xy))])

    def add_templates(
        self,
        annotations: str | os.PathLike[str],
        images: str | os.PathLike[str] | None = None,
        category: str | None = None,
    ) -> None:
        """Add each object of a COCO keypoints file. `images` defaults to the file's folder."""
        folder = None if images is None else Path(images)
        self.add_annotated(read_coco(Path(annotations), folder, category))

    def add_annotated(self, objects: Sequence[Annotated]) -> None:
        look, describe = self._pipeline.look, self._pipeline.describe
        self._add([(each.names, describe(look(*each.load()), each.xy)) for each in objects])

    def _add(self, objects: list[tuple[tuple[str, ...], Array]]) -> None:
        self._model = replace(self._model, templates=self._model.templates.with_objects(objects))
        self._model_name = ""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model with its templates, for `create_part_detector` to open."""
        check_output(Path(path), [])
        self._model.save(Path(path))
        self._model_name = os.path.abspath(path)

    def _settings(self) -> dict[str, Any]:
        name, model = self.getDefaultName(), self._model_name
        return {"name": name, "model": model, "threshold": self._threshold}

    def write(self, fileName: Any = None, name: str | None = None, *, fs: Any = None) -> None:
        """Save the model's name and the threshold, as the feature detector's `write` does."""
        if not self._model_name:
            raise InputError("settings cannot hold the added templates; call save first")
        write_settings(fileName if fs is None else fs, name, self._settings())

    def read(self, fileName: Any) -> None:
        stored = read_settings(fileName, self._settings())
        vars(self).update(
            vars(create_part_detector(stored["model"], threshold=stored["threshold"]))
        )

    def getThreshold(self) -> float:
        return self._threshold

    def setThreshold(self, threshold: float) -> None:
        self._threshold = real_number(threshold, "threshold", 0, 1)

    def descriptorSize(self) -> int:
        return self._pipeline.width

    def getDefaultName(self) -> str:
        return "Feature2D.cvlearnedkp.Parts"


def create_part_detector(
    model: str | os.PathLike[str] = "car", *, threshold: float = DEFAULT_THRESHOLD
) -> PartDetector:
    """A detector of an object's parts, whose descriptors match across objects and views.

    Args:
        model: "car", or the path of a model that you trained.
        threshold: The least probability of a part's blob. Raise it for fewer, surer parts.
    """
    return PartDetector(load_part_model(model), threshold, lasting_name(model, SUFFIX))
