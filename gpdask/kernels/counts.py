"""What is counted in one pass over genotype codes at import."""

import numpy as np

from gpdask.kernels.jit import kernel


@kernel
def count_variants(codes: np.ndarray, unit: int, counts: np.ndarray) -> None:
    """Fill `counts` (variants, 4): the samples nearest to 0, 1 and 2 copies, and the sum of their codes."""
    one, two = np.uint8((unit + 1) // 2), np.uint8((3 * unit + 1) // 2)
    for j in range(codes.shape[0]):
        row = codes[j]
        # numba widens every sum to 64 bits; narrowing it again doubles the vector lanes.
        some = both = missing = total = np.uint32(0)
        for i in range(row.size):
            some = np.uint32(some + np.uint32(row[i] >= one))
            both = np.uint32(both + np.uint32(row[i] >= two))
            missing = np.uint32(missing + np.uint32(row[i] == np.uint8(255)))
            total = np.uint32(total + np.uint32(row[i]))
        counts[j, 0] = row.size - np.int64(some)
        counts[j, 1] = some - both
        counts[j, 2] = both - missing
        counts[j, 3] = np.int64(total) - 255 * np.int64(missing)


@kernel
def count_samples(codes: np.ndarray, weights: np.ndarray, hashes: np.ndarray, missing: np.ndarray) -> None:
    """Add each sample's Σ weight × code (modulo 2⁶⁴) to `hashes`, and its missing calls to `missing`."""
    for first in range(0, codes.shape[1], 2048):  # so that the sums stay in the nearest cache
        sums, gaps = hashes[first : first + 2048], missing[first : first + 2048]
        for j in range(codes.shape[0]):
            row, weight = codes[j, first : first + 2048], weights[j]
            for i in range(row.size):
                sums[i] += weight * np.uint64(row[i])
                gaps[i] += np.uint32(row[i] == np.uint8(255))
