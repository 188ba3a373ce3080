"""Add to a model the integer form of its networks, which the CPU runs several times as fast."""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cvlearnedkp.engine import Array, CpuEngine, Network
from cvlearnedkp.errors import InputError
from cvlearnedkp.files import check_output
from cvlearnedkp.integer_graph import IntegerGraph, Program
from cvlearnedkp.model_file import GRAPHS, Model, load_model
from cvlearnedkp.peaks import Request
from cvlearnedkp.pipeline import Pipeline

from .command import run_command
from .integer_program import Unsupported, integer_program
from .pairs import random_pairs
from .photos import prepare_photos
from .sampling import Sampling

EXAMPLE_PAIRS = 24
EXAMPLE_KEYPOINTS = 400  # In each view.


class _Recorder(CpuEngine):
    """Runs the float networks, and keeps what each was given."""

    def __init__(self) -> None:
        self.given: dict[bytes, list[list[Array]]] = defaultdict(list)

    def network(self, graph: bytes, program: Program | None = None) -> Network:
        return _Recorded(super().network(graph), self.given[graph])


class _Recorded:
    def __init__(self, network: Network, given: list[list[Array]]) -> None:
        self._network, self._given = network, given

    def __call__(self, *inputs: Array, keep: str = "") -> list[Array]:
        if not self._given or inputs[0].shape[1:] == self._given[0][0].shape[1:]:
            self._given.append([np.array(each) for each in inputs])
        return self._network(*inputs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._network, name)


@torch.no_grad()
def quantized(model: Model, photos: list[Path], pairs: int = EXAMPLE_PAIRS) -> Model:
    """`photos` are from the training cache. A network with no integer form stays in floats."""
    recorder, rng = _Recorder(), np.random.default_rng(0)
    views = list(random_pairs(rng, photos, Sampling(), pairs).images.flatten(0, 1).numpy())
    # No threshold, so that even a barely trained model gives examples.
    request = Request(EXAMPLE_KEYPOINTS, -np.inf, model.spec.upright)
    Pipeline(model, recorder).extract(views, [None] * len(views), request)
    programs = {}
    for name in GRAPHS:
        calls = recorder.given[model.graphs[name]]
        examples = [torch.from_numpy(np.concatenate(each)) for each in zip(*calls, strict=True)]
        try:
            if examples:
                IntegerGraph(program := integer_program(model.graphs[name], examples))
                programs[name] = program
        except (Unsupported, InputError) as error:
            print(f"the {name} network stays in floats: {error}")
    return replace(model, programs=programs)


def _run(arguments: argparse.Namespace) -> None:
    model = load_model(arguments.model)
    check_output(arguments.output, [Path(arguments.model)])
    photos = prepare_photos(arguments.photos, arguments.cache, None, model.spec.any_sensor)
    quantized(model, [variants[0] for variants in photos]).save(arguments.output)
    print(f"wrote {arguments.output}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m training.quantize", description=__doc__)
    parser.add_argument("model", help="a model's path, or a shipped one's name")
    parser.add_argument("photos", type=Path, help="the folder that it was trained on")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default="runs/cache")
    run_command(_run, parser.parse_args(argv))


if __name__ == "__main__":
    main()
