"""Train detection, orientation and description together from a folder of photos."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import torch

from cvlearnedkp.arguments import real_number, whole_number
from cvlearnedkp.errors import InputError
from cvlearnedkp.files import check_output
from cvlearnedkp.model_file import SUFFIX, load_model

from .aligned import held_out_scenes
from .command import add_machine_arguments, prepare_machine, prepare_output, run_command
from .designs import DESIGNS
from .export import export_model
from .loop import Batches, Schedule, train, validate
from .photos import HELD_OUT, prepare_photos
from .quantize import EXAMPLE_PAIRS, quantized
from .recipe import Recipe
from .recipes import RECIPES
from .recipes.refining import RefiningRecipe
from .teacher import Teacher
from .warm_start import CALIBRATION_PAIRS, calibrate, load_weights

MOST_REPEATS = 7  # Each keeps more batches on the device.


def _named_weight(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=NUMBER") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m training.features",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("photos", type=Path, help="a folder of photos, searched with its subfolders")
    add("-o", "--output", type=Path, default=f"runs/model{SUFFIX}", help="the model to write")
    add("--model", default="fast", choices=RECIPES, help="the networks and their recipe")
    add("--refine", help="a trained fast or accurate model, by name or path, to train further")
    add(
        "--teacher",
        default="download",
        help="for fast and accurate: aliked-n16rot.pth, 'download' or 'none'",
    )
    add("--cache", type=Path, default="runs/cache", help="keeps resized photos and their labels")
    add("--steps", type=int, default=10_000, help="length of the run")
    add("--pairs", type=int, default=2, help="pairs of views in a step")
    add("--rate", type=float, help="peak learning rate, in place of the recipe's")
    add(
        "--weight",
        type=_named_weight,
        action="append",
        metavar="NAME=NUMBER",
        help="a loss's weight, or spread or border, in place of the recipe's; may be repeated",
    )
    add("--seed", type=int, default=0, help="fixes the first weights and every pair")
    add_machine_arguments(parser)
    add("--workers", type=int, default=0, help="processes that make pairs; use several on a GPU")
    add("--repeats", type=int, default=0, help="further uses of each batch, if the workers lag")
    return parser


def _recipe(arguments: argparse.Namespace) -> tuple[Recipe, str | None]:
    """The recipe with its first weights, and the identity of the model that they came from."""
    if arguments.refine is None:
        return RECIPES[arguments.model](), None
    if arguments.model not in DESIGNS:
        raise InputError(f"--refine needs --model {' or '.join(DESIGNS)}")
    model, recipe = load_model(arguments.refine), RefiningRecipe(DESIGNS[arguments.model])
    check_output(arguments.output, [Path(arguments.refine)])
    load_weights(recipe.network, model)
    return recipe, model.identity


def run(arguments: argparse.Namespace) -> None:
    device = prepare_machine(arguments)
    prepare_output(arguments.output, SUFFIX)
    torch.manual_seed(seed := whole_number(arguments.seed, "--seed", 0))
    recipe, refines = _recipe(arguments)
    changed = dict(arguments.weight or ())
    for name, weight in changed.items():
        recipe.set_weight(name, weight)
    schedule = Schedule(
        arguments.model,
        whole_number(arguments.steps, "--steps", 1),
        whole_number(arguments.pairs, "--pairs", 1),
        recipe.rate if arguments.rate is None else real_number(arguments.rate, "--rate", 0),
        seed,
        refines,
        changed or None,
        whole_number(arguments.repeats, "--repeats", 0, MOST_REPEATS) or None,
    )
    recipe.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = None if arguments.teacher == "download" else Path(arguments.teacher)
    taught = recipe.has_teacher and arguments.teacher != "none"
    teacher, aligned = Teacher(weights, device) if taught else None, recipe.network.spec.any_sensor
    photos = prepare_photos(arguments.photos, arguments.cache, teacher, aligned)
    held_out = held_out_scenes(photos) if aligned else photos[HELD_OUT]
    seen = [path for photo in photos if photo not in held_out for path in photo]
    print(f"{len(photos) - len(held_out)} photos for training, {len(held_out)} for validation")
    provenance = {"photos": len(photos), "teacher": teacher and teacher.identity, **vars(schedule)}

    def save(path: Path, provenance: dict[str, object]) -> None:
        model = replace(export_model(recipe.network, recipe.contraction), provenance=provenance)
        quantized(model, seen, min(EXAMPLE_PAIRS, schedule.steps)).save(path)

    def stage_ended(stage: str) -> None:
        path = arguments.output.with_stem(f"{arguments.output.stem}-{stage}")
        save(path, {**provenance, "stage": stage})

    checkpoint = arguments.output.with_suffix(".checkpoint")
    if isinstance(recipe, RefiningRecipe) and not checkpoint.exists():
        batches = Batches(seen, schedule, recipe.sampling)
        steps = min(math.ceil(CALIBRATION_PAIRS / schedule.pairs), schedule.steps)
        calibrate(recipe, (batches[step] for step in range(steps)))
    workers = whole_number(arguments.workers, "--workers", 0)
    seconds = train(recipe, seen, schedule, checkpoint, workers, stage_ended)
    if held_out:
        print("validation:", validate(recipe, [path for photo in held_out for path in photo], 100))
    save(arguments.output, provenance)
    print(f"trained for {seconds / 60:.1f} minutes; wrote {arguments.output}")


def main(argv: list[str] | None = None) -> None:
    run_command(run, _parser().parse_args(argv))


if __name__ == "__main__":
    # Late in a run some gradients are denormal, which is many times slower on some CPUs.
    torch.set_flush_denormal(True)
    main()
