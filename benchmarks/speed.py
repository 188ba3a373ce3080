"""How long does each method take from a BGR array to its finished keypoints and descriptors?"""

import argparse
from functools import partial
from pathlib import Path

import cv2
from matplotlib.figure import Figure

from cvlearnedkp.files import read_image

from .methods import OURS, add_method_arguments, create_method
from .report import print_table, run_benchmark, time_chart
from .timing import cell, time_in_turns


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    photo, names = read_image(arguments.photo), arguments.methods
    methods = {
        name: create_method(name, arguments.keypoints, arguments.weights, arguments.device)
        for name in names
    }
    times = {}
    for size in arguments.sizes:
        width, height = map(int, size.split("x"))
        image = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)
        calls = {name: partial(method, image) for name, method in methods.items()}
        times[size] = time_in_turns(calls, arguments.rounds)
    print_table(
        "Milliseconds (times ours)",
        {name: {size: cell(times[size], name, OURS) for size in times} for name in names},
    )
    return times, time_chart(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a large photo, which is reduced to each size")
    parser.add_argument("--sizes", nargs="+", default=["640x480", "1920x1080"])
    parser.add_argument("--rounds", type=int, default=11)
    add_method_arguments(parser)
    run_benchmark("speed", parser, measure)
