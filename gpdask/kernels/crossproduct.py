"""Cross-products of animals' calls, exactly, by counting bits; and the terms for missing calls.

A call less one, x ∈ {−1, 0, 1}, is the mean of two signs: A = (call ≥ 1) and B = (call ≥ 2). So
x·x' = |x| − [x ≠ 0 and x's sign is not A'] − [x ≠ 0 and x's sign is not B'], and each bracket is one
logical operation on 32 variants a lane. A missing call counts as x = 0, and is put right afterwards.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from gpdask.kernels.codes import GROUP
from gpdask.kernels.columns import add_columns
from gpdask.kernels.jit import kernel
from gpdask.kernels.simd import LANES, load, popcount, prefetch, splat, store

trailing_zeros: Any = numbers.trailing_zeros

BAND = 2 * LANES
"""Animals side by side in the bit planes, which are (bands, words, 2, BAND) uint32."""


@kernel
def write_planes(codes: np.ndarray, planes: np.ndarray, word: int, homozygous: np.ndarray) -> None:
    """Write calls (variants, animals) from `word` on, and add to each animal's count of homozygous calls."""
    animals = codes.shape[1]
    first, second = np.empty(len(planes) * BAND, np.uint32), np.empty(len(planes) * BAND, np.uint32)
    for start in range(0, len(codes), 32):
        first[:], second[:] = 0xFFFFFFFF, 0
        for j in range(start, min(start + 32, len(codes))):
            row, bit = codes[j], np.uint32(1 << (j - start))
            for i in range(animals):
                first[i] ^= bit if row[i] == 0 else np.uint32(0)
                second[i] |= bit if row[i] == 2 else np.uint32(0)
        for i in range(0, first.size, LANES):
            a, b = load(first, i), load(second, i)
            at = (i // BAND * planes.shape[1] + word + start // 32) * 2 * BAND + i % BAND
            store(planes, at, a)
            store(planes, at + BAND, b)
            store(homozygous, i, load(homozygous, i) + popcount(a ^ b ^ splat(0xFFFFFFFF)))


@kernel
def _tally(counts: Any, a: int, b: int, others: Any) -> Any:
    sign = splat(a)
    nonzero = sign ^ splat(b) ^ splat(0xFFFFFFFF)
    a0, a1, b0, b1 = others
    return (
        counts[0] + popcount(nonzero & (sign ^ a0)) + popcount(nonzero & (sign ^ b0)),
        counts[1] + popcount(nonzero & (sign ^ a1)) + popcount(nonzero & (sign ^ b1)),
    )


@kernel
def count_disagreements(
    rows: np.ndarray, columns: np.ndarray, words: int, lower: bool, out: np.ndarray
) -> None:
    """Add the two brackets, over the first `words` of two sets of planes, to `out` (rows, columns) uint32."""
    width, depth = out.shape[1], columns.shape[1]
    for band in range(len(rows)):
        mine = rows[band].reshape(-1)
        for other in range(band + 1 if lower else len(columns)):
            for i in range(0, BAND, 4):
                corner = (band * BAND + i) * width + other * BAND
                for k in range(4):
                    prefetch(out, corner + k * width)
                    prefetch(out, corner + k * width + LANES)
                c0 = c1 = c2 = c3 = (splat(0), splat(0))
                for word in range(words):
                    at = (other * depth + word) * 2 * BAND
                    others = (
                        load(columns, at),
                        load(columns, at + LANES),
                        load(columns, at + BAND),
                        load(columns, at + BAND + LANES),
                    )
                    a = np.uint32(word * 2 * BAND + i)
                    c0 = _tally(c0, mine[a], mine[a + BAND], others)
                    c1 = _tally(c1, mine[a + 1], mine[a + BAND + 1], others)
                    c2 = _tally(c2, mine[a + 2], mine[a + BAND + 2], others)
                    c3 = _tally(c3, mine[a + 3], mine[a + BAND + 3], others)
                for counts in (c0, c1, c2, c3):
                    store(out, corner, load(out, corner) + counts[0])
                    store(out, corner + LANES, load(out, corner + LANES) + counts[1])
                    corner += width


@kernel
def add_missing(
    rows: np.ndarray, columns: np.ndarray, tables: np.ndarray, ones: np.ndarray, out: np.ndarray
) -> None:
    """To each row of `out`, add the decoded `columns` of the variants that this animal of `rows` lacks.

    Both are packed calls of the same variants.
    """
    variants, unit = len(rows), np.ones(len(rows), np.float32)
    gaps, counts = np.empty((GROUP, variants), np.int64), np.empty(GROUP, np.int64)
    for group in range(rows.shape[1] // LANES):
        counts[:] = 0
        for j in range(variants):
            for lane in range(LANES):
                word = np.int64(rows[j, group * LANES + lane])
                missing = word & (word >> 1) & 0x55555555
                while missing:
                    animal = trailing_zeros(missing) // 2 * LANES + lane
                    gaps[animal, counts[animal]] = j
                    counts[animal] += 1
                    missing &= missing - 1
        for animal in range(GROUP):
            add_columns(
                columns, tables, gaps[animal], unit, counts[animal], ones, out[group * GROUP + animal]
            )


@kernel
def assemble(
    disagreements: np.ndarray,
    missing: np.ndarray,
    missing_back: np.ndarray,
    row_terms: np.ndarray,
    column_terms: np.ndarray,
    lower: bool,
    out: np.ndarray,
) -> None:
    """``out = row_terms + column_terms − disagreements + missing + missing_back.T``; mirrored if `lower`."""
    rows, columns = out.shape
    for top in range(0, rows, 32):
        for left in range(0, top + 1 if lower else columns, 32):
            for i in range(top, min(top + 32, rows)):
                for k in range(left, min(left + 32, i + 1 if lower else columns)):
                    value = row_terms[i] + column_terms[k] - disagreements[i, k]
                    if missing.size:
                        value += np.float64(missing[i, k]) + missing_back[k, i]
                    out[i, k] = value
                    if lower:
                        out[k, i] = value
