from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpdask.data.chromosomes import chromosome_key, is_placed
from gpdask.data.qc import hardy_weinberg, select_variants
from gpdask.data.store import MISSING, variant_table, write_store
from gpdask.errors import InputError


def store_of(path, counts, chromosomes="1"):
    """A store of 100 animals from each SNP's counts of 0, 1 and 2 copies; the rest are missing."""
    codes = np.array([np.repeat([0, 1, 2, MISSING], [*row, 100 - sum(row)]) for row in counts], np.uint8)
    variants = variant_table([f"s{j}" for j in range(len(codes))], chromosomes)
    return write_store(path / "herd.zarr", map(str, range(100)), variants, [codes])


@settings(deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(0, 60)] * 3))
@example((900, 1100, 400))
@example((1500, 0, 1500))
def test_hardy_weinberg_agrees_with_exact_arithmetic(counts):
    n, copies = sum(counts), counts[1] + 2 * min(counts[0], counts[2])
    ways = {h: comb(n, h) * comb(n - h, (copies - h) // 2) * 2**h for h in range(copies % 2, copies + 1, 2)}
    expected = Fraction(sum(w for w in ways.values() if w <= ways[counts[1]]), sum(ways.values()))
    assert hardy_weinberg(np.array([counts]))[0] == pytest.approx(float(expected), rel=1e-7, abs=1e-250)


@pytest.mark.parametrize("threshold", [0.5, 0.01, 1e-6])
def test_the_filter_drops_exactly_the_snps_below_the_threshold(tmp_path, threshold):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(100, rng.dirichlet([1, 2, 1], 500))
    kept, _ = select_variants(store_of(tmp_path, counts), 0, 0, threshold, None)
    assert kept.tolist() == np.flatnonzero(hardy_weinberg(counts) >= threshold).tolist()


def test_every_snp_left_out_has_its_reason_and_thresholds_are_inclusive(tmp_path):
    counts = [(25, 50, 25), (0, 2, 98), (0, 1, 99), (25, 40, 25), (25, 39, 25), (50, 0, 50), (0, 0, 0)]
    store = store_of(tmp_path, counts)
    kept, excluded = select_variants(store, 0.01, 0.9, 1e-6, None)
    assert kept.tolist() == [0, 1, 3]
    assert dict(excluded.values) == {
        "s2": "MAF below 0.01",
        "s4": "call rate below 0.9",
        "s5": "Hardy-Weinberg p below 1e-06",
        "s6": "call rate below 0.9",
    }
    assert select_variants(store, 0, 0, 0, None)[0].tolist() == list(range(7))
    with pytest.raises(InputError, match=r"No SNP .* passes the filters \(7 MAF"):
        select_variants(store, 0.6, 0, 0, None)


@pytest.mark.parametrize(
    ("labels", "chosen", "expected"),
    [
        ("0 chr1 BTA23 26 29 X", "1-29", [1, 2, 3, 4]),
        ("0 chr1 BTA23 26 29 X", "chr23 - chr26, x", [2, 3, 5]),
        ("1 23 29 30 99", "X", [3]),
        ("1 NC_1 un-placed", "NC_1,un-placed", [1, 2]),
    ],
)
def test_chromosomes_are_labels_of_no_particular_species(tmp_path, labels, chosen, expected):
    store = store_of(tmp_path, [(25, 50, 25)] * len(labels.split()), labels.split())
    assert select_variants(store, 0, 0, 0, chosen)[0].tolist() == expected


def test_a_dogs_chromosome_30_is_not_x(tmp_path):
    with pytest.raises(InputError, match="no chromosome 'X'"):
        select_variants(store_of(tmp_path, [(25, 50, 25)] * 3, ["23", "30", "38"]), 0, 0, 0, "X")


def test_bulls_do_not_fail_hardy_weinberg_on_x(tmp_path):
    store = store_of(tmp_path, [(50, 0, 50)] * 2, ["23", "X"])
    assert select_variants(store, 0, 0, 1e-6, None)[0].tolist() == [1]


def test_spellings_and_unplaced_snps():
    assert {chromosome_key(label) for label in ("14", "chr14", "Chr 14", "BTA14", "014", 14)} == {"14"}
    variants = variant_table(list("abcdef"), ["0", "99", "", "chrUn", "30", "1"], [5, 5, 5, 5, 5, 0])
    assert is_placed(variants).tolist() == [False, False, False, False, True, False]
