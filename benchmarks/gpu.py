"""How fast is the CUDA path: one image, batches, matching, and each kernel beside plain PyTorch?"""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from skimage import data
from torch import Tensor

from cvlearnedkp import InputError, _kernels, create_detector, create_matcher
from cvlearnedkp.engine import engine_for
from cvlearnedkp.model_file import load_model
from training import reference

from .methods import OURS, add_method_arguments, create_method
from .report import print_table, run_benchmark, time_chart
from .timing import cell, time_in_turns

HEIGHT, WIDTH = 480, 640
SIZES = (WIDTH, HEIGHT), (1920, 1080)
TWIN = "plain PyTorch"


class Case(NamedTuple):
    kernel: Callable[[], object]
    twin: Callable[[], object]
    bytes_moved: float  # At the least: each input read once and each output written once.
    multiply_adds: float = 0


def centroid_case(engine: Any, images: int, keypoints: int) -> Case:
    score = F.avg_pool2d(torch.randn(images, 1, HEIGHT, WIDTH, device=engine.device), 3, 1, 1)
    cells = F.pixel_unshuffle(score, 4).permute(0, 2, 3, 1).contiguous()
    counts, level = (score.new_zeros(s, dtype=torch.int32) for s in (images, (images, keypoints)))
    outputs = (
        counts,
        score.new_zeros(images, keypoints, 2),
        score.new_zeros(images, keypoints),
        level,
    )
    steps = torch.arange(-2, 3, device=score.device)
    shifts = torch.cartesian_prod(steps, steps)

    def twin() -> Tensor:
        peaks = torch.where(score == F.max_pool2d(score, 5, 1, 2), score, -torch.inf)
        best = peaks.flatten(1).topk(keypoints).indices
        near = (best[..., None] + shifts[:, 1] * WIDTH + shifts[:, 0]) % (HEIGHT * WIDTH)
        window = score.flatten(1).gather(1, near.flatten(1)).view(near.shape)
        return torch.stack([best % WIDTH, best // WIDTH], -1) + window.softmax(-1) @ shifts.float()

    arguments = [cells], [(HEIGHT, WIDTH)], (HEIGHT, WIDTH), 0.0, False, None, outputs
    return Case(partial(engine.call, _kernels.find_centroids, *arguments), twin, score.nbytes)


def gather_case(engine: Any, images: int, keypoints: int) -> Case:
    spec, channels = load_model("fast").spec, (16, 24, 24)
    random = partial(torch.rand, device=engine.device)
    maps = [
        random(images, HEIGHT // s, WIDTH // s, c)
        for s, c in zip(spec.strides, channels, strict=True)
    ]
    xy, angle = random(images, keypoints, 2) * HEIGHT, random(images, keypoints) * 6
    pattern = _kernels.Pattern(spec.descriptor_samples, spec.strides, channels, spec.frequencies)
    outputs = [random(images * keypoints, width) for width in pattern.widths]
    place = torch.arange(images, dtype=torch.int32, device=engine.device).repeat_interleave(
        keypoints
    )
    frames = place, xy.flatten(0, 1), angle.rad2deg().flatten(), torch.ones_like(angle).flatten()
    planes = [each.permute(0, 3, 1, 2) for each in maps]
    return Case(
        partial(
            engine.call,
            _kernels.gather_hypercolumns,
            pattern,
            [maps],
            [(1, 1)],
            frames,
            None,
            outputs,
        ),
        partial(
            reference.gather,
            planes,
            spec.strides,
            spec.frequencies,
            spec.descriptor_samples,
            xy,
            angle,
        ),
        sum(each.nbytes for each in maps + outputs),
    )


def pruning_case(engine: Any, pairs: int, keypoints: int) -> Case:
    rows = torch.randint(256, (2, pairs, keypoints, 128), dtype=torch.uint8, device=engine.device)
    a, b = rows.float()
    outputs = (
        a.new_zeros(pairs * keypoints, 2, dtype=torch.int32),
        a.new_zeros(pairs * keypoints, 2),
    )
    each, ranks = (
        torch.arange(pairs, device=a.device)[:, None, None],
        torch.arange(16, device=a.device),
    )

    def twin() -> object:
        coarse, nearest = torch.cdist(a[..., :64], b[..., :64]).topk(16, largest=False)
        cut = (coarse.diff().argmax(-1, keepdim=True) + 1).clamp(min=2)
        total = coarse.square() + (a[:, :, None, 64:] - b[each, nearest, 64:]).square().sum(-1)
        return torch.where(ranks < cut, total, torch.inf).topk(2, largest=False)

    tasks = [(queries, train, None) for queries, train in zip(*rows, strict=True)]
    kernel = partial(engine.call, _kernels.find_neighbours, tasks, [(0, 64), (64, 64)], *outputs)
    return Case(kernel, twin, rows.nbytes, pairs * keypoints**2 * 64)


CASES: dict[str, Callable[[Any, int, int], Case]] = {
    "centroids": centroid_case,
    "gather": gather_case,
    "pruning": pruning_case,
}


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    device, batch, keypoints = arguments.device, arguments.batch, arguments.keypoints
    if not device.startswith("cuda"):
        raise InputError("this benchmark needs --device cuda; benchmarks.speed times the CPU")
    engine = engine_for(device)
    on_gpu = engine.device.type == "cuda"
    print(torch.cuda.get_device_name(engine.device) if on_gpu else "no GPU")

    def timed(calls: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
        def finished(call: Callable[[], object]) -> None:
            call()
            if on_gpu:
                torch.cuda.synchronize(engine.device)

        waiting = {name: partial(finished, call) for name, call in calls.items()}
        return time_in_turns(waiting, arguments.rounds, warm_up=4)

    def milliseconds(call: Callable[[], object]) -> float:
        return median(timed({"": call})[""])

    photo = cv2.cvtColor(data.stereo_motorcycle()[0], cv2.COLOR_RGB2BGR)
    detector = create_detector(keypoints, device=device)
    rivals = [name for name in arguments.methods if name != OURS]
    methods = {name: create_method(name, keypoints, arguments.weights, device) for name in rivals}
    single = {}
    for width, height in SIZES:
        image = cv2.resize(photo, (width, height))
        calls: dict[str, Callable[[], object]] = {n: partial(m, image) for n, m in methods.items()}
        single[f"{width}x{height}"] = timed(calls | {OURS: partial(detector.extract, image)})
    print_table(
        "Host image to host arrays, ms",
        {n: {size: cell(single[size], n, OURS) for size in single} for n in [OURS, *rivals]},
    )

    images = [np.roll(cv2.resize(photo, (WIDTH, HEIGHT)), 7 * index, 1) for index in range(batch)]
    tensors = torch.from_numpy(np.stack(images)).to(engine.device)
    rows = [f.descriptors for f in detector.extract(tensors, on_device=True)]  # type: ignore[call-overload]
    pairs = [(a, b) for a in rows for b in rows[:8]]
    exact, pruning = (create_matcher(scales=scales, device=device) for scales in (1, 2))
    work: dict[str, tuple[int, Callable[[], object]]] = {
        "images, host to host": (batch, partial(detector.extract, images)),
        "images, tensors to tensors": (batch, partial(detector.extract, tensors, on_device=True)),
        "pairs, exact": (len(pairs), partial(exact.match_pairs, pairs)),
        "pairs, pruned": (len(pairs), partial(pruning.match_pairs, pairs)),
    }
    rates = {
        name: {"A second": round(1000 * n / milliseconds(call))} for name, (n, call) in work.items()
    }
    print_table("Batches", rates)

    # The floors come from what PyTorch reaches here with a copy and with a float32 product.
    side = 8192 if on_gpu else 512
    square = torch.rand(side, side, device=engine.device)
    bytes_per_ms = 2 * square.nbytes / milliseconds(square.clone)
    adds_per_ms = side**3 / milliseconds(lambda: square @ square)
    times, table = {}, {}
    for (kernel, make), count in itertools.product(CASES.items(), (1, batch)):
        name, case = f"{kernel}, {count}", make(engine, count, keypoints)
        times[name] = timed({OURS: case.kernel, TWIN: case.twin})
        floor = max(case.bytes_moved / bytes_per_ms, case.multiply_adds / adds_per_ms)
        table[name] = {key: cell(times[name], key, OURS) for key in times[name]} | {
            "Floor": f"{floor:.3g}",
            "Ours over the floor": f"{median(times[name][OURS]) / floor:.1f}x",
        }
    print_table("Kernel and batch size, ms", table)
    return {"single": single, "rates": rates, "kernels": table}, time_chart(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_method_arguments(parser)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=15)
    parser.set_defaults(device="cuda", methods=[OURS])
    run_benchmark("gpu", parser, measure)


if __name__ == "__main__":
    main()
