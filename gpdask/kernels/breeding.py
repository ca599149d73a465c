"""Mendelian inheritance through a pedigree."""

import numpy as np

from gpdask.kernels.jit import kernel


@kernel
def drop_genes(
    founders: np.ndarray,
    source: np.ndarray,
    strand: np.ndarray,
    crossover_locus: np.ndarray,
    crossover_gamete: np.ndarray,
    animals: np.ndarray,
) -> np.ndarray:
    """Allele counts, (loci, animals) uint8, at consecutive loci. Animal i has gametes 2i and 2i + 1.

    Parameters
    ----------
    founders : (loci, founder gametes) uint8
        Alleles of the first gametes. Every later gamete copies an earlier one.
    source, strand : (gametes,)
        Gamete g copies gamete ``source[g] + strand[g]``. `strand` is left as it is at the last locus.
    crossover_locus, crossover_gamete : (crossovers,)
        A gamete changes strand just before a locus; in the order of the loci.
    """
    loci, first = founders.shape
    codes = np.empty((loci, len(animals)), np.uint8)
    origin = np.empty(len(source), np.uint16)
    paternal, maternal = np.empty(len(animals), np.uint16), np.empty(len(animals), np.uint16)
    for gamete in range(first):
        origin[gamete] = gamete
    crossover = 0
    for locus in range(loci):
        changed = locus == 0
        while crossover < len(crossover_locus) and crossover_locus[crossover] == locus:
            strand[crossover_gamete[crossover]] ^= 1
            crossover += 1
            changed = True
        if changed:
            for gamete in range(first, len(source)):
                # Unsigned indices spare numba its test for negative ones.
                origin[np.uint64(gamete)] = origin[np.uint64(source[gamete] + strand[gamete])]
            for i in range(len(animals)):
                paternal[i] = origin[np.uint64(2 * animals[i])]
                maternal[i] = origin[np.uint64(2 * animals[i] + 1)]
        alleles, row = founders[locus], codes[locus]
        for i in range(len(animals)):
            row[i] = alleles[paternal[i]] + alleles[maternal[i]]
    return codes
