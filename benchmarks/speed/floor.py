"""How near is each stage to the least time that this machine's arithmetic and memory allow?"""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch

from cvlearnedkp import _kernels, create_detector
from cvlearnedkp.engine import aligned
from cvlearnedkp.integer_graph import IntegerGraph, Layer, Program
from cvlearnedkp.model_file import Model, load_model
from cvlearnedkp.pyramid import level_shapes
from cvlearnedkp.threads import thread_count

from ..pairs import Array

_STAGES = {
    "Resample": (_kernels, "resample"),
    "Normalise": (_kernels, "normalize_contrast"),
    "Dense network": (IntegerGraph, "__call__"),
    "Centroids": (_kernels, "find_centroids"),
    "Gathers and heads": (_kernels, "gather_into_head"),
}


def _least_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(15):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def machine_peaks() -> dict[str, float]:
    """Per second: multiply-adds of bytes and of floats, and bytes through main memory."""
    width, depth, rows = 512, 16, np.ones((4800, 512), np.float32)
    ones = np.ones(3 * width, "<f4").tobytes()
    product = partial(Layer, addend=-1, channels=width, weights=bytes(width**2), factors=ones)
    layers = [
        Layer("quantize", 0, factors=ones),
        *(product("rectify", n + 1) for n in range(depth)),
    ]
    wide = IntegerGraph(Program([width], [*layers, product("convolve", depth + 1)], [depth + 2]))
    square = torch.ones(1536, 1536)
    sources, targets = np.ones((2, thread_count(), 1 << 24), np.float32)
    with ThreadPoolExecutor(thread_count()) as threads:
        copying = _least_seconds(lambda: list(threads.map(np.copyto, targets, sources)))
    return {
        "byte": len(rows)
        * (depth + 1)
        * width**2
        / _least_seconds(lambda: wide(rows, keep="peak")),
        "float": len(square) ** 3 / _least_seconds(lambda: square @ square),
        "memory": 2 * sources.nbytes / copying,
    }


def _products(program: Program) -> float:
    """Multiply-adds for each pixel or row of the input."""
    pixels, channels, total = [1.0] * len(program.input_widths), list(program.input_widths), 0.0
    for layer in program.layers:
        outputs, read = len(layer.factors) // 12, channels[layer.source]
        share = {"pool": 1 / 4, "enlarge": 4}.get(layer.operation, 1 / layer.stride**2)
        pixels.append(pixels[layer.source] * share * read / (layer.channels or read))
        channels.append(outputs or read)
        total += pixels[-1] * outputs * layer.kernel**2 * layer.channels
    return total


def _work(model: Model, shape: tuple[int, int], keypoints: int) -> dict[str, tuple[float, ...]]:
    """Each stage's multiply-adds of bytes and of floats, and the bytes that it reads and writes."""
    spec, levels = model.spec, level_shapes(shape, model.spec)
    first, *others = (height * width for height, width in map(aligned, levels))
    pixels, stored = first + sum(others), first + 4 * sum(others)
    widths = IntegerGraph(model.programs["dense"]).output_widths[1:]
    maps = sum(4 * width / stride**2 for width, stride in zip(widths, spec.strides, strict=True))
    samples = 2 * spec.orientation_samples + spec.descriptor_samples
    taps = keypoints * sum((s.pool + 1) ** 2 * widths[s.map] for s in samples)
    steering = keypoints * sum(4 * widths[s.map] for s in samples)
    heads = sum(_products(program) for name, program in model.programs.items() if name != "dense")
    return {
        "Resample": (0, 4 * (spec.pyramid_step + 1) * sum(others), stored + 4 * sum(others)),
        "Normalise": (0, 12 * pixels, stored + 4 * pixels),
        "Dense network": (_products(model.programs["dense"]) * pixels, 0, (8 + maps) * pixels),
        "Centroids": (0, 10 * pixels, 4 * pixels),
        "Gathers and heads": (heads * keypoints, taps + steering, min(4 * taps, 3 * maps * pixels)),
    }


def stages(image: Array, peaks: dict[str, float]) -> dict[str, dict[str, str]]:
    detector, rounds = create_detector(), 30
    seconds: dict[str, list[float]] = defaultdict(lambda: [0] * rounds)

    def timed(stage: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **named: Any) -> Any:
            start, result = time.perf_counter(), call(*arguments, **named)
            seconds[stage][turn] += time.perf_counter() - start
            return result

        return run

    with ExitStack() as patches:
        for stage, (owner, name) in _STAGES.items():
            patches.enter_context(
                mock.patch.object(owner, name, timed(stage, getattr(owner, name)))
            )
        for turn in range(rounds):  # noqa: B007
            keypoints, _ = timed("All", detector.detectAndCompute)(image)
    table, floors = {}, []
    for stage, work in _work(load_model("fast"), image.shape[:2], len(keypoints)).items():
        of_bytes, of_floats, moved = work
        floors.append(
            max(of_bytes / peaks["byte"] + of_floats / peaks["float"], moved / peaks["memory"])
        )
        table[stage] = {
            "Million multiply-adds, bytes": f"{of_bytes / 1e6:.0f}",
            "The same, floats": f"{of_floats / 1e6:.0f}",
            "MB": f"{moved / 1e6:.1f}",
            "Floor, ms": f"{1000 * floors[-1]:.2f}",
        }
    table["All"] = {"Floor, ms": f"{1000 * sum(floors):.2f}"}
    return {
        s: row | {"Taken, ms": f"{1000 * np.median(seconds[s]):.2f}"} for s, row in table.items()
    }
