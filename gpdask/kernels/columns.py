"""Products with a matrix whose columns are coded in 2 or 8 bits.

`data` is (columns, padded animals) uint8 or (columns, padded animals / 16) uint32, and `tables` is
(columns, 4) float32; `codes.decode_pair` says what they mean. Vectors over animals are float32, padded
with zeros to a whole number of groups.
"""

from typing import Any

import numpy as np

from gpdask.kernels.codes import GROUP, decode_pair, load_table, open_group
from gpdask.kernels.jit import inner, kernel
from gpdask.kernels.simd import LANES, load, prefetch, splat, store, total

BLOCK = 32
"""Columns that the engines update together, through their Gram matrix."""

RUN = 256
"""Columns summed in single precision before the sum moves to double. Slabs start at its multiples."""


def aligned_zeros(shape: int | tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def padded(animals: int) -> int:
    """The length of a vector over this many animals."""
    return -(-animals // GROUP) * GROUP


def as_vector(values: np.ndarray) -> np.ndarray:
    """Values (..., animals) in the form that the kernels take."""
    vector = aligned_zeros((*values.shape[:-1], padded(values.shape[-1])))
    vector[..., : values.shape[-1]] = values
    return vector


def gram_diagonal(gram: np.ndarray) -> np.ndarray:
    """Each column's product with itself, from `gram_blocks`."""
    return gram[np.arange(len(gram)), np.arange(len(gram)) % BLOCK]


@inner
def _accumulate(sums: Any, group: Any, pair: int, table: Any, vector: np.ndarray, at: int) -> Any:
    x0, x1 = decode_pair(group, pair, table)
    if LANES == 16:  # 32 registers leave room for two chains of sums a column
        return sums[0] + x0 * load(vector, at), sums[1] + x1 * load(vector, at + LANES)
    return sums[0] + x0 * load(vector, at) + x1 * load(vector, at + LANES), sums[1]


@inner
def dots(
    data: np.ndarray, tables: np.ndarray, start: int, stop: int, vector: np.ndarray, out: np.ndarray
) -> None:
    """``out[j - start]`` = column j · vector."""
    groups, last, width = vector.size // GROUP, stop - 1, data.shape[1]
    line, lines = 64 // data.itemsize, 4 * width * data.itemsize // (64 * groups)
    for a in range(start, stop, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        ta, tb = load_table(tables, a), load_table(tables, b)
        tc, td = load_table(tables, c), load_table(tables, d)
        sa = sb = sc = sd = (splat(0.0), splat(0.0))
        for group in range(groups):
            for ahead in range(group * lines, (group + 1) * lines):
                prefetch(data, (a + 8) * width + ahead * line)
            ga, gb = open_group(data, a * groups + group), open_group(data, b * groups + group)
            gc, gd = open_group(data, c * groups + group), open_group(data, d * groups + group)
            for pair in range(8):
                at = group * GROUP + 2 * pair * LANES
                sa, sb = _accumulate(sa, ga, pair, ta, vector, at), _accumulate(sb, gb, pair, tb, vector, at)
                sc, sd = _accumulate(sc, gc, pair, tc, vector, at), _accumulate(sd, gd, pair, td, vector, at)
        out[d - start], out[c - start] = total(sd[0] + sd[1]), total(sc[0] + sc[1])
        out[b - start], out[a - start] = total(sb[0] + sb[1]), total(sa[0] + sa[1])


@inner
def add_columns(
    data: np.ndarray,
    tables: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    count: int,
    weights: np.ndarray,
    vector: np.ndarray,
) -> None:
    """``vector += weights * Σ factors[k] * column columns[k]``, over the first `count` of them."""
    groups, last = vector.size // GROUP, count - 1
    step = data.shape[1] // groups
    for k in range(0, count, 4):
        a, b, c, d = (
            columns[k],
            columns[min(k + 1, last)],
            columns[min(k + 2, last)],
            columns[min(k + 3, last)],
        )
        ta = load_table(tables, a) * splat(factors[k])
        tb = load_table(tables, b) * splat(factors[k + 1] if k + 1 < count else 0.0)
        tc = load_table(tables, c) * splat(factors[k + 2] if k + 2 < count else 0.0)
        td = load_table(tables, d) * splat(factors[k + 3] if k + 3 < count else 0.0)
        for group in range(groups):
            for ahead in range(k + 4, min(k + 8, count)):
                prefetch(data, columns[ahead] * data.shape[1] + group * step)
            ga, gb = open_group(data, a * groups + group), open_group(data, b * groups + group)
            gc, gd = open_group(data, c * groups + group), open_group(data, d * groups + group)
            for pair in range(8):
                a0, a1 = decode_pair(ga, pair, ta)
                b0, b1 = decode_pair(gb, pair, tb)
                c0, c1 = decode_pair(gc, pair, tc)
                d0, d1 = decode_pair(gd, pair, td)
                at = group * GROUP + 2 * pair * LANES
                store(vector, at, load(vector, at) + load(weights, at) * ((a0 + b0) + (c0 + d0)))
                at += LANES
                store(vector, at, load(vector, at) + load(weights, at) * ((a1 + b1) + (c1 + d1)))


@inner
def decode(data: np.ndarray, tables: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Write columns start:stop as the rows of `out`, (columns, padded animals) float32."""
    groups = out.shape[1] // GROUP
    for j in range(start, stop):
        table = load_table(tables, j)
        for group in range(groups):
            opened = open_group(data, j * groups + group)
            for pair in range(8):
                x0, x1 = decode_pair(opened, pair, table)
                at = ((j - start) * groups + group) * GROUP + 2 * pair * LANES
                store(out, at, x0)
                store(out, at + LANES, x1)


@kernel
def correlate(data: np.ndarray, tables: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """``out[k, j]`` = column j · vectors[k]."""
    for start in range(0, len(data), BLOCK):
        for k in range(len(vectors)):
            dots(data, tables, start, min(start + BLOCK, len(data)), vectors[k], out[k, start:])


@kernel
def combine(
    data: np.ndarray,
    tables: np.ndarray,
    factors: np.ndarray,
    ones: np.ndarray,
    run: np.ndarray,
    out: np.ndarray,
) -> None:
    """``out[k] += Σ factors[k, j] * column j``, in double precision; `run` is a vector to work in."""
    columns, chosen = np.empty(RUN, np.int64), np.empty(RUN, np.float32)
    for start in range(0, len(data), RUN):
        for k in range(len(factors)):
            count = np.int64(0)
            for j in range(start, min(start + RUN, len(data))):
                columns[count], chosen[count] = j, factors[k, j]
                count += factors[k, j] != 0
            run[:] = 0
            add_columns(data, tables, columns, chosen, count, ones, run)
            for i in range(run.size):
                out[k, i] += run[i]


@kernel
def gram_blocks(
    data: np.ndarray, tables: np.ndarray, weights: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """``out[j, k]`` = Σ weights · column j · column k of j's block; `work` is (1, padded animals)."""
    for j in range(len(data)):
        start = j - j % BLOCK
        decode(data, tables, j, j + 1, work)
        for i in range(weights.size):
            work[0, i] *= weights[i]
        dots(data, tables, start, j + 1, work[0], out[j])
        for k in range(start, j):
            out[k, j - start] = out[j, k - start]


@kernel
def sum_squares(
    data: np.ndarray, tables: np.ndarray, weights: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """``out[j]`` = Σ weights · (column j)²; `work` is (1, padded animals)."""
    for j in range(len(data)):
        decode(data, tables, j, j + 1, work)
        squares = np.float32(0)
        for i in range(weights.size):
            squares += weights[i] * work[0, i] * work[0, i]
        out[j] = squares


@kernel
def sum_sets(
    data: np.ndarray,
    tables: np.ndarray,
    start: np.ndarray,
    factors: np.ndarray,
    ones: np.ndarray,
    out: np.ndarray,
) -> None:
    """``out[g] += Σ factors[j] * column j``, over the columns ``start[g]:start[g + 1]``."""
    columns = np.arange(len(data))
    for g in range(len(out)):
        first = start[g]
        add_columns(data, tables, columns[first:], factors[first:], start[g + 1] - first, ones, out[g])


@inner
def subtract_row(products: np.ndarray, gram: np.ndarray, row: int, change: float) -> None:
    """Keep a block's dot products with the residual current, after one of its effects has changed."""
    for k in range(0, BLOCK, LANES):
        store(products, k, load(products, k) + load(gram, np.int64(row) * BLOCK + k) * splat(-change))
