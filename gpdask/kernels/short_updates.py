"""Adding columns of 2-bit calls to a vector two at a time, through tables of their sums in 16 bits.

With AVX2 this is nearly three times the pace of `columns.add_columns`. Each pair's sum is rounded to steps
of about 1/32,000 of the largest change that all the columns could make, so it suits small corrections.
"""

from typing import Any

import numpy as np

from gpdask.kernels.codes import GROUP, load_table
from gpdask.kernels.columns import BLOCK, add_columns
from gpdask.kernels.jit import inner
from gpdask.kernels.nibbles import (
    HAS_BYTE_SHUFFLE,
    add_joined,
    by_lanes,
    load_bytes,
    look_up,
    pair_up,
    split_nibbles,
    store_pair_sums,
)
from gpdask.kernels.simd import (
    LANES,
    as_floats,
    greatest,
    larger_size,
    load,
    splat,
    store,
)

WORK = (BLOCK // 2, 6)
"""The shape of the int64 array that `add_small` works in, for a block of columns."""

_BY_PAIRS = HAS_BYTE_SHUFFLE and LANES == 8  # with 16 lanes, a permute decodes single precision quickly
_LARGEST = 32700  # of a sum, with room for its terms' rounding
_FINEST = 1e-30  # of the steps that single precision can scale by


@inner
def add_small(
    data: np.ndarray,
    tables: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    count: int,
    weights: np.ndarray,
    vector: np.ndarray,
    work: np.ndarray,
    coarsest: float,
) -> None:
    """As `add_columns`, in 16 bits where that is quicker and rounds to steps no larger than `coarsest`."""
    if _BY_PAIRS and data.itemsize == 4:
        sizes = 0.0
        for k in range(count):
            sizes += abs(factors[k]) * greatest(larger_size(splat(0.0), load_table(tables, columns[k])))
        step = sizes / _LARGEST
        if _FINEST < step <= coarsest:
            _tabulate(tables, columns, factors, count, step, data.shape[1], work)
            _add_pairs(data, work, (count + 1) // 2, step, weights, vector)
            return
    add_columns(data, tables, columns, factors, count, weights, vector)


@inner
def _tabulate(
    tables: np.ndarray,
    columns: np.ndarray,
    factors: np.ndarray,
    count: int,
    step: float,
    width: int,
    work: np.ndarray,
) -> None:
    """Write each pair's table in its row of `work`, and then where its two columns start."""
    for pair in range((count + 1) // 2):
        a, b = 2 * pair, min(2 * pair + 1, count - 1)
        ta = load_table(tables, columns[a]) * splat(factors[a] / step)
        tb = load_table(tables, columns[b]) * splat(factors[b] / step if b > a else 0.0)
        store_pair_sums(work, 6 * pair, ta, tb)
        work[pair, 4], work[pair, 5] = columns[a] * width, columns[b] * width


@inner
def _accumulate(sums: Any, low: Any, high: Any, nibbles: Any) -> Any:
    return add_joined(sums, look_up(low, nibbles), look_up(high, nibbles))


@inner
def _add_pairs(
    data: np.ndarray, work: np.ndarray, pairs: int, step: float, weights: np.ndarray, vector: np.ndarray
) -> None:
    scale = splat(step / 2**16)
    for group in range(vector.size // GROUP):
        s0 = s1 = s2 = s3 = (splat(0), splat(0))
        for pair in range(pairs):
            a, b = work[np.uint64(pair), 4] + group * LANES, work[np.uint64(pair), 5] + group * LANES
            n0, n1, n2, n3 = split_nibbles(*pair_up(load(data, a), load(data, b)))
            low, high = load_bytes(work, 6 * pair), load_bytes(work, 6 * pair + 2)
            s0, s1 = _accumulate(s0, low, high, n0), _accumulate(s1, low, high, n1)
            s2, s3 = _accumulate(s2, low, high, n2), _accumulate(s3, low, high, n3)
        at = group * GROUP
        _apply(s0, scale, weights, vector, at)
        _apply(s1, scale, weights, vector, at + LANES)
        _apply(s2, scale, weights, vector, at + 2 * LANES)
        _apply(s3, scale, weights, vector, at + 3 * LANES)


@inner
def _apply(sums: Any, scale: Any, weights: np.ndarray, vector: np.ndarray, at: int) -> None:
    near, far = by_lanes(sums)
    upper, shift = splat(0xFFFF0000), splat(16)
    _add(near << shift, scale, weights, vector, at)
    _add(near & upper, scale, weights, vector, at + 4 * LANES)
    _add(far << shift, scale, weights, vector, at + 8 * LANES)
    _add(far & upper, scale, weights, vector, at + 12 * LANES)


@inner
def _add(change: Any, scale: Any, weights: np.ndarray, vector: np.ndarray, at: int) -> None:
    store(vector, at, load(vector, at) + load(weights, at) * (as_floats(change) * scale))
