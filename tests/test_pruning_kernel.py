import matching_reference
import numpy as np
import pytest

from cvlearnedkp import _kernels

BLOCKS = {
    "one": [(0, 37)],
    "two": [(0, 64), (64, 64)],
    "fine first": [(64, 64), (0, 64)],
    "four uneven": [(0, 5), (5, 130), (135, 1), (136, 14)],
}


def random_rows(rng, kind, count, width):
    if kind == "float":
        # Sixteenths, whose sums are exact, so that rounding cannot swap two near neighbours.
        return np.float32(rng.integers(-40, 40, (count, width)) / 16)
    rows = rng.integers(2 if kind == "ties" else 256, size=(count, width))
    return rows.astype(np.uint8 if kind == "uint8" else np.float32)


def search(call, pairs, blocks, k):
    shape = sum(len(queries) for queries, _, _ in pairs), k
    indices, distances = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    call(_kernels.find_neighbours, pairs, blocks, indices, distances)
    return indices, distances


def assert_equals_reference(call, pairs, blocks, k):
    indices, distances = search(call, pairs, blocks, k)
    wanted = np.array(
        [
            (found + [(-1, np.inf)] * k)[:k]
            for queries, train, mask in pairs
            for found in matching_reference.nearest(queries, train, blocks, k, mask)
        ]
    ).reshape(-1, k, 2)
    np.testing.assert_array_equal(indices, wanted[..., 0])
    np.testing.assert_allclose(distances, wanted[..., 1], rtol=1e-5)


@pytest.mark.parametrize("k", [1, 2, 16])
@pytest.mark.parametrize("kind", ["float", "whole", "uint8", "ties"])
@pytest.mark.parametrize("blocks", BLOCKS.values(), ids=BLOCKS)
def test_a_batch_of_unequal_pairs_equals_reference(call, blocks, kind, k):
    rng = np.random.default_rng(k)
    width = sum(width for _, width in blocks)
    sizes = [(0, 5), (5, 0), (1, 1), (7, 2), (101, 65), (13, 4500), (6, 64), (3, 17), (9, 129)]
    pairs = [
        (
            random_rows(rng, kind, queries, width),
            random_rows(rng, kind, train, width),
            rng.binomial(1, 0.3, (queries, train)).astype(np.uint8) if masked else None,
        )
        for masked in (False, True)
        for queries, train in sizes
    ]
    assert_equals_reference(call, pairs, blocks, k)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("blocks", [[(0, 16)], [(0, 8), (8, 8)]])
def test_rows_that_are_not_finite_match_nothing(call, blocks):
    rng = np.random.default_rng(5)
    queries, train = (random_rows(rng, "float", count, 16) for count in (20, 70))
    queries[3, 2], queries[4, 12], train[::3, 1], train[1::7, 15] = np.nan, np.inf, -np.inf, np.nan
    assert_equals_reference(call, [(queries, train, None)], blocks, 2)


def test_small_distances_between_large_floats_are_accurate(call):
    rng = np.random.default_rng(6)
    train = rng.normal(1000, 1, (90, 64)).astype(np.float32)
    assert_equals_reference(call, [(train + np.float32(0.01), train, None)], [(0, 64)], 1)


def test_the_widest_bytes_do_not_overflow(call):
    rows = np.repeat(np.uint8([[0], [255]]), 16384, axis=1)
    assert_equals_reference(call, [(rows, rows, None)], [(0, 16384)], 2)


def test_the_coarse_scale_rejects_a_local_look_alike(call):
    query = np.float32([[0, 0]])
    train = np.float32([[1, 12], [1.5, 11], [9, 0], [9.5, 30]])
    pairs = [(query, train, None)]
    assert search(call, pairs, [(0, 1), (1, 1)], 2)[0].tolist() == [[1, 0]]
    assert search(call, pairs, [(0, 2)], 2)[0].tolist() == [[2, 1]]


@pytest.mark.parametrize("blocks", [[(0, 16)], [(0, 8), (8, 8)]])
def test_more_neighbours_than_a_shortlist_on_the_cpu(isa, blocks):
    rng = np.random.default_rng(7)
    pairs = [(*(random_rows(rng, "whole", n, 16) for n in (9, rows)), None) for rows in (30, 4500)]
    assert_equals_reference(lambda kernel, *arguments: kernel(*arguments, 2), pairs, blocks, 40)


def test_an_empty_batch(call):
    assert search(call, [], [(0, 8)], 2)[0].shape == (0, 2)
