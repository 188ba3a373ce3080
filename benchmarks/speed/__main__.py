"""How long does each interface take beside its fastest rival? The worst ratio comes first."""

import argparse
import re
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import tqdm

from cvlearnedkp import create_detector
from cvlearnedkp.files import read_image

from ..methods import ONNX, OURS
from ..report import print_table, run_benchmark
from ..timing import milliseconds, time_in_turns
from . import detecting, floor, matching, memory, tasks
from .cases import NINE_MP, VGA, Case, Inputs, label

CASES = {
    "sizes": detecting.sizes,
    "interfaces": detecting.interfaces,
    "models": detecting.models,
    "matchers": matching.matchers,
    "tasks": tasks.tasks,
    "commands": tasks.commands,
}
PARTS = (*CASES, "growth", "memory", "floor")
TENFOLD = ((640, 480), (2024, 1518)), ((1265, 711), (4000, 2250)), ((2530, 1897), (8000, 6000))
MOST_ROUNDS = 15


def _time(case: Case, seconds: float) -> dict[str, float]:
    """Our median milliseconds, and the median of each rival's paired ratios to ours."""
    cv2.setNumThreads(case.threads)
    torch.set_num_threads(case.threads)
    calls = {OURS: case.ours, **case.rivals}
    # The first call of each loads, traces and allocates, so it only sets the number of rounds.
    slowest = max(each[0] for each in time_in_turns(calls, 1, warm_up=0).values())
    start, times = time.monotonic(), {name: [] for name in calls}  # type: ignore[var-annotated]
    while not times[OURS] or (
        len(times[OURS]) < MOST_ROUNDS and time.monotonic() - start < seconds
    ):
        for name, each in time_in_turns(calls, 1, warm_up=int(slowest < 1000)).items():
            times[name] += each
    ratios = {name: float(np.median(np.divide(times[name], times[OURS]))) for name in case.rivals}
    return {OURS: float(np.median(times[OURS])), **dict(sorted(ratios.items(), key=lambda r: r[1]))}


def _ratios(result: dict[str, float]) -> list[tuple[str, float]]:
    """The fastest rival first. One that ran in two ways keeps the better."""
    best: dict[str, tuple[str, float]] = {}
    for name, ratio in list(result.items())[1:]:
        best.setdefault(name.removesuffix(ONNX), (name, ratio))
    return list(best.values())


def _growth(inputs: Inputs, seconds: float) -> dict[str, dict[str, str]]:
    detect, table = create_detector().detectAndCompute, {}
    for small, large in TENFOLD:
        if inputs.fits(large):
            first, second = (partial(detect, inputs.image(size)) for size in (small, large))
            result = _time(Case("", first, {"large": second}), seconds)
            table[f"{label(small)} to {label(large)}"] = {"Times as long": f"{result['large']:.1f}"}
    return table


def _plot(results: dict[str, dict[str, float]]) -> Figure:
    worst = {name.replace("`", ""): _ratios(r)[0][1] for name, r in results.items() if len(r) > 1}
    figure = Figure((9, 1 + len(worst) / 6), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(worst)[::-1], list(worst.values())[::-1], log=True)
    axes.axvline(1, color="black")
    axes.set_xlabel("The fastest rival's time over ours")
    return figure


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    results, tables = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        limits = 1e6 * arguments.megapixels, arguments.rivals, arguments.weights
        inputs = Inputs(read_image(arguments.photo), Path(folder), *limits)
        cases = (case for part in CASES if part in arguments.parts for case in CASES[part](inputs))
        for case in tqdm(cases, unit="case", disable=None):
            if re.search(arguments.only, case.name):
                results[case.name] = _time(case, arguments.seconds)
        cv2.setNumThreads(2)
        if "growth" in arguments.parts:
            tables["Ten times the pixels"] = _growth(inputs, 3 * arguments.seconds)
        if "memory" in arguments.parts:
            tables["Peak MB"] = memory.peaks(inputs)  # type: ignore[assignment]
        if "floor" in arguments.parts:
            peaks = floor.machine_peaks()
            tables["Peak"] = {"Billions a second": {k: f"{v / 1e9:.0f}" for k, v in peaks.items()}}
            for size in filter(inputs.fits, (VGA, NINE_MP)):
                tables[label(size)] = floor.stages(inputs.image(size), peaks)
    results = dict(
        sorted(results.items(), key=lambda item: [*_ratios(item[1]), ("", np.inf)][0][1])
    )
    cells = {
        name: {
            "ms": milliseconds(result[OURS]),
            "Rivals' times over ours": ", ".join(
                f"{n} {ratio:.1f}" for n, ratio in _ratios(result)
            ),
        }
        for name, result in results.items()
    }
    for title, table in {"Case": cells, **tables}.items():
        if table:
            print_table(title, table)
    return {"cases": results, **tables}, _plot(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("photo", type=Path, help="a photo of about 9 megapixels, from which all inputs are made")
    add("--parts", nargs="+", default=PARTS, choices=PARTS)
    add("--only", default="", help="a regular expression that a case's name must match")
    add("--rivals", nargs="*", default=["XFeat", "CLIDD-N64"], help="the learned ones")
    add("--weights", type=Path, help="as for benchmarks.accuracy")
    add(
        "--megapixels",
        type=float,
        default=48,
        help="leave out larger cases; SIFT needs 12 GB at 48",
    )
    add("--seconds", type=float, default=2.5, help="about how long each case is repeated")
    run_benchmark("speed", parser, measure)
