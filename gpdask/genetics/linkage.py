"""Linkage disequilibrium between nearby variants, over a stream of genotypes.

r² is the squared correlation of allele counts or dosages, with a missing call at its variant's mean.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from gpdask.data.store import MISSING
from gpdask.errors import InputError
from gpdask.kernels.linkage import keep_unlinked, unit_rows

Slabs = Iterable[tuple[int, np.ndarray]]

_TILE = 64
_BLOCK_R2, _BLOCK_REACH, _BLOCK_BASES = 0.5, 10, 500_000
_ROUNDING = 2e-5  # of an r² in single precision; without it, r² = 1 would miss identical variants


def prune(slabs: Slabs, chromosome: np.ndarray, unit: int, r2: float, window: int = 100) -> np.ndarray:
    """Keep each variant unless its r² with one of the last `window` kept on its chromosome reaches `r2`.

    Parameters
    ----------
    slabs
        Pairs of a first variant's index and codes (variants, samples), in map order.
    chromosome : (variants,)
        The label of each variant, under the same index.
    unit
        The code of one allele copy. Correlations do not depend on it.

    Returns
    -------
    (variants,) bool
        True for the variants kept.
    """
    if not 0 < r2 <= 1:
        raise InputError(f"--prune is {r2}; give an r² above 0 and at most 1, such as 0.9.")
    keep, least = np.zeros(len(chromosome), bool), np.sqrt(r2 * (1 - _ROUNDING))
    for start, rows, is_first in _tiles(slabs, chromosome):
        if is_first:
            recent, kept = np.zeros((window, rows.shape[1]), np.float32), 0
        chosen = keep_unlinked(np.abs(rows @ recent.T) >= least, np.abs(rows @ rows.T) >= least, kept)
        keep[start : start + len(rows)] = chosen
        for j in np.flatnonzero(chosen).tolist():
            recent[kept % window] = rows[j]
            kept += 1
    return keep


def block_starts(slabs: Slabs, chromosome: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Whether an LD block begins at each variant. `slabs` and `chromosome` are as for `prune`.

    A block ends where no strong link crosses to the next variants. In livestock such links can chain
    along much of a chromosome, so a long block is split again, at its weakest gap away from the ends.
    """
    strength = bridges(slabs, chromosome, _BLOCK_REACH)
    starts = strength < _BLOCK_R2 * (1 - _ROUNDING)
    starts[1:] |= np.diff(position) >= _BLOCK_BASES
    first = np.flatnonzero(starts)
    stop = np.append(first[1:], len(starts))
    pending = np.column_stack([first, stop])[position[stop - 1] - position[first] >= _BLOCK_BASES].tolist()
    while pending:
        low, high = pending.pop()
        if position[high - 1] - position[low] >= _BLOCK_BASES:
            margin = (high - low) // 4
            cut = low + 1 + margin + np.argmin(strength[low + 1 + margin : high - margin].round(4))
            starts[cut] = True
            pending += [(low, cut), (cut, high)]
    return starts


def bridges(slabs: Slabs, chromosome: np.ndarray, reach: int) -> np.ndarray:
    """For the gap before each variant, the highest r² across it among variants at most `reach` apart.

    It is 0 at the start of a chromosome. `slabs` and `chromosome` are as for `prune`.
    """
    strongest = np.zeros(len(chromosome))
    earlier = np.empty(0)
    for start, tile, is_first in _tiles(slabs, chromosome):
        rows = tile if is_first else np.concatenate([earlier, tile])
        near = np.tril((rows @ rows.T) ** 2, reach)
        # Row i of the running maximum covers every pair that begins at or before variant i.
        across = np.triu(np.maximum.accumulate(near, axis=0), 1).max(axis=1)[:-1]
        gaps = strongest[start + len(tile) - len(across) : start + len(tile)]
        np.maximum(gaps, across, out=gaps)
        earlier = rows[-reach:]
    return strongest


def _tiles(slabs: Slabs, chromosome: np.ndarray) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Short runs on one chromosome: the first index, unit rows, and whether a chromosome begins there."""
    labels, current = np.asarray(chromosome), None
    for start, codes in slabs:
        here = labels[start : start + len(codes)]
        edges = np.union1d(np.flatnonzero(here[1:] != here[:-1]) + 1, np.arange(0, len(codes), _TILE))
        for first, last in zip(edges, np.append(edges, len(codes))[1:], strict=True):
            rows = unit_rows(np.ascontiguousarray(codes[first:last]), MISSING)
            yield start + first, rows, here[first] != current
            current = here[first]
