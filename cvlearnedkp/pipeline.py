"""From a grey image to features: pyramid, network, centroids, orientation, gather, head."""

import sys
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .errors import InputError
from .features import Features
from .images import Grey
from .model_file import GRAPHS, Model
from .onnx_graph import OnnxGraph
from .pyramid import Floats, Shape, dense_maps, level_shapes, normalized_levels
from .threads import thread_count
from .workspace import scratch

CHUNK = 2048  # Keypoints described at a time, which bounds the hypercolumns' memory.


class _Frames(NamedTuple):
    """Keypoints as the gather takes them."""

    level: NDArray[np.int32]
    xy: Floats  # In pixels of the level.
    degrees: Floats
    scale: Floats  # The part of the size that the level does not account for.


class Pipeline:
    def __init__(self, model: Model) -> None:
        self.spec = spec = model.spec
        self.width = sum(spec.blocks)
        self._dense, self._orientation, self._offsets, self._descriptor = (
            OnnxGraph(model.graphs[name]) for name in GRAPHS
        )
        layout = spec.strides, self._dense.output_widths[1:], spec.frequencies
        try:
            self._compass = _kernels.Pattern(spec.orientation_samples, *layout)
            self._rings = _kernels.Pattern(spec.descriptor_samples, *layout)
        except (TypeError, ValueError) as error:
            raise InputError(f"the model is damaged: {error}") from error
        heads = self._orientation, self._offsets, self._descriptor
        widths = [self._compass.widths, self._compass.widths, self._rings.widths, [self.width]]
        if [*(head.input_widths for head in heads), self._descriptor.output_widths] != widths:
            raise InputError("the model is damaged: its networks do not fit its samples")

    def extract(
        self,
        grey: Grey,
        mask: Grey | None,
        budget: int | None,
        threshold: float,
        *,
        upright: bool,
        describe: bool = True,
    ) -> Features:
        """The best keypoints whose logit is above `threshold`."""
        spec = self.spec
        shapes = level_shapes(grey.shape, spec.pyramid_step)
        scores, maps = self._run_dense(grey, shapes, range(len(shapes)))
        xy, logit, level = _kernels.find_centroids(
            scores, shapes, threshold, budget or sys.maxsize, mask, thread_count()
        )
        size = (spec.keypoint_size * spec.pyramid_step**level).astype(np.float32)
        frames = self._frames(shapes, xy, size)
        if not upright:
            frames.degrees[:] = self._orient(maps, frames)
        rows = self._describe(maps, frames) if describe else np.empty((len(xy), 0), np.float32)
        return Features(xy, size, frames.degrees, 1 / (1 + np.exp(-logit)), rows)

    def describe(self, grey: Grey, xy: Floats, size: Floats, degrees: Floats) -> Floats:
        """Unit rows for any keypoints. Where `degrees` is NaN, the orientation is estimated."""
        shapes = level_shapes(grey.shape, self.spec.pyramid_step)
        frames = self._frames(shapes, xy, size)
        used, position = np.unique(frames.level, return_inverse=True)
        _, maps = self._run_dense(grey, shapes[: used.max(initial=-1) + 1], used)
        frames = frames._replace(level=position.astype(np.int32))
        known = np.isfinite(degrees)
        estimated = self._orient(maps, _Frames._make(field[~known] for field in frames))
        frames.degrees[known], frames.degrees[~known] = degrees[known], estimated
        return self._describe(maps, frames)

    def _run_dense(
        self, grey: Grey, shapes: list[Shape], wanted: Container[int]
    ) -> tuple[list[Floats], list[list[Floats]]]:
        levels = enumerate(normalized_levels(grey, shapes))
        outputs = [dense_maps(self._dense, level) for index, level in levels if index in wanted]
        return [output[0] for output in outputs], [output[1:] for output in outputs]

    def _frames(self, shapes: list[Shape], xy: Floats, size: Floats) -> _Frames:
        """Upright frames, each on the level nearest to its keypoint's size."""
        step = self.spec.pyramid_step
        exact = np.log(size / np.float32(self.spec.keypoint_size)) / np.float32(np.log(step))
        level = np.rint(exact).clip(0, len(shapes) - 1)
        scale = np.float32(step) ** (exact - level).clip(-0.5, 0.5)
        index = level.astype(np.int32)
        zoom = (np.array(shapes) / shapes[0])[:, ::-1].astype(np.float32).take(index, axis=0)
        return _Frames(index, (xy + 0.5) * zoom - 0.5, np.zeros_like(size), scale)

    def _orient(self, maps: list[list[Floats]], upright: _Frames) -> Floats:
        degrees = np.empty_like(upright.degrees)
        for rows, frames in _chunks(upright):
            (histograms,) = self._orientation(*_gather(self._compass, maps, frames))
            degrees[rows] = _kernels.histogram_degrees(histograms)
        return degrees

    def _describe(self, maps: list[list[Floats]], oriented: _Frames) -> Floats:
        descriptors = np.empty((len(oriented.xy), self.width), np.float32)
        for rows, frames in _chunks(oriented):
            (offsets,) = self._offsets(*_gather(self._compass, maps, frames))
            (descriptors[rows],) = self._descriptor(*_gather(self._rings, maps, frames, offsets))
        return descriptors


def _chunks(frames: _Frames) -> list[tuple[slice, _Frames]]:
    pieces = [slice(start, start + CHUNK) for start in range(0, len(frames.xy), CHUNK)]
    return [(rows, _Frames._make(field[rows] for field in frames)) for rows in pieces]


def _gather(
    pattern: _kernels.Pattern,
    maps: list[list[Floats]],
    frames: _Frames,
    offsets: Floats | None = None,
) -> list[Floats]:
    count = len(frames.xy)
    columns = [scratch(f"columns {i}", count, width) for i, width in enumerate(pattern.widths)]
    _kernels.gather_hypercolumns(pattern, maps, *frames, offsets, columns, thread_count())
    return columns
