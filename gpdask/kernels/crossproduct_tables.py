"""Cross-products of animals' calls, exactly, by table look-up: for x86 with no vector count of bits.

Over two variants, 2 − x·x' lies in 0 to 4, so three such terms fit a nibble. The calls of two row animals
choose a table, and the calls of a vector of column animals look up both rows' terms in it, one a nibble.
"""

from typing import Any

import numpy as np

from gpdask.kernels.codes import GROUP
from gpdask.kernels.columns import aligned_zeros
from gpdask.kernels.jit import inner
from gpdask.kernels.nibbles import add_bytes, load_bytes, look_up, pair_up, split_nibbles, subtract_bytes
from gpdask.kernels.simd import LANES, load, prefetch, splat, store

_STEPS = 63  # pairs of variants whose terms a byte can sum
_PAIRS = GROUP // 2  # of rows in a tile
_HETEROZYGOUS = 0x55555555


def paired(packed: np.ndarray) -> np.ndarray:
    """Packed calls as (groups, steps, 2, LANES), from `pair_up`. Calls of 1 fill the last three steps."""
    out = aligned_zeros((packed.shape[1] // LANES, -(-len(packed) // 6) * 3, 2, LANES), np.uint32)
    _pair_all(packed, out)
    return out


def count_by_tables(rows: np.ndarray, columns: np.ndarray, lower: bool, out: np.ndarray) -> None:
    """Add 2 − x·x' for each step of two `paired` arrays to `out`. The steps must be under 16,000."""
    x, nibble = np.array([-1, 0, 1, 0]), np.arange(16)
    calls = np.stack([x[nibble & 3], x[nibble >> 2]], axis=1)
    terms, tables = 2 - calls @ calls.T, aligned_zeros((16, 16, 16), np.uint8)
    tables[:] = 16 * terms[:, None] + terms
    nibbles, sums = aligned_zeros((_STEPS, 4, LANES), np.uint32), aligned_zeros((_PAIRS, GROUP), np.uint32)
    _count(rows.view(np.uint8).reshape(len(rows), -1), columns, lower, tables, nibbles, sums, out)


@inner
def _pair_all(packed: np.ndarray, out: np.ndarray) -> None:
    (variants, width), steps = packed.shape, out.shape[1]
    for step in range(steps):
        for group in range(len(out)):
            j, at = 2 * step, 2 * step * width + group * LANES
            first = load(packed, at) if j < variants else splat(_HETEROZYGOUS)
            second = load(packed, at + width) if j + 1 < variants else splat(_HETEROZYGOUS)
            even, odd = pair_up(first, second)
            store(out, (group * steps + step) * 2 * LANES, even)
            store(out, ((group * steps + step) * 2 + 1) * LANES, odd)


@inner
def _count(
    rows: np.ndarray,
    columns: np.ndarray,
    lower: bool,
    tables: np.ndarray,
    nibbles: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    depth = columns.shape[1]
    for band in range(len(rows)):
        for other in range(band + 1 if lower else len(columns)):
            for first in range(0, depth, _STEPS):
                steps, start = min(_STEPS, depth - first), (other * depth + first) * 2 * LANES
                for step in range(steps):
                    at = start + step * 2 * LANES
                    split = split_nibbles(load(columns, at), load(columns, at + LANES))
                    for f in range(4):
                        store(nibbles, (4 * step + f) * LANES, split[f])
                mine = rows[band, first * _PAIRS :]
                for pair in range(_PAIRS):
                    prefetch(columns, start + _STEPS * 2 * LANES + 16 * pair)
                    prefetch(mine, _STEPS * _PAIRS + 64 * pair)
                    _sum_terms(tables, mine, pair, nibbles, steps, sums)
            _spread(sums, out, band * GROUP, other * GROUP)


@inner
def _add_three(sums: Any, tables: Any, nibbles: np.ndarray, at: int) -> Any:
    terms = add_bytes(
        look_up(tables[0], load(nibbles, at)), look_up(tables[1], load(nibbles, at + 4 * LANES))
    )
    terms = add_bytes(terms, look_up(tables[2], load(nibbles, at + 8 * LANES)))
    return add_bytes(sums[0], terms), add_bytes(sums[1], terms >> splat(4))


@inner
def _sum_terms(
    tables: np.ndarray, mine: np.ndarray, pair: int, nibbles: np.ndarray, steps: int, sums: np.ndarray
) -> None:
    """Add the terms of one pair of rows to their 16-bit `sums`."""
    s0 = s1 = s2 = s3 = (splat(0), splat(0))
    for step in range(0, steps, 3):
        k, at = np.uint64(step * _PAIRS + pair), 4 * step * LANES
        three = (
            load_bytes(tables, 16 * mine[k]),
            load_bytes(tables, 16 * mine[k + np.uint64(_PAIRS)]),
            load_bytes(tables, 16 * mine[k + np.uint64(2 * _PAIRS)]),
        )
        s0, s1 = _add_three(s0, three, nibbles, at), _add_three(s1, three, nibbles, at + LANES)
        s2, s3 = (
            _add_three(s2, three, nibbles, at + 2 * LANES),
            _add_three(s3, three, nibbles, at + 3 * LANES),
        )
    at, high, even = pair * GROUP, splat(0xF0F0F0F0), splat(0x00FF00FF)
    for whole, shifted in (s0, s1, s2, s3):
        # Modulo 256, `whole` is first + 16 · second, and `shifted` is second + 16 · the next byte's first.
        first = subtract_bytes(whole, (shifted << splat(4)) & high)
        second = subtract_bytes(shifted, (first >> splat(4)) & high)
        for part in (first, first >> splat(8), second, second >> splat(8)):
            store(sums, at, load(sums, at) + (part & even))
            at += LANES


@inner
def _spread(sums: np.ndarray, out: np.ndarray, top: int, left: int) -> None:
    """Move a tile's sums to `out`, which is in the order of the animals."""
    for pair in range(_PAIRS):
        odd, lane, byte = pair // (4 * LANES), pair // 4 % LANES, pair % 4
        for f in range(4):
            for part in range(4):
                row = top + (4 * byte + odd + part // 2 * 2) * LANES + lane
                at = row * out.shape[1] + left + (4 * (part % 2) + f) * LANES
                source = pair * GROUP + (4 * f + part) * LANES
                halves = load(sums, source)
                store(sums, source, splat(0))
                store(out, at, load(out, at) + (halves & splat(0xFFFF)))
                store(out, at + 8 * LANES, load(out, at + 8 * LANES) + (halves >> splat(16)))
