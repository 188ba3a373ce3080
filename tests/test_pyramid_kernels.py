import numpy as np
import pytest

from cvlearnedkp import _kernels

torch = pytest.importorskip("torch")
from cvlearnedkp.cuda import pyramid as reference  # noqa: E402

SHAPES = [(1, 1), (1, 37), (5, 7), (33, 67), (130, 255), (301, 402)]


def random_image(shape, dtype):
    return np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", SHAPES)
def test_normalize_contrast_equals_reference_and_pads_with_zeros(isa, shape, dtype):
    image = random_image(shape, dtype)
    padded = np.full(np.add(shape, (3, 5)), np.nan, np.float32)
    _kernels.normalize_contrast(image, padded, 2)
    expected = reference.normalize_contrast(torch.tensor(image).float()[None, None])[0, 0]
    np.testing.assert_allclose(padded, np.pad(expected, [(0, 3), (0, 5)]), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("step", [0.5, 1 / 1.3, 1, 1.7, 3.3])
@pytest.mark.parametrize("shape", SHAPES)
def test_resample_equals_reference(isa, shape, step, dtype):
    image = random_image(shape, dtype)
    found = np.empty([max(1, round(side / step)) for side in shape], np.float32)
    _kernels.resample(image, found, 2)
    expected = reference.resample(torch.tensor(image).double()[None, None], *found.shape)[0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_enlarging_moves_nothing():
    found = np.empty((1, 52), np.float32)
    _kernels.resample(np.arange(40, dtype=np.uint8)[None], found, 1)
    np.testing.assert_allclose(found[0, 3:-3], (np.arange(3, 49) + 0.5) / 1.3 - 0.5, atol=1e-4)
