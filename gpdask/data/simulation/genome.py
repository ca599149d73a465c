"""The founders' chromosomes: where the SNPs and QTL lie, and the haplotypes that carry them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import tskit

FOUNDERS = 100
MORGANS_PER_BASE = 1e-8
MAJOR_CHROMOSOME = "14"

# The 29 cattle autosomes, to the nearest megabase.
_MEGABASES = [159, 136, 121, 120, 120, 118, 111, 113, 105, 103, 107, 87, 83, 82, 85]
_MEGABASES += [81, 73, 66, 63, 72, 70, 61, 52, 62, 42, 52, 46, 46, 51]
LENGTHS = {str(number): size * 1_000_000 for number, size in enumerate(_MEGABASES, 1)}

# (generations ago, effective size): shrinking since domestication. The oldest, smaller size only saves time.
_HISTORY = ((0, 300), (10, 800), (50, 2000), (300, 3000), (2000, 1000))
_LOWEST_MAF = 0.06
_SNPS_PER_QTL = 5
_BASES_PER_QTL = 1_250_000


@dataclass(frozen=True)
class Chromosome:
    """Loci in map order. A locus is a SNP on the chip, a QTL, or both."""

    label: str
    position: np.ndarray  # (loci,) base pairs
    is_snp: np.ndarray  # (loci,)
    is_qtl: np.ndarray  # (loci,)
    is_major: np.ndarray  # (loci,) the one QTL of large effect
    haplotypes: np.ndarray  # (loci, 2 × FOUNDERS / 8) the founders' alleles as packed bits


def found_genome(snps: int, typed_qtl: bool, rng: np.random.Generator) -> list[Chromosome]:
    """Chromosomes that share exactly `snps` SNPs by their length, at least one each."""
    ends = np.cumsum(_MEGABASES) / sum(_MEGABASES)
    counts = 1 + np.diff(np.round(ends * (snps - len(LENGTHS))).astype(int), prepend=0)
    genome = [_chromosome(label, n, typed_qtl, rng) for label, n in zip(LENGTHS, counts, strict=True)]
    return [_with_major_qtl(c, typed_qtl, rng) if c.label == MAJOR_CHROMOSOME else c for c in genome]


def _chromosome(label: str, snps: int, typed_qtl: bool, rng: np.random.Generator) -> Chromosome:
    qtl = max(1, min(snps // _SNPS_PER_QTL, LENGTHS[label] // _BASES_PER_QTL))
    loci = snps if typed_qtl else snps + qtl
    share, haplotypes = _common_variants(_ancestry(LENGTHS[label], loci, rng), loci, rng)
    # Two bases apart at least, which leaves room for the major QTL beside any SNP.
    room = 2 * np.arange(loci)
    position = np.maximum.accumulate(1 + (share * LENGTHS[label]).astype(np.int64) - room) + room
    is_qtl = rng.permutation(loci) < qtl
    return Chromosome(label, position, typed_qtl | ~is_qtl, is_qtl, np.zeros(loci, bool), haplotypes)


def _ancestry(length: int, loci: int, rng: np.random.Generator) -> "tskit.TreeSequence":
    """The founders' genealogies, resolved no finer than the loci can show."""
    import msprime

    demography = msprime.Demography.isolated_model([_HISTORY[0][1]])
    for time, size in _HISTORY[1:]:
        demography.add_population_parameters_change(time, initial_size=size)
    segments = min(2 * loci, length // 5_000)
    return msprime.sim_ancestry(
        FOUNDERS,
        demography=demography,
        sequence_length=segments,
        recombination_rate=MORGANS_PER_BASE * length / segments,
        model=msprime.SMCK(0),  # linear in the length, where the full coalescent is quadratic
        record_provenance=False,
        random_seed=rng.integers(1, 2**31),
    )


def _common_variants(
    ancestry: "tskit.TreeSequence", loci: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Places (as shares of the length) and packed haplotypes of `loci` evenly spread common variants.

    Like a chip's designers, this favours mutations by their heterozygosity.
    """
    import msprime

    rate = 0.75 * loci / ancestry.diversity(mode="branch", span_normalise=False)
    common = np.empty(0, int)
    while len(common) < loci:
        mutated = msprime.sim_mutations(
            ancestry, rate, model="binary", discrete_genome=False, random_seed=rng.integers(1, 2**31)
        )
        heterozygosity = np.atleast_1d(mutated.diversity(windows="sites", span_normalise=False))
        needed = np.maximum(2 * _LOWEST_MAF * (1 - _LOWEST_MAF), rng.uniform(0, 0.5, mutated.num_sites))
        common = np.flatnonzero(heterozygosity >= needed)
        rate *= 2
    chosen = common[np.arange(loci) * len(common) // loci]
    chip = mutated.delete_sites(np.delete(np.arange(mutated.num_sites), chosen))
    alleles = chip.genotype_matrix().astype(bool) ^ (rng.random((loci, 1)) < 0.5)
    return chip.sites_position / chip.sequence_length, np.packbits(alleles, axis=1)


def _with_major_qtl(chromosome: Chromosome, typed: bool, rng: np.random.Generator) -> Chromosome:
    """Add a QTL at the most informative SNP of the first 2 Mb, or just before it and in strong LD with it."""
    position, haplotypes = chromosome.position, chromosome.haplotypes
    snps = np.flatnonzero(chromosome.is_snp)
    near = snps[: max(1, np.searchsorted(position[snps], 2_000_000))]
    carriers = np.bitwise_count(haplotypes[near]).sum(axis=1, dtype=int)
    tag = near[np.argmin(np.abs(carriers - FOUNDERS))]
    if typed:
        is_major = np.arange(len(position)) == tag
        return replace(chromosome, is_major=is_major, is_qtl=chromosome.is_qtl | is_major)
    gap = position[tag] - (position[tag - 1] if tag else 0)
    recombinants = np.packbits(rng.permutation(2 * FOUNDERS) < 2)
    return Chromosome(
        chromosome.label,
        np.insert(position, tag, position[tag] - min(gap // 2, 5_000)),
        np.insert(chromosome.is_snp, tag, False),
        np.insert(chromosome.is_qtl, tag, True),
        np.insert(chromosome.is_major, tag, True),
        np.insert(haplotypes, tag, haplotypes[tag] ^ recombinants, axis=0),
    )
