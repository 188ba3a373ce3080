"""How the training commands take their common options and report errors."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import torch

from cvlearnedkp.arguments import whole_number
from cvlearnedkp.errors import InputError


def add_machine_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="cpu", choices=["cpu", "cuda"], help="where to train")
    add("--threads", type=int, default=torch.get_num_threads(), help="for PyTorch and OpenCV")


def prepare_machine(arguments: argparse.Namespace) -> torch.device:
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda needs an NVIDIA GPU and a CUDA build of PyTorch")
    torch.set_num_threads(whole_number(arguments.threads, "--threads", 1))
    cv2.setNumThreads(arguments.threads)
    return torch.device(arguments.device)


def prepare_output(path: Path, suffix: str) -> None:
    if path.suffix != suffix:
        raise InputError(f"--output must end in {suffix}, but is {path}")
    path.parent.mkdir(parents=True, exist_ok=True)


def run_command(run: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> None:
    try:
        run(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command resumes from the last checkpoint, if there is one")
