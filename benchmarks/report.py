"""Tables, plots and saved results, each with the conditions of its run."""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

import cv2
from matplotlib.figure import Figure

from cvlearnedkp import InputError, _kernels
from cvlearnedkp.onnx_graph import onnxruntime
from cvlearnedkp.threads import thread_count

type Table = Mapping[str, Mapping[str, object]]


def conditions() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    allocator = "tuned" if "MALLOC_MMAP_THRESHOLD_" in os.environ else "default"
    return (
        f"{name[1] if name else platform.machine()}, {_kernels.current_isa()}, "
        f"{thread_count()} threads, {allocator} allocator, OpenCV {cv2.__version__}, "
        f"ONNX Runtime {onnxruntime.__version__}"
    )


def print_table(title: str, table: Table) -> None:
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in table.items():
        print(f"| {name} | {' | '.join(str(row.get(column, '')) for column in columns)} |")


def bar_chart(values: Mapping[str, Mapping[str, float]], label: str, log: bool = False) -> Figure:
    """A group of bars for each inner key, with a bar for each outer one."""
    figure = Figure((9, 4), layout="constrained")
    axes = figure.subplots()
    groups = list(next(iter(values.values())))
    for index, (name, row) in enumerate(values.items()):
        shift = (index + 0.5) * 0.85 / len(values) - 0.425
        places = [group + shift for group in range(len(groups))]
        axes.bar(places, list(row.values()), 0.85 / len(values), label=name, log=log)
    axes.set_xticks(range(len(groups)), groups, rotation=30 * (len(groups) > 5))
    axes.set_ylabel(label)
    figure.legend(loc="outside right center")
    return figure


def time_chart(times: Mapping[str, Mapping[str, list[float]]]) -> Figure:
    """The median of each contender's times, grouped by case."""
    names = next(iter(times.values()))
    medians = {name: {case: median(times[case][name]) for case in times} for name in names}
    return bar_chart(medians, "milliseconds", log=True)


def run_benchmark(
    name: str,
    parser: argparse.ArgumentParser,
    measure: Callable[[argparse.Namespace], tuple[object, Figure]],
) -> None:
    """Parse the arguments, measure, and save NAME.json and NAME.png."""
    parser.add_argument("--output", type=Path, default=Path("results"), help="default: results")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    print(conditions())
    try:
        results, figure = measure(arguments)
    except InputError as error:
        sys.exit(f"error: {error}")
    record = {"conditions": conditions(), "arguments": vars(arguments), "results": results}
    (arguments.output / f"{name}.json").write_text(json.dumps(record, indent=1, default=str))
    figure.savefig(arguments.output / f"{name}.png", dpi=120)
    print(f"\nSaved {name}.json and {name}.png in {arguments.output}")
