"""Train detection, orientation and description together from a folder of photos."""

import argparse
import sys
from pathlib import Path

import cv2
import torch

from cvlearnedkp.arguments import real_number, whole_number
from cvlearnedkp.errors import InputError
from cvlearnedkp.model_file import SUFFIX

from .aligned import held_out_scenes
from .export import export_model
from .loop import Schedule, train, validate
from .photos import HELD_OUT, prepare_photos
from .recipes import RECIPES
from .teacher import Teacher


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
    add(
        "--teacher",
        default="download",
        help="for fast and accurate: aliked-n16rot.pth, 'download' or 'none'",
    )
    add("--cache", type=Path, default="runs/cache", help="keeps resized photos and their labels")
    add("--steps", type=int, default=10_000, help="length of the run")
    add("--pairs", type=int, default=2, help="pairs of views in a step")
    add("--rate", type=float, default=4e-3, help="peak learning rate")
    add("--seed", type=int, default=0, help="fixes the first weights and every pair")
    add("--device", default="cpu", choices=["cpu", "cuda"], help="where to train")
    add("--threads", type=int, default=torch.get_num_threads(), help="for PyTorch and OpenCV")
    add("--workers", type=int, default=0, help="processes that make pairs; use several on a GPU")
    return parser


def run(arguments: argparse.Namespace) -> None:
    schedule = Schedule(
        arguments.model,
        whole_number(arguments.steps, "--steps", 1),
        whole_number(arguments.pairs, "--pairs", 1),
        real_number(arguments.rate, "--rate", 0),
        whole_number(arguments.seed, "--seed", 0),
    )
    if arguments.output.suffix != SUFFIX:
        raise InputError(f"--output must end in {SUFFIX}, but is {arguments.output}")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda needs an NVIDIA GPU and a CUDA build of PyTorch")
    device = torch.device(arguments.device)
    torch.set_num_threads(whole_number(arguments.threads, "--threads", 1))
    cv2.setNumThreads(arguments.threads)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(schedule.seed)
    recipe = RECIPES[schedule.model]()
    recipe.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = None if arguments.teacher == "download" else Path(arguments.teacher)
    taught = recipe.has_teacher and arguments.teacher != "none"
    teacher, aligned = Teacher(weights, device) if taught else None, recipe.network.spec.any_sensor
    photos = prepare_photos(arguments.photos, arguments.cache, teacher, aligned)
    held_out = held_out_scenes(photos) if aligned else photos[HELD_OUT]
    seen = [path for photo in photos if photo not in held_out for path in photo]
    print(f"{len(photos) - len(held_out)} photos for training, {len(held_out)} for validation")
    provenance = {"photos": len(photos), "teacher": teacher and teacher.identity, **vars(schedule)}

    def stage_ended(stage: str) -> None:
        path = arguments.output.with_stem(f"{arguments.output.stem}-{stage}")
        export_model(recipe.network).save(path, {**provenance, "stage": stage})

    checkpoint = arguments.output.with_suffix(".checkpoint")
    workers = whole_number(arguments.workers, "--workers", 0)
    seconds = train(recipe, seen, schedule, checkpoint, workers, stage_ended)
    if held_out:
        print("validation:", validate(recipe, [path for photo in held_out for path in photo], 100))
    export_model(recipe.network).save(arguments.output, provenance)
    print(f"trained for {seconds / 60:.1f} minutes; wrote {arguments.output}")


def main(argv: list[str] | None = None) -> None:
    try:
        run(_parser().parse_args(argv))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command resumes from the last checkpoint")


if __name__ == "__main__":
    # Late in a run some gradients are denormal, which is many times slower on some CPUs.
    torch.set_flush_denormal(True)
    main()
