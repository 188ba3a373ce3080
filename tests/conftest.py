import cv2
import pytest
from scenes import photo

import cvlearnedkp
from cvlearnedkp import _kernels


@pytest.fixture(params=_kernels.supported_isas())
def isa(request):
    """Runs a test once for each instruction set of this CPU."""
    before = _kernels.current_isa()
    _kernels.use_isa(request.param)
    yield request.param
    _kernels.use_isa(before)


@pytest.fixture
def set_threads():
    before = cv2.getNumThreads()
    yield cv2.setNumThreads
    cv2.setNumThreads(before)


@pytest.fixture
def detector():
    return cvlearnedkp.create_detector()


@pytest.fixture
def image():
    return photo("astronaut")[:300, :400].copy()
