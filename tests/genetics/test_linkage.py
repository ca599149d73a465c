import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.errors import InputError
from gpdask.genetics.linkage import block_starts, bridges, prune


def linked_codes(variants, seed, unit=1, missing=0.03, samples=90):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 2 * unit + 1, (variants, samples), dtype=np.uint8)
    for j in range(1, variants):
        same = rng.random(samples) < rng.choice([0, 0.7, 0.95, 1])
        codes[j, same] = codes[max(0, j - rng.integers(1, 9)), same]
    flipped = rng.random(variants) < 0.5
    codes[flipped] = 2 * unit - codes[flipped]
    codes[rng.random(codes.shape) < missing] = 255
    codes[variants // 2], codes[variants // 3] = unit, 255
    return codes


def slabs_of(codes, height):
    return ((start, codes[start : start + height]) for start in range(0, len(codes), height))


def dense_r2(codes):
    values = np.ma.masked_equal(codes, 255).astype(float)
    centred = (values - values.mean(axis=1, keepdims=True)).filled(0)
    squares = np.maximum((centred**2).sum(axis=1), 1e-30)
    return (centred @ centred.T) ** 2 / np.outer(squares, squares)


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 100]), st.integers(1, 300), st.sampled_from([1, 3, 100]))
def test_pruning_is_the_greedy_walk_over_dense_correlations(seed, unit, height, window):
    codes, chromosome = linked_codes(260, seed, unit), np.repeat(["1", "2", "X"], [150, 1, 109])
    r2, kept = dense_r2(codes), []
    for j in range(260):
        if all(r2[j, k] < 0.4 for k in kept[-window:] if chromosome[k] == chromosome[j]):
            kept.append(j)
    assert np.flatnonzero(prune(slabs_of(codes, height), chromosome, unit, 0.4, window)).tolist() == kept


def test_a_threshold_of_one_drops_only_copies_on_the_same_chromosome():
    row = np.random.default_rng(0).integers(0, 3, 6001, dtype=np.uint8)
    nearly = np.append(row[:-1], (row[-1] + 1) % 3)
    codes = np.array([row, 2 - row, nearly, row, row])
    assert prune(slabs_of(codes, 2), np.array([1, 1, 1, 1, 2]), 1, 1.0).tolist() == [1, 0, 1, 0, 1]


def test_a_threshold_that_is_no_r2_is_refused():
    with pytest.raises(InputError, match="--prune is 90"):
        prune([], np.array([]), 1, 90)


@pytest.mark.parametrize("height", [1, 7, 200])
def test_a_bridge_is_the_strongest_link_across_a_gap(height):
    codes, chromosome = linked_codes(200, 1), np.repeat([1, 2], [130, 70])
    r2 = np.tril(dense_r2(codes) * (chromosome[:, None] == chromosome), 5)
    expected = [r2[:j, j:].max(initial=0) for j in range(200)]
    np.testing.assert_allclose(bridges(slabs_of(codes, height), chromosome, 5), expected, atol=1e-5)


def test_a_long_block_is_split_at_its_weakest_gap():
    row = np.random.default_rng(0).integers(0, 3, 300, dtype=np.uint8)
    codes = np.repeat([row, np.append(row[:270], row[:30])], [33, 47], axis=0)
    for spacing, expected in ((1_000, [0]), (10_000, [0, 33])):
        starts = block_starts(slabs_of(codes, 50), np.zeros(80), spacing * np.arange(80))
        assert np.flatnonzero(starts).tolist() == expected
