"""Print the versions, the vector instructions in use, the state of CUDA and the models."""

import argparse
import platform

import cv2
import numpy as np

from .. import __version__, _kernels
from ..archive import shipped_files
from ..engine import cuda_problem
from ..model_file import load_model, shipped_models
from ..parts.model_file import SUFFIX
from ..threads import thread_count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from ..onnx_graph import onnxruntime  # Here, so that the other commands start sooner.

    facts = {
        "cvlearnedkp": __version__,
        "Python": platform.python_version(),
        "OpenCV": cv2.__version__,
        "NumPy": np.__version__,
        "ONNX Runtime": onnxruntime.__version__,
        "Instructions": _kernels.current_isa(),
        "Threads": thread_count(),
        "CUDA": f"not usable: {problem}" if (problem := cuda_problem()) else "ready",
        "Models": ", ".join(f"{name} ({load_model(name).identity})" for name in shipped_models()),
        "Part models": ", ".join(shipped_files(SUFFIX)),
    }
    for name, value in facts.items():
        print(f"{name:14}{value}")
    return 0
