from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.data.alignment import align
from gpdask.data.maps import unnamed_variants
from gpdask.data.readers.bed import Bed
from gpdask.errors import InputError
from tests.data.genotype_files import Herd, simulate

HERD = simulate(n=60, m=400)
ROWS = np.arange(400)
MEANS = np.nanmean(HERD.dosages, axis=1)


def aligned(new, model=HERD, **options):
    """The new dosages in the model's terms, and the alignment."""
    alignment = align(model.variants, np.nanmean(model.dosages, axis=1), new, **options)
    dosages = new.dosages[alignment.index]
    dosages[alignment.index < 0] = np.nan
    return np.where(alignment.swapped[:, None], 2 - dosages, dosages), alignment


def other_strand(herd, rows):
    complement = {"A": "T", "C": "G", "G": "C", "T": "A"}
    columns = herd.variants[["allele1", "allele2"]].items()
    return herd.having(**{name: column.where(~rows, column.map(complement)) for name, column in columns})


def alone(herd, calf):
    """One calf's file, which names only the alleles that it carries."""
    one = herd.take(samples=[calf])
    dosage, v = one.dosages[:, 0], one.variants
    return one.having(allele1=v.allele1.where(dosage < 2, "0"), allele2=v.allele2.where(dosage > 0, ""))


def with_at_snps(rows):
    return HERD.having(
        allele1=HERD.variants.allele1.where(~rows, "A"), allele2=HERD.variants.allele2.where(~rows, "T")
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0, 1), st.floats(0, 1))
def test_order_swaps_and_strand_flips_are_mended_for_a_calf_alone_as_in_a_batch(seed, swaps, flips):
    rng = np.random.default_rng(seed)
    swapped, flipped = rng.random(400) < swaps, rng.random(400) < flips
    new = other_strand(HERD.counting_the_other_allele(swapped), flipped).take(rng.permutation(400))
    dosages, alignment = aligned(new)
    np.testing.assert_array_equal(dosages, HERD.dosages)
    assert (alignment.counts["swapped"], alignment.counts["flipped"]) == (swapped.sum(), flipped.sum())
    np.testing.assert_array_equal(aligned(alone(new, 3))[0], HERD.dosages[:, [3]])


def test_at_snps_are_used_only_when_the_others_keep_their_strand():
    at = ROWS < 20
    model = with_at_snps(at)
    new = model.counting_the_other_allele(ROWS % 2 == 0)
    dosages, alignment = aligned(new, model)
    np.testing.assert_array_equal(dosages, HERD.dosages)
    assert alignment.counts["same_strand_assumed"] == 20
    for source in (mixed := other_strand(new, ROWS % 3 == 0), alone(mixed, 0)):
        dosages, alignment = aligned(source, model)
        assert np.isnan(dosages[at]).all() and "other SNPs changed strand" in alignment.summary
        np.testing.assert_array_equal(dosages[~at, 0], HERD.dosages[~at, 0])


def test_flipped_at_snps_alone_are_caught_by_their_frequencies():
    model = with_at_snps(ROWS < 100)
    with pytest.raises(InputError, match="frequencies contradict"):
        aligned(other_strand(model, ROWS < 100), model)


def test_files_that_name_only_the_counted_allele():
    new = HERD.counting_the_other_allele(ROWS % 2 == 0)
    for model, source in [(HERD, new.having(allele1="")), (HERD.having(allele1=""), new.having(allele1=""))]:
        np.testing.assert_array_equal(aligned(source, model)[0], HERD.dosages)


def test_other_alleles_and_absent_snps_are_counted_and_too_many_refused():
    indels = HERD.having(allele2=HERD.variants.allele2.where(ROWS >= 10, "ATT"))
    alignment = aligned(indels.take(slice(380)))[1]
    assert np.flatnonzero(alignment.index < 0).tolist() == [*range(10), *range(380, 400)]
    assert "370 of the model's 400 SNPs by name: 20 absent; 10 with other alleles" in alignment.summary
    with pytest.raises(InputError, match="At least 90% are needed"):
        aligned(HERD.take(slice(350)))


def test_ab_coding_against_nucleotides_is_refused():
    with pytest.raises(InputError, match="coded as A/B, and the model's as nucleotides"):
        aligned(HERD.having(allele1="A", allele2="B"))


@pytest.mark.parametrize("ids", [".", [f"other{j}" for j in ROWS]])
def test_positions_match_when_names_do_not(ids):
    new = HERD.having(id=ids, chromosome="chr" + HERD.variants.chromosome).take(ROWS[::-1])
    dosages, alignment = aligned(new)
    np.testing.assert_array_equal(dosages, HERD.dosages)
    assert alignment.matched_by == "position"


def test_a_repeat_is_resolved_by_alleles_or_place_and_else_refused():
    doubled = HERD.take([7, *ROWS])
    elsewhere = doubled.having(position=[1, *HERD.variants.position])
    indel = doubled.having(id=".", allele2=["ATT", *HERD.variants.allele2])
    for new in (elsewhere, indel):
        assert aligned(new)[1].index.tolist() == (ROWS + 1).tolist()
    for new, by in ((doubled, "name"), (doubled.having(id="."), "position")):
        with pytest.raises(InputError, match=f"'rs_7' .* by {by}, which is repeated"):
            aligned(new)


def test_unnamed_panels_match_by_order_only_at_equal_size():
    unnamed = replace(HERD, variants=unnamed_variants(400))
    for new in (unnamed, HERD):
        assert aligned(new, unnamed.take(ROWS[::3]))[1].index.tolist() == ROWS[::3].tolist()
    assert aligned(unnamed)[1].matched_by == "order"
    with pytest.raises(InputError, match="no SNP names"):
        aligned(replace(HERD.take(slice(399)), variants=unnamed_variants(399)), unnamed.take(slice(399)))


def test_another_breed_passes_the_frequency_check(reference):
    cattle = Bed(reference / "cattle_multibreed" / "geno.bed")
    herd = Herd(cattle.samples, cattle.variants, cattle.read(0, 800))
    breeds = np.array([name.rstrip("0123456789") for name in herd.samples])
    for trained, scored in permutations(np.unique(breeds), 2):
        alignment = aligned(herd.take(samples=breeds == scored), herd.take(samples=breeds == trained))[1]
        assert alignment.counts["matched"] == 800


def test_a_table_that_counts_other_alleles_is_refused():
    def table(rows):
        return HERD.counting_the_other_allele(rows).having(allele1="", allele2="")

    assert aligned(table(ROWS < 0))[1].counts["same_allele_assumed"] == 400
    for new in (table(MEANS > 1), table(ROWS >= 0).take(samples=[0])):
        with pytest.raises(InputError, match="frequencies contradict"):
            aligned(new)
