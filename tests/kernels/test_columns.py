import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.data.coded import Coded
from gpdask.data.columns import Columns, allele_tables
from gpdask.data.store import MISSING
from gpdask.genetics.crossproduct import crossproduct
from gpdask.genetics.transform import transformed
from gpdask.kernels.columns import BLOCK, as_vector, padded
from gpdask.kernels.jit import cpu_has
from gpdask.kernels.nibbles import HAS_BYTE_SHUFFLE
from gpdask.kernels.short_dots import call_levels, short_dots, shorten
from gpdask.kernels.short_updates import WORK, add_small
from tests.methods.herds import random_codes

shapes = given(
    snps=st.integers(1, 300),
    animals=st.integers(1, 600),
    unit=st.sampled_from([1, 100]),
    missing=st.sampled_from([0, 0.1]),
    seed=st.integers(0, 2**16),
)
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def example(snps, animals, unit, missing, seed):
    rng = np.random.default_rng(seed)
    codes, means = random_codes(rng, snps, animals, missing, unit), rng.uniform(0, 2, snps)
    return rng, codes, means, np.where(codes == MISSING, 0, codes / unit - means[:, None]).T


def columns_of(codes, means, unit, memory=np.inf):
    coded = Coded(*codes.shape, unit, memory)
    order = np.random.default_rng(0).permutation(len(codes))
    coded.write(order, codes[order])
    return Columns(coded, allele_tables(means, unit))


@quick
@shapes
@pytest.mark.parametrize("memory", [np.inf, 0], ids=["resident", "streamed"])
def test_products_match_numpy(memory, snps, animals, unit, missing, seed):
    rng, codes, means, z = example(snps, animals, unit, missing, seed)
    columns, weights = columns_of(codes, means, unit, memory), rng.uniform(0.2, 5, animals)
    vectors, factors = rng.normal(size=(2, animals)), rng.normal(size=(2, snps)) * (rng.random(snps) < 0.5)
    np.testing.assert_allclose(columns.correlate(vectors), vectors @ z, atol=1e-4)
    np.testing.assert_allclose(columns.combine(factors), factors @ z.T, atol=1e-4)
    np.testing.assert_allclose(np.vstack([block.copy() for _, block in columns.dense(70)]), z.T, atol=1e-6)
    products = z.T * weights @ z
    np.testing.assert_allclose(columns.squares(weights), np.diag(products), rtol=1e-4, atol=1e-5)
    gram = columns.gram(weights)
    for start in range(0, snps, BLOCK):
        block = products[start : start + BLOCK, start : start + BLOCK]
        np.testing.assert_allclose(gram[start : start + BLOCK, : len(block)], block, rtol=1e-4, atol=2e-3)
    unpacked = np.vstack([slab[:, :animals].copy() for _, slab in columns.coded.codes()])
    np.testing.assert_array_equal(unpacked, codes)


@quick
@shapes
@pytest.mark.parametrize("count", [8, 19])
def test_products_with_many_vectors_match_numpy(count, snps, animals, unit, missing, seed):
    rng, codes, means, z = example(snps, animals, unit, missing, seed)
    columns = columns_of(codes, means, unit, memory=0 if seed % 2 else np.inf)
    vectors, factors = rng.normal(size=(count, animals)), rng.normal(size=(count, snps))
    np.testing.assert_allclose(columns.correlate(vectors), vectors @ z, atol=1e-4)
    np.testing.assert_allclose(columns.combine(factors), factors @ z.T, atol=1e-4)


@quick
@shapes
@pytest.mark.parametrize("alike", [False, True])
def test_small_updates_match_numpy_and_never_overflow(alike, snps, animals, unit, missing, seed):
    rng, codes, means, z = example(snps, animals, unit, missing, seed)
    ((_, rows, tables),) = columns_of(codes, means, unit).slabs()
    count, size = int(rng.integers(BLOCK + 1)), 10.0 ** rng.integers(-20, 5)
    chosen = np.zeros(count, int) if alike else rng.integers(snps, size=count)
    factors = (size * (np.ones(count) if alike else rng.normal(size=count))).astype(np.float32)
    weights = rng.uniform(0.2, 5, animals)
    for coarsest, share in ((np.inf, 5e-4), (0.0, 1e-6)):
        vector, work = as_vector(np.zeros(animals)), np.empty(WORK, np.int64)
        add_small(rows, tables, chosen, factors, count, as_vector(weights), vector, work, coarsest)
        change = vector[:animals] / weights
        np.testing.assert_allclose(change, z[:, chosen] @ factors, atol=share * np.abs(factors).sum())
        assert not vector[animals:].any()


