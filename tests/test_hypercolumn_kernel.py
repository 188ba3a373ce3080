import numpy as np
import pytest

from cvlearnedkp import _kernels
from cvlearnedkp.model_file import Sample

torch = pytest.importorskip("torch")
from training import reference  # noqa: E402

# The kernel unrolls the first three widths.
STRIDES, CHANNELS = (4, 8, 8, 16), (16, 24, 32, 40)
ZOOMS = [(1, 1), (0.33, 0.25)]
FREQUENCIES = [index % 9 for index in range(20)]


def gather(call, samples, levels, place, xy, degrees, scale, offsets):
    pattern = _kernels.Pattern(samples, STRIDES, CHANNELS, FREQUENCIES)
    outputs = [np.full((len(xy), width), np.nan, np.float32) for width in pattern.widths]
    frames, zooms = (place, xy, degrees, scale), ZOOMS[: len(levels)]
    call(_kernels.gather_hypercolumns, pattern, levels, zooms, frames, offsets, outputs)
    return outputs


def random_level(rng, height, width):
    return [
        rng.standard_normal((3, height // stride, width // stride, channels), np.float32)
        for stride, channels in zip(STRIDES, CHANNELS, strict=True)
    ]


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize("count", [0, 1, 333])
def test_equals_reference_inside_and_beyond_the_maps(call, count, shifted):
    rng = np.random.default_rng(count)
    samples = [
        Sample(source, *rng.uniform(-20, 20, 2), rng.uniform(0, 6), pool, int(rng.integers(2)))
        for source in range(4)
        for pool in (1, 1, 3, 5)
    ] + [Sample(0, step, -step) for step in range(11)]
    levels = [random_level(rng, 96, 144), random_level(rng, 16, 48)]
    place = rng.integers(3 * 2, size=count, dtype=np.int32)
    xy, degrees, scale, offsets = (
        rng.uniform(low, high, (count, *shape)).astype(np.float32)
        for low, high, shape in [(-30, 170, [2]), (-400, 400, []), (0.5, 2, []), (-4, 4, [54])]
    )
    found = gather(call, samples, levels, place, xy, degrees, scale, offsets if shifted else None)
    assert [len(output) for output in found] == [count, count]
    for index in np.unique(place):
        image, level = divmod(index, 2)
        here = [torch.tensor(a[place == index])[None] for a in (xy, degrees, offsets, scale)]
        wanted = reference.gather(
            [torch.tensor(each[image]).permute(2, 0, 1)[None] for each in levels[level]],
            STRIDES,
            FREQUENCIES,
            samples,
            (here[0] + 0.5) * torch.tensor(ZOOMS[level]) - 0.5,
            here[1].deg2rad(),
            here[2].unflatten(-1, (-1, 2)) if shifted else None,
            here[3],
        )
        for output, values in zip(found, wanted, strict=True):
            np.testing.assert_allclose(output[place == index], values, atol=5e-4)


def test_points_at_infinity_read_zeros_on_any_level(call):
    xy = np.float32([[np.nan, 5], [np.inf, 5], [5, -np.inf], [3e38, -3e38]])
    levels = [random_level(np.random.default_rng(0), 32, 32)]
    zeros = np.zeros(4, np.float32)
    (found,) = gather(
        call,
        [Sample(1, 1, 2, pool=3)],
        levels,
        np.int32([-5, 0, 2, 2**31 - 1]),
        xy,
        zeros,
        zeros + 1,
        None,
    )
    assert (found == 0).all()
