"""Dot products of 2-bit calls with a residual in 16-bit integers: twice the pace of single precision.

Rounding moves a SNP's z-score by about 0.001 at most, far below what a chain can resolve. The residual
itself stays in single precision, so nothing accumulates.
"""

from typing import Any

import numpy as np

from gpdask.kernels.codes import GROUP
from gpdask.kernels.jit import inner
from gpdask.kernels.nibbles import look_up_shorts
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


@inner
def call_levels(data: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """For each column, the four bytes that its codes stand for, as one word. Only gaps set the last."""
    for j in range(len(data)):
        row, gaps = data[j], np.uint32(0)
        for i in range(row.size):
            gaps = np.uint32(gaps | row[i] & row[i] >> 1 & 0x55555555)
        step = tables[j, 1] - tables[j, 0]
        missing = round(_COPY * min(max((tables[j, 3] - tables[j, 0]) / step, 0), 2)) if step else 0
        out[j] = (max(missing, 1) if gaps else 0) << 24 | 2 * _COPY << 16 | _COPY << 8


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
    if LANES == 16:
        _dots_by_fours(data, levels, start, stop, shorts, out)
    else:
        for j in range(start, stop):
            level = levels[np.uint64(j)]
            sums = _dot_with_gaps(data, j, splat(level), shorts) if level >> 24 else _dot(data, j, shorts)
            out[np.uint64(j - start)] = total(sums)
    unit, offset = np.float32(1 / (_COPY * scale)), np.float32(vector_sum)
    for j in range(stop - start):
        none = tables[np.uint64(start + j), 0]
        out[j] = out[j] * unit * (tables[np.uint64(start + j), 1] - none) + none * offset


@inner
def _dot(data: np.ndarray, j: int, shorts: np.ndarray) -> Any:
    """With no gaps a code is its own value, so it is masked where it lies, and each sum is scaled back."""
    width, sums = data.shape[1], splat(0.0)
    for first in range(0, width, 4 * _SAFE_GROUPS * LANES):
        s0 = s1 = s2 = s3 = splat(0)
        for at in range(first, min(first + 4 * _SAFE_GROUPS * LANES, width), LANES):
            prefetch(data, (j + 4) * width + at)
            word = load(data, j * width + at)
            for k in range(8 * at, 8 * at + 8 * LANES, 4 * LANES):
                s0 = s0 + multiply_pairs(word & splat(0x00030003), load(shorts, k))
                s1 = s1 + multiply_pairs(word & splat(0x000C000C), load(shorts, k + LANES))
                s2 = s2 + multiply_pairs(word & splat(0x00300030), load(shorts, k + 2 * LANES))
                s3 = s3 + multiply_pairs(word & splat(0x00C000C0), load(shorts, k + 3 * LANES))
                word = word >> splat(8)
        sums = sums + as_floats(s0) * splat(_COPY / 1) + as_floats(s1) * splat(_COPY / 4)
        sums = sums + as_floats(s2) * splat(_COPY / 16) + as_floats(s3) * splat(_COPY / 64)
    return sums


@inner
def _accumulate(sums: Any, word: Any, pair: int, levels: Any, shorts: np.ndarray, at: int) -> Any:
    x0, x1 = look_up_shorts(word, pair, levels)
    return sums[0] + multiply_pairs(x0, load(shorts, at)), sums[1] + multiply_pairs(
        x1, load(shorts, at + LANES)
    )


@inner
def _dot_with_gaps(data: np.ndarray, j: int, levels: Any, shorts: np.ndarray) -> Any:
    width, sums = data.shape[1], splat(0.0)
    for first in range(0, width, _SAFE_GROUPS * LANES):
        part = (splat(0), splat(0))
        for at in range(first, min(first + _SAFE_GROUPS * LANES, width), LANES):
            prefetch(data, (j + 4) * width + at)
            word = load(data, j * width + at)
            for pair in range(4):
                part = _accumulate(part, word, pair, levels, shorts, 8 * at + 2 * pair * LANES)
        sums = sums + as_floats(part[0] + part[1])
    return sums


@inner
def _dots_by_fours(
    data: np.ndarray, levels: np.ndarray, start: int, stop: int, shorts: np.ndarray, out: np.ndarray
) -> None:
    """With 32 registers, four columns share each load of the residual."""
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
