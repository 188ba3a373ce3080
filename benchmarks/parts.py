"""How well are object parts matched, detected and named? The four tables of Kwon et al."""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure

from cvlearnedkp import InputError, PartDetector
from cvlearnedkp.parts.annotations import Annotated
from cvlearnedkp.parts.crops import as_boxes, crop, crop_matrix, mapped
from cvlearnedkp.parts.detector import DEFAULT_THRESHOLD
from cvlearnedkp.parts.model_file import PartModel, load_part_model
from cvlearnedkp.parts.pipeline import PartPipeline
from cvlearnedkp.parts.templates import unit_rows
from training.parts.datasets import add_dataset_arguments, read_dataset
from training.parts.export import export_part_model
from training.parts.network import PartNetwork
from training.parts.pairing import pairable
from training.parts.views import jittered

from .pairs import Array
from .part_scores import Found, detection, matching, prediction
from .report import print_table, run_benchmark

ALPHAS = (0.1, 0.07, 0.05, 0.03)
THRESHOLDS = (0.02, 0.05, 0.1, DEFAULT_THRESHOLD, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
JITTER = 0.1  # Of a box's width or height, at each edge. The paper does not give its own.
# Without viewpoints, objects that share half of their parts stand for the paper's nearby views.
NEARBY = 0.5
SIFT_SIZES = (0.02, 0.04, 0.08, 0.16)  # Shares of the crop's side. SIFT gets its best.
# The paper's figures: its VGG16 on the cars of PASCAL3D+. Tables 2 to 4 follow ALPHAS.
PAPER_KNOWN = {
    "Geometric blur": (0.288, 0.186),
    "Untrained": (0.558, 0.375),
    "Untrained, pooled": (0.576, 0.391),
    "Trained": (0.811, 0.715),
    "Trained, pooled": (0.825, 0.735),
}
PAPER = {
    "Detection": {
        "precision": (0.673, 0.653, 0.616, 0.517),
        "recall": (0.836, 0.811, 0.766, 0.642),
    },
    "Detection with names": {
        "mean PCK": (0.618, 0.604, 0.579, 0.511),
        "precision": (0.498, 0.486, 0.464, 0.405),
        "recall": (0.619, 0.603, 0.576, 0.503),
    },
    "Detection and matching": {
        "precision": (0.615, 0.601, 0.579, 0.488),
        "recall": (0.542, 0.529, 0.510, 0.430),
    },
}


def _sift_rows(truth: Annotated, side: int, size: float) -> Array:
    image, box = truth.load()
    matrix = crop_matrix(box, side)
    keypoints = [cv2.KeyPoint(x, y, size * side, 0) for x, y in mapped(matrix, truth.xy).tolist()]
    return np.asarray(cv2.SIFT.create().compute(crop(image, box, matrix, side), keypoints)[1])


def _descriptors(
    model: PartModel, truths: Sequence[Annotated], untrained: bool
) -> dict[str, list[list[Array]]]:
    """Each method's rows at every object's true parts, for each of its settings."""
    methods = {"SIFT": [[_sift_rows(t, model.side, size) for t in truths] for size in SIFT_SIZES]}
    graphs = {"Trained": model.graph}
    if untrained:
        backbone = PartNetwork(model.provenance["backbone"])
        graphs = {"Untrained": export_part_model(backbone, model.side, [], {}).graph, **graphs}
    for name, graph in graphs.items():
        pipeline = PartPipeline(graph, model.side)
        rows = [pipeline.describe(pipeline.look(*truth.load()), truth.xy) for truth in truths]
        methods[name] = [[each[:, : pipeline.width // 2] for each in rows]]
        methods[f"{name}, pooled"] = [rows]
    return methods


def _known_locations(
    methods: dict[str, list[list[Array]]], truths: Sequence[Annotated], pairs: Array
) -> dict[str, dict[str, float]]:
    def scored(rows: Sequence[Array]) -> dict[str, float]:
        found = [Found(t.xy, t.names, unit_rows(r)) for t, r in zip(truths, rows, strict=True)]
        return matching(found, truths, pairs, 1e-6)

    return {
        name: max(map(scored, settings), key=lambda scores: sum(scores.values()))
        for name, settings in methods.items()
    }


def _detect(
    detector: PartDetector, truths: Sequence[Annotated], boxes: Sequence[Any]
) -> tuple[list[Found], float]:
    """Each object's parts, and the median seconds that one took."""
    found, seconds = [], []
    for truth, box in zip(truths, boxes, strict=True):
        image, start = truth.load()[0], time.perf_counter()
        keypoints, rows = detector.detectAndCompute(image, None, boxes=box)
        seconds.append(time.perf_counter() - start)
        xy = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2))
        names = [detector.part_names[keypoint.class_id] for keypoint in keypoints]
        found.append(
            Found(xy, names, rows if keypoints else np.empty((0, detector.descriptorSize())))
        )
    return found, float(np.median(seconds))


def _curve(
    model: PartModel, truths: Sequence[Annotated], boxes: Sequence[Any]
) -> list[dict[str, float]]:
    pipeline = PartPipeline(model.graph, model.side)
    found: list[list[Found]] = [[] for _ in THRESHOLDS]
    for truth, box in zip(truths, boxes, strict=True):
        image = truth.load()[0]
        seen = pipeline.look(image, as_boxes(box, image.shape)[0])
        for each, threshold in zip(found, THRESHOLDS, strict=True):
            each.append(Found(seen.blobs(threshold).xy, (), np.empty(0)))
    return [detection(each, truths, ALPHAS[0]) for each in found]


def _rounded(table: dict[str, dict[str, float]]) -> dict[str, dict[str, str]]:
    return {
        name: {key: f"{value:.3f}" for key, value in row.items()} for name, row in table.items()
    }


def _plot(curves: dict[str, list[dict[str, float]]]) -> Figure:
    figure = Figure((5, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, curve), style in zip(curves.items(), ("-o", "--o"), strict=True):
        recall, precision = ([point[key] for point in curve] for key in ("recall", "precision"))
        axes.plot(
            recall, precision, style, markevery=[THRESHOLDS.index(DEFAULT_THRESHOLD)], label=name
        )
    paper = PAPER["Detection"]
    axes.plot(paper["recall"][0], paper["precision"][0], "ks", label="The paper, on its own data")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
    axes.set_title(f"Detection at alpha {ALPHAS[0]}; dots mark {DEFAULT_THRESHOLD}")
    axes.legend(loc="lower left")
    return figure


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    truths, model = read_dataset(arguments, training=False), load_part_model(arguments.model)
    pairs = np.argwhere(np.triu(pairable(truths)))
    if not len(pairs):
        raise InputError("no two objects can be paired: they share too few parts or views")
    print(f"{len(truths)} objects and {len(pairs)} pairs. The paper's figures are in brackets.")
    print("They come from VGG16 on all of PASCAL3D+; on any other data they do not compare.")

    methods = _descriptors(model, truths, not arguments.skip_untrained)
    known = _known_locations(methods, truths, pairs)
    table: dict[str, dict[str, str]] = {}
    for name in dict.fromkeys(["SIFT", *PAPER_KNOWN]):
        for index, key in enumerate(("precision", "recall")):
            ours = f"{known[name][key]:.3f}" if name in known else ""
            theirs = f" ({PAPER_KNOWN[name][index]:.3f})" if name in PAPER_KNOWN else ""
            table.setdefault(name, {})[key] = (ours + theirs).strip()
    print_table("Matching at known locations", table)
    nearby = np.argwhere(np.triu(pairable(truths, NEARBY)))
    if 0 < len(nearby) < len(pairs):
        scored = _known_locations(methods, truths, nearby)
        print_table(f"The same, on the {len(nearby)} pairs of nearby views", _rounded(scored))

    rng = np.random.default_rng(0)
    framings: dict[str, Sequence[Any]] = {
        "True boxes": [truth.box for truth in truths],
        "Jittered boxes": [jittered(rng, truth.box, JITTER, JITTER) for truth in truths],
        "No boxes": [None] * len(truths),
    }
    runs = {name: _detect(PartDetector(model), truths, boxes) for name, boxes in framings.items()}
    measures: dict[str, Callable[[list[Found], float], dict[str, float]]] = {
        "Detection": lambda found, alpha: detection(found, truths, alpha),
        "Detection with names": lambda found, alpha: prediction(found, truths, alpha),
        "Detection and matching": lambda found, alpha: matching(found, truths, pairs, alpha),
    }
    scores = {t: [score(runs["True boxes"][0], a) for a in ALPHAS] for t, score in measures.items()}
    for title, by_alpha in scores.items():
        cells = {
            key: {f"{a}": f"{by_alpha[i][key]:.3f} ({paper[i]:.3f})" for i, a in enumerate(ALPHAS)}
            for key, paper in PAPER[title].items()
        }
        print_table(f"{title}, by alpha", cells)
    by_framing = {
        name: detection(found, truths, ALPHAS[0])
        | {"mean PCK": prediction(found, truths, ALPHAS[0])["mean PCK"], "seconds": seconds}
        for name, (found, seconds) in runs.items()
    }
    print_table(f"Detection at alpha {ALPHAS[0]}", _rounded(by_framing))
    curves = {name: _curve(model, truths, framings[name]) for name in list(framings)[:2]}
    return {"known": known, **scores, "framing": by_framing, "curves": curves}, _plot(curves)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_dataset_arguments(parser)
    parser.add_argument("--model", default="car", help="a part model's name or path")
    parser.add_argument("--skip-untrained", action="store_true", help="download no backbone")
    run_benchmark("parts", parser, measure)
