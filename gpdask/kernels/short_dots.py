"""Dot products of 2-bit calls with a residual in 16-bit integers: twice the pace of single precision.

Rounding moves a SNP's z-score by about 0.001 at most, far below what a chain can resolve. The residual
itself stays in single precision, so nothing accumulates.
"""

from typing import Any

import numpy as np

from gpdask.kernels.codes import GROUP, look_up_shorts
from gpdask.kernels.jit import inner
from gpdask.kernels.simd import (
    LANES,
    as_floats,
    greatest,
    larger_size,
    load,
    multiply_pairs,
    prefetch,
    round_pairs,
    splat,
    store,
    total,
)

_COPY = 127  # one allele copy, in the bytes that calls are decoded to
_SAFE_GROUPS = 16  # whose products a 32-bit lane can sum without overflow
_LARGEST = 32767


def call_levels(tables: np.ndarray) -> np.ndarray:
    """For each column, the four bytes that its codes stand for, as one word."""
    step = np.where(tables[:, 1] == tables[:, 0], 1, tables[:, 1] - tables[:, 0])
    missing = np.rint(_COPY * np.clip((tables[:, 3] - tables[:, 0]) / step, 0, 2)).astype(np.uint32)
    return missing << 24 | 2 * _COPY << 16 | _COPY << 8


@inner
def shorten(vector: np.ndarray, scale: float, out: np.ndarray) -> tuple[float, float]:
    """Round ``vector * scale`` to int16, paired as the halves of a word of calls are.

    If that scale overflows, one that fits is used. Returns the scale, and the sum of the vector.
    """
    while True:
        factor, sums, largest = splat(np.float32(scale)), splat(0.0), splat(0.0)
        for start in range(0, vector.size, GROUP):
            part, peak = splat(0.0), splat(0.0)
            for k in range(8):
                low, high = load(vector, start + k * LANES), load(vector, start + (k + 8) * LANES)
                part, peak = part + (low + high), larger_size(peak, larger_size(low, high))
                store(out, start // 2 + k * LANES, round_pairs(low * factor, high * factor))
            sums, largest = sums + part, larger_size(largest, peak)
        size = greatest(largest)
        if not size * scale > _LARGEST:
            return scale, np.float64(total(sums))
        scale = 0.8 * _LARGEST / size


@inner
def _accumulate(sums: Any, word: Any, pair: int, levels: Any, shorts: np.ndarray, at: int) -> Any:
    x0, x1 = look_up_shorts(word, pair, levels)
    first, second = multiply_pairs(x0, load(shorts, at)), multiply_pairs(x1, load(shorts, at + LANES))
    return (sums[0] + first, sums[1] + second) if LANES == 16 else (sums[0] + (first + second), sums[1])


@inner
def short_dots(
    data: np.ndarray,
    tables: np.ndarray,
    levels: np.ndarray,
    start: int,
    stop: int,
    shorts: np.ndarray,
    scale: float,
    vector_sum: float,
    out: np.ndarray,
) -> None:
    """As `columns.dots`, for a vector that went through `shorten`."""
    width, last = data.shape[1], stop - 1
    groups = width // LANES
    for a in range(start, stop, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        ta, tb, tc, td = splat(levels[a]), splat(levels[b]), splat(levels[c]), splat(levels[d])
        fa = fb = fc = fd = splat(0.0)
        for first in range(0, groups, _SAFE_GROUPS):
            sa = sb = sc = sd = (splat(0), splat(0))
            for at in range(first * LANES, min(first + _SAFE_GROUPS, groups) * LANES, LANES):
                for line in range(0, 4 * LANES, 16):
                    prefetch(data, (a + 12) * width + 4 * at + line)
                wa, wb = load(data, a * width + at), load(data, b * width + at)
                wc, wd = load(data, c * width + at), load(data, d * width + at)
                for pair in range(4):
                    k = 8 * at + 2 * pair * LANES
                    sa, sb = (
                        _accumulate(sa, wa, pair, ta, shorts, k),
                        _accumulate(sb, wb, pair, tb, shorts, k),
                    )
                    sc, sd = (
                        _accumulate(sc, wc, pair, tc, shorts, k),
                        _accumulate(sd, wd, pair, td, shorts, k),
                    )
            fa, fb = fa + as_floats(sa[0] + sa[1]), fb + as_floats(sb[0] + sb[1])
            fc, fd = fc + as_floats(sc[0] + sc[1]), fd + as_floats(sd[0] + sd[1])
        out[d - start], out[c - start], out[b - start], out[a - start] = (
            total(fd),
            total(fc),
            total(fb),
            total(fa),
        )
    unit, offset = np.float32(1 / (_COPY * scale)), np.float32(vector_sum)
    for j in range(stop - start):
        none = tables[np.uint64(start + j), 0]
        out[j] = out[j] * unit * (tables[np.uint64(start + j), 1] - none) + none * offset
