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


def assert_equals_reference(pairs, blocks, k):
    results = _kernels.find_neighbours(pairs, blocks, k, np.inf, 2)
    for (queries, train, mask), (counts, indices, distances) in zip(pairs, results, strict=True):
        wanted = matching_reference.nearest(queries, train, blocks, k, mask)
        assert counts.tolist() == list(map(len, wanted))
        assert indices.tolist() == [row for found in wanted for row, _ in found]
        np.testing.assert_allclose(distances, [d for found in wanted for _, d in found], rtol=1e-5)


@pytest.mark.parametrize("k", [1, 2, 40])
@pytest.mark.parametrize("kind", ["float", "whole", "uint8", "ties"])
@pytest.mark.parametrize("blocks", BLOCKS.values(), ids=BLOCKS)
def test_a_batch_of_unequal_pairs_equals_reference(isa, blocks, kind, k):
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
    assert_equals_reference(pairs, blocks, k)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("blocks", [[(0, 16)], [(0, 8), (8, 8)]])
def test_rows_that_are_not_finite_match_nothing(isa, blocks):
    rng = np.random.default_rng(5)
    queries, train = (random_rows(rng, "float", count, 16) for count in (20, 70))
    queries[3, 2], queries[4, 12], train[::3, 1], train[1::7, 15] = np.nan, np.inf, -np.inf, np.nan
    assert_equals_reference([(queries, train, None)], blocks, 2)


def test_small_distances_between_large_floats_are_accurate(isa):
    rng = np.random.default_rng(6)
    train = rng.normal(1000, 1, (90, 64)).astype(np.float32)
    assert_equals_reference([(train + np.float32(0.01), train, None)], [(0, 64)], 1)


def test_the_widest_bytes_do_not_overflow(isa):
    rows = np.repeat(np.uint8([[0], [255]]), 16384, axis=1)
    assert_equals_reference([(rows, rows, None)], [(0, 16384)], 2)


def test_the_coarse_scale_rejects_a_local_look_alike(isa):
    query = np.float32([[0, 0]])
    train = np.float32([[1, 12], [1.5, 11], [9, 0], [9.5, 30]])
    ((_, pruned, _),) = _kernels.find_neighbours([(query, train, None)], [(0, 1), (1, 1)], 2, 99, 1)
    ((_, exact, _),) = _kernels.find_neighbours([(query, train, None)], [(0, 2)], 2, 99, 1)
    assert (pruned.tolist(), exact.tolist()) == ([1, 0], [2, 1])
