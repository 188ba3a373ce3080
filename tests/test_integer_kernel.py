"""Integer networks against their reference. Factors are powers of two, so results are exact."""

import integer_reference
import numpy as np
import pytest

from cvlearnedkp import _kernels


def plain(operation, source, scale=(), addend=-1):
    return operation, source, addend, 0, 1, 1, np.int8([]), np.float32([scale] * 3)


def product(rng, operation, source, inputs, outputs, kernel=1, stride=1, addend=-1):
    weights = np.zeros((outputs, kernel, -(-kernel * inputs // 4) * 4), np.int8)
    # AVX2 sums words of small weights together, and the others one by one.
    most = rng.choice([16, 40, 64], (kernel, weights.shape[2] // 4)).repeat(4, 1)
    weights[...] = rng.integers(-most, most + 1, weights.shape)
    weights[..., kernel * inputs :] = 0
    scale = np.full(outputs, 2.0 ** -round(np.log2(25 * kernel * inputs**0.5)))
    factors = np.float32(
        [scale, rng.integers(90, size=outputs), 2.0 ** rng.integers(-2, 1, outputs)]
    )
    return operation, source, addend, inputs, kernel, stride, weights.ravel(), factors


def dense_layers(rng):
    return [
        plain("quantize", 0, [32]),
        product(rng, "rectify", 1, 1, 16, 6, 2),
        product(rng, "rectify", 2, 16, 32, 2, 2),
        product(rng, "rectify", 3, 32, 32, 3, addend=3),
        plain("pool", 4),
        product(rng, "rectify", 5, 32, 112, 3),
        product(rng, "convolve", 6, 112, 16),
        plain("enlarge", 7),
        product(rng, "rectify", 4, 32, 16, addend=8),
        product(rng, "convolve", 9, 16, 16, 3),
        product(rng, "convolve", 6, 112, 21),
    ]


def head_layers(rng, offset):
    return [
        plain("quantize", 0, 2.0 ** rng.integers(3, 7, 24)),
        plain("quantize", 1, [64] * 20),
        product(rng, "convolve", 2, 6, 16),
        product(rng, "rectify", 3, 5, 16, addend=4),
        product(rng, "convolve", 5, 64, 32),
        product(rng, "convolve", 5, 64, 16),
        (*plain("units", 6, addend=7)[:7], np.float32([[0.5], [offset], [0]])),
        (*product(rng, "convolve", 5, 64, 19)[:7], np.float32([[2**-12] * 19, [0] * 19, [0] * 19])),
        plain("tanh", 9, range(19)),
    ]


def run_image(network, image, threads):
    shapes = [(*np.array(image.shape) // step, width) for step, width in network.output_types]
    maps = [np.full(shape, np.nan, np.float32) for shape in shapes]
    network.run_image(image, maps, threads)
    return maps


# The last but one takes two shared bands, and the last is large enough for strips.
@pytest.mark.parametrize("shape", [(8, 8), (24, 56), (328, 104), (136, 2104), (328, 6712)])
def test_images_equal_the_reference_whatever_their_threads(isa, shape):
    rng = np.random.default_rng(shape)
    layers, image = dense_layers(rng), rng.normal(0, 2, shape).astype(np.float32)
    image[0, :2] = np.inf, -np.inf
    wanted = integer_reference.run([image[..., None]], layers, [10, 11])
    assert all(each.std() > 5 for each in wanted)
    for threads in (1, 2, 5):
        found = run_image(_kernels.IntegerNetwork([1], layers, [10, 11]), image, threads)
        np.testing.assert_equal(found, wanted)


@pytest.mark.parametrize("count", [0, 1, 7, 48, 151])
@pytest.mark.parametrize("offset", [0, 0.125])
def test_rows_equal_the_reference(isa, count, offset):
    rng = np.random.default_rng(count)
    layers = head_layers(rng, offset)
    inputs = [rng.normal(size=(151, width)).astype(np.float32) for width in (24, 20)]
    found = [np.full((count, width), np.nan, np.float32) for width in (48, 19)]
    _kernels.IntegerNetwork([24, 20], layers, [8, 10]).run_rows(
        [x[:count] for x in inputs], found, 2
    )
    units, tanh = integer_reference.run([each[None] for each in inputs], layers, [8, 10])
    np.testing.assert_allclose(found[0], units[0, :count], atol=1e-6)
    np.testing.assert_allclose(found[1], tanh[0, :count], rtol=2e-4, atol=1e-6)


def test_the_largest_products_do_not_saturate(isa):
    weights = np.int8([[127, 1, 64, 64], [-128, 0, -64, -64], [127, -128, 0, 0]]).ravel()
    layers = [
        plain("quantize", 0, [1] * 4),
        ("convolve", 1, -1, 4, 1, 1, weights, np.eye(3, 1, 0, "f").repeat(3, 1)),
    ]
    found = np.empty((1, 3), np.float32)
    _kernels.IntegerNetwork([4], layers, [2]).run_rows([np.full((1, 4), 999, "f")], [found], 1)
    assert found.tolist() == [[255 * 256, -255 * 256, -255]]
    weights[1] = 2
    with pytest.raises(ValueError, match="AVX2"):
        _kernels.IntegerNetwork([4], layers, [2])


@pytest.mark.parametrize("total", [256, 257, 258])
@pytest.mark.parametrize("negative", [0, 0.5, 1])
def test_words_that_share_a_16_bit_sum_do_not_overflow_it(isa, total, negative):
    # Every eight weights that could share a sum have sizes that add up to `total`.
    rng = np.random.default_rng(total)
    sizes = rng.multinomial(total, [1 / 8] * 8, (21, 2)).reshape(21, 2, 4, 2)
    signs = np.where(rng.random(sizes.shape) < negative, -1, 1)
    weights = (sizes * signs).transpose(0, 2, 1, 3).reshape(21, 16)
    layers = [
        plain("quantize", 0, [1] * 16),
        ("convolve", 1, -1, 16, 1, 1, np.int8(weights).ravel(), np.eye(3, 1, 0, "f").repeat(21, 1)),
    ]
    extremes = np.concatenate([weights > 0, weights < 0]) * 255
    found = np.empty((42, 21), np.float32)
    _kernels.IntegerNetwork([16], layers, [2]).run_rows([np.float32(extremes - 128)], [found], 1)
    np.testing.assert_equal(found, extremes @ weights.T)


def test_gathering_into_a_head_equals_the_two_steps(isa):
    rng = np.random.default_rng(0)
    pattern = _kernels.Pattern([(0, 3, 1, 0.5, 1, 0), (0, -9, 4, 0, 3, 0)], [4], [8], [0, 1, 2, 3])
    layers = [plain("quantize", 0, [50] * 16), product(rng, "convolve", 1, 16, 7)]
    head, floats = _kernels.IntegerNetwork([16], layers, [2]), lambda *s: rng.random(s, np.float32)
    frames = np.zeros(130, np.int32), floats(130, 2) * 150, floats(130) * 360, floats(130)
    gather = pattern, [[floats(1, 30, 30, 8)]], [(1, 1)], frames, floats(130, 4)
    columns, wanted, found = floats(130, 16), floats(130, 7), floats(130, 7)
    _kernels.gather_hypercolumns(*gather, [columns], 2)
    head.run_rows([columns], [wanted], 2)
    _kernels.gather_into_head(*gather, head, found, 2)
    np.testing.assert_array_equal(found, wanted)


def test_an_altered_network_is_refused_or_runs_as_the_reference_does():
    rng, refused = np.random.default_rng(0), 0
    sound, image = dense_layers(rng), rng.normal(size=(192, 64)).astype(np.float32)
    operations = ["quantize", "convolve", "rectify", "pool", "enlarge", "tanh", "units", "other"]
    for _ in range(600):
        layers = [list(layer) for layer in sound]
        field = rng.integers(6)
        choices = [-(2**31), -2, *range(-1, 12), 16, 32, 2**31 - 1] if field else operations
        layers[rng.integers(len(layers))][field] = choices[rng.integers(len(choices))]
        try:
            found = run_image(_kernels.IntegerNetwork([1], layers, [10, 11]), image, 3)
        except ValueError:
            refused += 1
            continue
        np.testing.assert_equal(found, integer_reference.run([image[..., None]], layers, [10, 11]))
    assert 300 < refused < 590
