"""Sire families over generations, and the founders' chromosomes dropped through them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpdask.data.simulation.genome import FOUNDERS, LENGTHS, MORGANS_PER_BASE, Chromosome
from gpdask.kernels.breeding import drop_genes

_GENERATIONS = 5
_FIRST_YEAR = 2000
_YEARS_PER_GENERATION = 4
_FEWEST_DAMS = 50
_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class Families:
    """Every animal, the founders first and parents before their offspring."""

    ids: np.ndarray  # (all,)
    parents: np.ndarray  # (all, 2) sire and dam, -1 for a founder
    bulls: np.ndarray  # (genotyped,) the genotyped animals, oldest first
    birth_year: np.ndarray  # (genotyped,)


def breed(animals: int, rng: np.random.Generator) -> Families:
    """Generations of genotyped bulls, out of ungenotyped cows by a few unequally used sires."""
    sizes = [len(part) for part in np.array_split(np.arange(animals), _GENERATIONS)]
    n_sires, n_cows = round(1.3 * sizes[0] ** 0.5), max(_FEWEST_DAMS, sizes[0] // 2)
    parents = [np.full((FOUNDERS, 2), -1)]
    males, cows = np.split(np.arange(FOUNDERS), 2)
    sires, born, bulls, years = males, FOUNDERS, [], []
    # One ungenotyped generation lies between the founders and the first bulls.
    for generation, size in enumerate([n_sires, *sizes], start=-1):
        use = rng.dirichlet(np.full(len(sires), 3.0))
        calves = size + (n_cows if generation < _GENERATIONS - 1 else 0)
        parents.append(np.column_stack([rng.choice(sires, calves, p=use), rng.choice(cows, calves)]))
        males, cows = np.split(born + np.arange(calves), [size])
        sires, born = rng.permutation(males)[:n_sires], born + calves
        if generation >= 0:
            bulls.append(males)
            years.append(_YEARS_PER_GENERATION * (generation * size + np.arange(size)) // size)
    genotyped = np.concatenate(bulls)
    return Families(
        _names(born, genotyped), np.concatenate(parents), genotyped, _FIRST_YEAR + np.concatenate(years)
    )


def _names(total: int, bulls: np.ndarray) -> np.ndarray:
    ids = np.empty(total, object)
    for prefix, members in (("bull", bulls), ("ancestor", np.delete(np.arange(total), bulls))):
        ids[members] = [f"{prefix}{number:06d}" for number in range(1, len(members) + 1)]
    return ids


def inherit(
    chromosome: Chromosome, families: Families, rng: np.random.Generator
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield runs of loci and the bulls' allele counts there, (loci, bulls) uint8.

    Crossovers fall at random along each gamete, without interference.
    """
    length, parent = LENGTHS[chromosome.label], families.parents.ravel()
    strand = rng.integers(0, 2, len(parent), dtype=np.uint8)
    crossovers = rng.poisson(MORGANS_PER_BASE * length * len(parent))
    before_locus = np.searchsorted(chromosome.position, np.sort(rng.uniform(0, length, crossovers)))
    gamete = rng.integers(0, len(parent), crossovers)
    # Gamete 2i came from animal i's sire, and 2i + 1 from its dam.
    source = (2 * parent).astype(np.int32)
    height = max(1, _BLOCK_BYTES // len(families.bulls))
    for start in range(0, len(chromosome.position), height):
        loci = slice(start, start + height)
        here = slice(*np.searchsorted(before_locus, [loci.start, loci.stop]))
        founders = np.unpackbits(chromosome.haplotypes[loci], axis=1)
        places = before_locus[here] - start
        yield loci, drop_genes(founders, source, strand, places, gamete[here], families.bulls)
