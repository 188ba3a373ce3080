"""From grey images to features: pyramid, network, centroids, orientation, gather, head.

It is written once for every engine, in operations that NumPy and PyTorch share.
"""

import contextlib
import functools
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _kernels
from .engine import Array, Engine, Network, Shape
from .errors import InputError
from .features import Features
from .integer_graph import IntegerGraph
from .limits import MAX_KEYPOINTS, check_count
from .model_file import GRAPHS, Model
from .peaks import Request, best_peaks
from .pyramid import dense_maps, first_keypoint_size, level_shapes
from .threads import burst

type Floats = NDArray[np.float32]

FUSED_CHUNK = 32768


class _Levels(NamedTuple):
    """Feature maps as the gather takes them."""

    maps: list[list[Array]]
    zooms: list[tuple[float, float]]


class _Frames(NamedTuple):
    """Keypoints as the gather takes them."""

    place: Array  # image * levels + level
    xy: Array
    degrees: Array
    scale: Array  # The part of the size that the level does not account for.


class Pipeline:
    def __init__(self, model: Model, engine: Engine) -> None:
        self.engine = engine
        self.spec = spec = model.spec
        self.width = sum(spec.blocks)
        self._dense, self._orientation, self._offsets, self._descriptor = (
            engine.network(model.graphs[name], model.programs.get(name)) for name in GRAPHS
        )
        # Beside ONNX Runtime's threads, ours would only be in the way.
        self._burst = burst if isinstance(self._dense, IntegerGraph) else contextlib.nullcontext()
        # Hypercolumns that are never stored need no bound, and more keypoints share more cells.
        self._fused = all(isinstance(h, IntegerGraph) for h in (self._offsets, self._descriptor))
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
        images: Sequence[object],
        masks: Sequence[object],
        request: Request,
        download: bool = True,
    ) -> list[Features]:
        """The features of each image, on the host or, without `download`, where they were made."""
        found: dict[int, Features] = {}
        for batch in self._batches(images, masks):
            greys, allowed = zip(*batch.values(), strict=True)
            features = self.extract_prepared(greys, allowed, request, download)
            found.update(zip(batch, features, strict=True))
        return [found[index] for index in range(len(images))]

    def extract_prepared(
        self,
        greys: Sequence[Array],
        masks: Sequence[Array | None],
        request: Request,
        download: bool = True,
    ) -> list[Features]:
        """As `extract`, for one batch of checked grey images. All or none of them have masks."""
        with self._burst:
            inputs = self.engine.upload([greys] if masks[0] is None else [greys, masks])
            work = functools.partial(self._extract_batch, request)
            outputs = self.engine.run((self, request) if request.budget else None, work, *inputs)
        counts, *fields = self.engine.download(outputs) if download else outputs
        return [
            Features(*[field[row, :count] for field in fields])
            for row, count in enumerate(counts.tolist())
        ]

    def _batches(
        self, images: Sequence[object], masks: Sequence[object]
    ) -> Iterator[dict[int, tuple[Array, Array | None]]]:
        """Images that can go through together, by their index."""
        waiting: dict[object, dict[int, tuple[Array, Array | None]]] = {}
        for index, (grey, mask) in enumerate(map(self.engine.prepare, images, masks)):
            kind = tuple(grey.shape), mask is None
            waiting.setdefault(kind, {})[index] = grey, mask
            if (len(waiting[kind]) + 1) * grey.shape[0] * grey.shape[1] > self.engine.batch_pixels:
                yield waiting.pop(kind)
        yield from waiting.values()

    def _extract_batch(self, request: Request, grey: Array, mask: Array = None) -> list[Array]:
        """Each image's count, then the fields of Features, padded to a common length."""
        engine, xp, images = self.engine, self.engine.xp, len(grey)
        spec, shape = self.spec, tuple(grey.shape[1:])
        shapes = level_shapes(shape, spec)
        levels = _Levels([], [])
        scores = self._run_dense(grey, shapes, range(len(shapes)), levels)
        counts, xy, logit, level = best_peaks(engine, scores, shape, shapes, mask, request, spec)
        rows = engine.rows_in_use(counts, xy.shape[1])
        check_count(rows, MAX_KEYPOINTS, "keypoints, which a lower nfeatures would thin,")
        # Adding zero copies, so that the results do not hold on to the unused capacity.
        xy, logit, level = xy[:, :rows] + 0, logit[:, :rows], level[:, :rows]
        size = first_keypoint_size(shape, spec) * spec.pyramid_step**level
        size, score = xp.asarray(size, dtype=xp.float32), 1 / (1 + xp.exp(-logit))

        place = level
        if images > 1:
            first = xp.arange(images, dtype=xp.int32, device=engine.device) * len(shapes)
            place = level + first[:, None]
        degrees = self._zeros(xp.float32, images * rows)
        frames = _Frames(place.reshape(-1), xy.reshape(-1, 2), degrees, degrees + 1)
        if not request.upright:
            self._orient(levels, frames)
        width = self.width if request.describe else 0
        descriptors = self._describe(levels, frames) if width else self._zeros(xp.float32, 0)
        angle = degrees.reshape(images, rows)
        return [counts, xy, size, angle, score, descriptors.reshape(images, rows, width)]

    def describe(self, grey: Array, xy: Floats, size: Floats, degrees: Floats) -> Floats:
        """Unit rows for any keypoints. Where `degrees` is NaN, the orientation is estimated."""
        if not len(xy):
            return np.empty((0, self.width), np.float32)
        step = self.spec.pyramid_step
        shapes = level_shapes(grey.shape, self.spec)
        # Rounded, so that our own keypoints' sizes give their levels exactly.
        exact = np.log(size / np.float64(first_keypoint_size(grey.shape, self.spec))) / np.log(step)
        level = np.rint(exact).clip(0, len(shapes) - 1)
        scale = (step ** (exact - level).clip(-0.5, 0.5).round(3)).astype(np.float32)
        used, place = np.unique(level.astype(int), return_inverse=True)

        # The keypoints without an angle go first, so that they are one slice.
        known = np.isfinite(degrees)
        order = known.argsort(kind="stable")
        fields = place.astype(np.int32), xy, np.where(known, degrees, np.float32(0)), scale
        batch, *uploaded = self.engine.upload([[grey], *([field[order]] for field in fields)])
        frames = _Frames._make(field[0] for field in uploaded)
        levels = _Levels([], [])
        unknown = np.count_nonzero(~known)
        with self._burst:
            for _ in self._run_dense(batch, shapes[: used[-1] + 1], used, levels):
                pass
            self._orient(levels, _Frames._make(field[:unknown] for field in frames))
            (rows,) = self.engine.download([self._describe(levels, frames)])
        return rows if unknown in (0, len(xy)) else rows[order.argsort()]

    def _zeros(self, dtype: object, *shape: int) -> Array:
        return self.engine.xp.zeros(shape, dtype=dtype, device=self.engine.device)

    def _run_dense(
        self, grey: Array, shapes: list[Shape], wanted: Container[int], levels: _Levels
    ) -> Iterator[Array]:
        """Yields the scores of each wanted level, and adds its maps to `levels`."""
        for index, level in enumerate(self.engine.levels(grey, shapes)):
            if index in wanted:
                maps = dense_maps(
                    self.engine, self._dense, level, self.spec.reach, f"dense {index}"
                )
                levels.maps.append(maps)
                height, width = shapes[index]
                levels.zooms.append((width / grey.shape[2], height / grey.shape[1]))
                yield maps.pop(0)

    def _orient(self, levels: _Levels, upright: _Frames) -> None:
        """Replace the frames' zero angles with the estimated ones."""
        for frames in self._chunks(upright):
            histograms = self._read(self._orientation, self._compass, levels, frames, keep="angles")
            self.engine.call(_kernels.histogram_degrees, histograms, frames.degrees)

    def _describe(self, levels: _Levels, oriented: _Frames) -> Array:
        rows = []
        for frames in self._chunks(oriented):
            offsets = self._read(self._offsets, self._compass, levels, frames, keep="offsets")
            rows.append(self._read(self._descriptor, self._rings, levels, frames, offsets))
        if len(rows) == 1:
            return rows[0]
        xp = self.engine.xp
        return xp.concatenate([self._zeros(xp.float32, 0, self.width), *rows])

    def _chunks(self, frames: _Frames) -> list[_Frames]:
        chunk = FUSED_CHUNK if self._fused else self.engine.chunk
        if 0 < len(frames.xy) <= chunk:
            return [frames]
        starts = range(0, len(frames.xy), chunk)
        return [_Frames._make(field[at : at + chunk] for field in frames) for at in starts]

    def _read(
        self,
        head: Network,
        pattern: _kernels.Pattern,
        levels: _Levels,
        frames: _Frames,
        offsets: Array = None,
        keep: str = "",
    ) -> Array:
        """A head's output for each frame's hypercolumn."""
        count, gather = len(frames.xy), (pattern, *levels, frames, offsets)
        if isinstance(head, IntegerGraph):
            return head.of_hypercolumns(count, *gather, keep=keep)
        columns = [
            self.engine.scratch(f"columns {index}", count, width)
            for index, width in enumerate(pattern.widths)
        ]
        self.engine.call(_kernels.gather_hypercolumns, *gather, columns)
        return head(*columns)[0]
