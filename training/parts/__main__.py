"""Train a model that detects, matches and names the parts of one kind of object."""

import argparse
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from cvlearnedkp.arguments import real_number, whole_number
from cvlearnedkp.errors import InputError
from cvlearnedkp.parts.annotations import Annotated, part_names
from cvlearnedkp.parts.detector import PartDetector
from cvlearnedkp.parts.model_file import SUFFIX

from ..checkpoints import Checkpoint
from ..command import add_machine_arguments, prepare_machine, prepare_output, run_command
from ..loop import summary
from .backbones import BACKBONES
from .datasets import add_dataset_arguments, read_dataset
from .export import export_part_model
from .network import PartNetwork
from .recipe import WEIGHTS, PartRecipe

CHECKPOINT_STEPS = 200
SCORE_RATE = 5  # The new layers learn this much faster than the backbone.
MOST_TEMPLATES = 2000


@dataclass(frozen=True)
class Settings:
    backbone: str
    side: int
    frozen: int
    views: int
    steps: int
    pairs: int
    rate: float
    seed: int


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m training.parts",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add_dataset_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=f"runs/parts{SUFFIX}", help="the model to write")
    add("--backbone", default="resnet18", choices=BACKBONES, help="vgg16 is the paper's")
    add("--from-scratch", action="store_true", help="download nothing; needs far more data")
    add("--side", type=int, help="of a crop, a multiple of 32; 320, or 480 for vgg16")
    add("--frozen", type=int, default=1, choices=range(3), help="lower stages that do not learn")
    add("--views", type=int, default=16, help="altered crops of each object")
    add("--steps", type=int, default=1500, help="length of the run")
    add("--pairs", type=int, default=4, help="pairs of objects in a step")
    add("--rate", type=float, help="peak learning rate; 1e-3, or 5e-5 for vgg16")
    add("--seed", type=int, default=0, help="fixes every batch")
    add_machine_arguments(parser)
    return parser


def _settings(arguments: argparse.Namespace) -> Settings:
    backbone = BACKBONES[arguments.backbone]
    side = whole_number(arguments.side or backbone.side, "--side", 64, 2048)
    if side % 32:
        raise InputError(f"--side must be a multiple of 32, not {side}")
    return Settings(
        arguments.backbone,
        side,
        0 if arguments.from_scratch else arguments.frozen,
        whole_number(arguments.views, "--views", 1),
        whole_number(arguments.steps, "--steps", 1),
        whole_number(arguments.pairs, "--pairs", 1),
        real_number(arguments.rate or backbone.rate, "--rate", 0),
        whole_number(arguments.seed, "--seed", 0),
    )


def _train(network: PartNetwork, objects: list[Annotated], run: Settings, path: Path) -> float:
    recipe = PartRecipe(network, objects, run.side, run.views, run.seed)
    backbone = [p for name, p in network.named_parameters() if not name.startswith("scores")]
    groups = [{"params": backbone}, {"params": list(network.scores.parameters())}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    labels = repr([(each.image.name, each.box, each.names, each.xy.tolist()) for each in objects])
    settings = {**vars(run), "annotations": hashlib.sha256(labels.encode()).hexdigest()}
    checkpoint = Checkpoint(path, settings, {"network": network, "optimizer": optimizer})
    recent = []
    for step in tqdm(range(checkpoint.step, run.steps), "training", unit="step", disable=None):
        # Batches are small, so the last steps adapt to the fixed statistics that users will get.
        network.train(step < 0.85 * run.steps)
        rate = run.rate * min((step + 1) / (0.05 * run.steps + 1), 1 - step / run.steps)
        for group, factor in zip(optimizer.param_groups, (1, SCORE_RATE), strict=True):
            group["lr"] = rate * factor
        parts = recipe.losses(np.random.default_rng([run.seed, step]), run.pairs)
        torch.stack([WEIGHTS[name] * part for name, part in parts.items()]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        recent.append({name: part.detach() for name, part in parts.items()})
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == run.steps:
            checkpoint.save(step + 1)
            tqdm.write(f"step {step + 1}/{run.steps}: {summary(recent)}")
            recent = []
    return checkpoint.seconds


def _run(arguments: argparse.Namespace) -> None:
    run, output, device = _settings(arguments), arguments.output, prepare_machine(arguments)
    prepare_output(output, SUFFIX)
    objects = read_dataset(arguments, training=True)
    for each in tqdm(objects, "checking images", unit="object", disable=None):
        each.load()
    names = part_names(objects)
    print(f"{len(objects)} objects with {len(names)} kinds of part")

    torch.manual_seed(run.seed)
    network = PartNetwork(run.backbone, run.frozen, not arguments.from_scratch)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    seconds = _train(network, objects, run, output.with_suffix(".checkpoint"))
    provenance = {"objects": len(objects), **vars(run)}
    detector = PartDetector(export_part_model(network, run.side, names, provenance))
    detector.add_annotated(objects[:: -(-len(objects) // MOST_TEMPLATES)])
    detector.save(output)
    print(f"trained for {seconds / 60:.1f} minutes; wrote {output}")


def main(argv: list[str] | None = None) -> None:
    run_command(_run, _parser().parse_args(argv))


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    main()