@quick
@shapes
def test_sums_over_overlapping_sets_match_numpy(snps, animals, unit, missing, seed):
    rng, codes, means, z = example(snps, animals, unit, missing, seed)
    start = np.cumsum([0, *rng.integers(1, 9, 40)])
    member, factors = rng.integers(snps, size=start[-1]), rng.normal(size=start[-1])
    sums = np.vstack([block for _, block in columns_of(codes, means, unit).set_sums(start, member, factors)])
    np.testing.assert_allclose(sums, np.add.reduceat(z.T[member] * factors[:, None], start[:-1]), atol=1e-5)


@quick
@shapes
def test_cross_products_match_numpy(snps, animals, unit, missing, seed):
    rng, codes, means, z = example(snps, animals, unit, missing, seed)
    slabs = [(start, codes[start : start + 77]) for start in range(0, snps, 77)]
    np.testing.assert_allclose(crossproduct(slabs, means, unit, animals), z @ z.T, atol=5e-4)
    if animals > 1:
        height = int(rng.integers(1, animals))
        tile = crossproduct(slabs, means, unit, height, animals - height)
        np.testing.assert_allclose(tile, z[:height] @ z[height:].T, atol=5e-4)


@quick
@shapes
@pytest.mark.skipif(not HAS_BYTE_SHUFFLE, reason="this CPU takes dot products in single precision")
def test_short_dots_match_numpy_and_never_overflow(snps, animals, unit, missing, seed):
    rng, codes, means, z = example(min(snps, 40), 30 * animals, 1, missing, seed)
    ((_, rows, tables),) = columns_of(codes, means, 1).slabs()
    values = rng.standard_t(3, len(z)) if unit == 1 else np.ones(len(z))
    shorts, out = np.empty(padded(len(z)) // 2, np.uint32), np.empty(len(rows), np.float32)
    call_levels(rows, tables, levels := np.empty(len(rows), np.uint32))
    short_dots(
        rows,
        tables,
        levels,
        0,
        len(rows),
        shorts,
        *shorten(as_vector(values), 1e30, shorts),
        out,
    )
    np.testing.assert_allclose(out, values @ z, atol=3e-3 * np.linalg.norm(values) + 1e-3 * abs(values.sum()))


def test_cross_products_over_several_passes_with_gaps_in_only_one():
    _, codes, means, _ = example(27_000, 40, 1, 0, 1)
    codes[13_000:14_000:3, ::4] = MISSING
    z = np.where(codes == MISSING, 0, codes - means[:, None]).T
    np.testing.assert_allclose(crossproduct([(0, codes)], means, 1, 40), z @ z.T, rtol=1e-6, atol=2e-3)


@pytest.mark.parametrize("snps", [12_288, 12_289, 25_001])
def test_cross_products_of_opposite_homozygotes_never_overflow(snps):
    codes = np.tile(np.array([0, 2, 2], np.uint8), (snps, 90))
    signs = codes[0] - 1.0
    np.testing.assert_array_equal(
        crossproduct([(0, codes)], np.ones(snps), 1, 270), snps * np.outer(signs, signs)
    )


@pytest.mark.parametrize("kind", ["dense", "identity"])
def test_a_transform_is_right_to_its_eight_bits(kind):
    rng = np.random.default_rng(2)
    matrix = (rng.normal(size=(301, 301)) if kind == "dense" else np.eye(301)).astype(np.float32)
    x = (rng.normal(size=(900, 301)) * 10.0 ** rng.uniform(-4, 4, (900, 1))).astype(np.float32)
    x[5], x[6] = 0, matrix[0]
    result = np.vstack([block.copy() for _, block in transformed(matrix, [x[:7], x[7:]], 900).dense()])
    exact = x.astype(float) @ matrix.T
    assert (np.abs(result - exact).max(axis=1) <= np.ptp(exact, axis=1) / 400).all()


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="already compiled for a chosen CPU")
@pytest.mark.parametrize(
    ("cpu", "features", "tests"),
    [
        ("haswell", "+avx,+avx2,+fma,+bmi2,+popcnt", "test_columns or exact_posterior and bayes-r or sweep"),
        ("generic", "", "test_columns and not streamed"),
    ],
)
def test_kernels_as_compiled_for_other_cpus(cpu, features, tests, request):
    if cpu == "haswell" and not cpu_has("avx2"):
        pytest.skip("this CPU cannot run AVX2")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", tests]
    command += [
        "tests/kernels/test_columns.py",
        "tests/methods/test_samplers.py",
        "tests/methods/test_variational.py",
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    run = subprocess.run(
        command, env=environment, cwd=request.config.rootpath, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-3000:]
