"""No array of the wrong kind reaches a kernel."""

import cv2
import numpy as np
import pytest

from cvlearnedkp import _kernels

PATTERN = _kernels.Pattern([(0, 0, 0, 0, 1, 0)], [4], [8], [0] * 4)


def floats(*shape):
    return np.ones(shape, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def one_layer(width):
    quantize = "quantize", 0, -1, 0, 1, 1, np.int8([]), floats(3, width)
    product = "convolve", 1, -1, width, 1, 1, np.ones(5 * max(width, 4), np.int8), floats(3, 5)
    return _kernels.IntegerNetwork([width], [quantize, product], [2])


HEAD = one_layer(8)
DETECTIONS = [ints(0, 0), floats(2, 2, 2), floats(2, 2), ints([0, 0], [0, 0])]
PAIR = [floats(2, 4), floats(3, 4), np.ones((2, 3), np.uint8)]
CALLS = {
    "resample": (lambda a, b: _kernels.resample(a, b, 2), [floats(8, 8), floats(4, 4)]),
    "normalize": (lambda a, b: _kernels.normalize_contrast(a, b, 2), [floats(4, 4), floats(8, 8)]),
    "centroids": (
        lambda a, m, *out: _kernels.find_centroids([a], [(12, 12)], (12, 12), 0, True, m, out, 2),
        [floats(2, 3, 3, 16), np.ones((2, 12, 12), np.uint8), *DETECTIONS],
    ),
    "blobs": (lambda a, *out: _kernels.find_blobs(a, 0, out, 2), [floats(2, 3, 3), *DETECTIONS]),
    "histogram": (lambda *a: _kernels.histogram_degrees(*a, 2), [floats(3, 8), floats(3)]),
    "gather": (
        lambda m, *a: _kernels.gather_hypercolumns(PATTERN, [[m]], [(1, 1)], a[:4], a[4], a[5:], 2),
        [floats(1, 3, 3, 8), ints(0, 0), *(floats(2, *rest) for rest in ([2], [], [], [2], [8]))],
    ),
    "gather into head": (
        lambda m, *a: _kernels.gather_into_head(
            PATTERN, [[m]], [(1, 1)], a[:4], a[4], HEAD, a[5], 2
        ),
        [floats(1, 3, 3, 8), ints(0, 0), *(floats(2, *rest) for rest in ([2], [], [], [2], [5]))],
    ),
    "rows": (lambda a, b: HEAD.run_rows([a], [b], 2), [floats(2, 8), floats(2, 5)]),
    "image": (lambda a, b: one_layer(1).run_image(a, [b], 2), [floats(2, 3), floats(2, 3, 5)]),
    "neighbours": (
        lambda *a: _kernels.find_neighbours([a[:3]], [(0, 4)], *a[3:], 2),
        [*PAIR, ints([0, 0], [0, 0]), floats(2, 2)],
    ),
    "within": (lambda *pair: _kernels.find_within(pair, 9, 99, 2), PAIR),
    "flatten": (_kernels.flatten_neighbours, [ints([0, -1]), floats(1, 2)]),
    "group": (lambda query: _kernels.group_matches((1, 2), query, 2, False), [ints(0, 1)]),
    "verify": (
        lambda *a: _kernels.verify_matches(*a, 1),
        [floats(2, 4), floats(2, 4), ints(0, 1), ints(1, 0)],
    ),
    "keypoints": (
        lambda *a: _kernels.make_keypoints(cv2.KeyPoint, *a),
        [floats(2, 2), floats(2), floats(2), floats(2)],
    ),
    "sift scale": (_kernels.to_sift_scale, [floats(2, 4), floats(2, 4)]),
    "dmatches": (
        lambda *a: _kernels.make_dmatches(cv2.DMatch, *a),
        [ints(0, 1), ints(0, 1), ints(0, 0), floats(2)],
    ),
}
DAMAGE = {
    "dtype": lambda a: a.astype(np.float64),
    "byte order": lambda a: a.astype(">i4"),
    "axes": lambda a: a[None],
    "stride": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "length": lambda a: a[..., :1].copy(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", CALLS)
def test_each_damaged_argument_is_refused(name, damage):
    call, arrays = CALLS[name]
    call(*arrays)
    for index, array in enumerate(arrays):
        any_size = name == "resample" or (name, index) in [("normalize", 0), ("blobs", 0)]
        if damage == "length" and any_size:
            continue
        with pytest.raises(ValueError):
            call(*arrays[:index], DAMAGE[damage](array), *arrays[index + 1 :])


@pytest.mark.parametrize(("name", "index"), [("verify", 2), ("verify", 3)])
@pytest.mark.parametrize("value", [-1, 2])
def test_indices_out_of_range_are_refused(name, index, value):
    call, arrays = CALLS[name]
    with pytest.raises(ValueError, match="does not exist"):
        call(*arrays[:index], ints(0, value), *arrays[index + 1 :])


def test_only_a_type_laid_out_as_dmatch_is_filled():
    with pytest.raises(ValueError, match="layout"):
        _kernels.make_dmatches(cv2.KeyPoint, ints(0), ints(0), None, floats(1))


def test_keypoints_hold_their_rows():
    (k,) = _kernels.make_keypoints(cv2.KeyPoint, np.float32([[1, 2]]), *np.float32([[3], [4], [5]]))
    assert (k.pt, k.size, k.angle, k.response, k.octave, k.class_id) == ((1, 2), 3, 4, 5, 0, -1)


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_on_sifts_scale_equal_a_plain_reference(in_place):
    rows = np.random.default_rng(0).uniform(-1, 1, (37, 13)).astype(np.float32)
    # These two land half-way between whole numbers, and go to the even one.
    rows[0, :2] = 1 / 16, -1 / 16
    wanted = np.rint(rows * 360 + 128).clip(0, 255)
    scaled = rows if in_place else np.empty_like(rows)
    _kernels.to_sift_scale(rows, scaled)
    np.testing.assert_array_equal(scaled, wanted)
    assert scaled[0, :2].tolist() == [150, 106]


@pytest.mark.parametrize("call", [_kernels.copy_keypoints, _kernels.read_keypoints])
def test_only_keypoints_are_read_as_keypoints(call):
    with pytest.raises(TypeError, match="DMatch"):
        call(cv2.KeyPoint, (cv2.KeyPoint(), cv2.DMatch()))
    with pytest.raises((TypeError, ValueError)):
        call(int, (1,))


def test_a_read_only_output_is_refused():
    target = floats(4, 4)
    target.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        _kernels.resample(floats(8, 8), target, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ([(1, 0, 0, 0, 1, 0)], [4], [8], [0] * 4),
        ([(0, 0, 0, 0, 2, 0)], [4], [8], [0] * 4),
        ([(0, 0, 0, 0, 1, -1)], [4], [8], [0] * 4),
        ([], [0], [8], [0] * 4),
        ([], [4], [12], [0] * 6),
        ([], [4], [16], [0] * 4),
        ([], [4], [8], [9] * 4),
    ],
)
def test_bad_patterns_are_refused(arguments):
    with pytest.raises(ValueError):
        _kernels.Pattern(*arguments)
