import functools

import cv2
import numpy as np
import pytest
from scenes import photo

import cvlearnedkp
from cvlearnedkp import _kernels
from cvlearnedkp.engine import CpuEngine, cuda_problem, engine_for
from cvlearnedkp.onnx_graph import OnnxGraph
from cvlearnedkp.pipeline import Pipeline

GPU = pytest.param("gpu", marks=pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := cuda_problem()):
        pytest.skip(problem)


@pytest.fixture(autouse=True)
def fastest_isa():
    _kernels.use_isa(_kernels.supported_isas()[-1])


@pytest.fixture(params=_kernels.supported_isas())
def isa(request):
    """Runs a test once for each instruction set of this CPU."""
    _kernels.use_isa(request.param)


@pytest.fixture(params=[*_kernels.supported_isas(), "serial", GPU])
def call(request):
    """Calls a kernel on NumPy arrays: with each instruction set, and in its CUDA form."""
    if request.param == "gpu":
        return call_on_gpu
    if request.param == "serial":
        return lambda kernel, *arguments: kernel(*arguments, _kernels.Queue.serial())
    _kernels.use_isa(request.param)
    return lambda kernel, *arguments: kernel(*arguments, 2)


def call_on_gpu(kernel, *arguments):
    import torch

    copies = []

    def moved(value):
        if isinstance(value, list | tuple):
            return [moved(each) for each in value]
        if isinstance(value, np.ndarray):
            copies.append((value, torch.tensor(value, device="cuda")))
            return copies[-1][1]
        return value

    with torch.cuda.stream(torch.cuda.Stream()):
        engine_for("cuda").call(kernel, *moved(arguments))
        for array, tensor in copies:
            array[...] = tensor.cpu().numpy()


@pytest.fixture
def set_threads():
    before = cv2.getNumThreads()
    yield cv2.setNumThreads
    cv2.setNumThreads(before)


@pytest.fixture
def in_floats(monkeypatch):
    """Makes the CPU run the float networks, as a GPU does."""
    monkeypatch.setattr(CpuEngine, "network", lambda self, graph, program=None: OnnxGraph(graph))
    monkeypatch.setattr(cvlearnedkp.detector, "_shared_pipeline", functools.cache(Pipeline))


@pytest.fixture
def detector():
    return cvlearnedkp.create_detector()


@pytest.fixture
def image():
    return photo("astronaut")[:300, :400].copy()
