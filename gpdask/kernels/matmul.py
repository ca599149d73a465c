"""A matrix product in 16-bit integers: twice the pace of single precision, to three or four digits.

Rows are scaled to a length at which no sum of products can overflow, and pairs of entries share a word.
"""

from typing import Any

import numpy as np

from gpdask.kernels.jit import inner, kernel
from gpdask.kernels.simd import LANES, load, multiply_pairs, splat, store

ROWS = 6
PANEL = 2 * LANES
_LENGTH = 46_000  # just under √2³¹, with room for rounding


@kernel
def round_rows(values: np.ndarray, out: np.ndarray, steps: np.ndarray) -> None:
    """Write each row as int16 multiples of its step."""
    for j in range(len(values)):
        row, codes, squares = values[j], out[j], np.float32(0)
        for i in range(row.size):
            squares += row[i] * row[i]
        for length in (_LENGTH, 32_000):  # the second, if one entry is most of the row
            steps[j] = np.sqrt(squares) / length
            inverse, largest = np.float32(1 / steps[j] if squares > 1e-30 else 0), np.int32(0)
            for i in range(row.size):
                code = np.int32(np.rint(row[i] * inverse))
                codes[i], largest = code, np.int32(largest | abs(code))
            if largest < 2**15:
                break


@inner
def _add(sums: Any, word: int, low: Any, high: Any) -> Any:
    return sums[0] + multiply_pairs(splat(word), low), sums[1] + multiply_pairs(splat(word), high)


@inner
def multiply(left: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """``out = left @ right.T``, with left (rows, words) and right as panels (count, words, PANEL)."""
    depth, width = left.shape[1], out.shape[1]
    for panel in range(len(panels)):
        for top in range(0, len(left), ROWS):
            r0, r1, r2, r3, r4, r5 = (
                left[top],
                left[top + 1],
                left[top + 2],
                left[top + 3],
                left[top + 4],
                left[top + 5],
            )
            s0 = s1 = s2 = s3 = s4 = s5 = (splat(0), splat(0))
            for k in range(depth):
                at = (panel * depth + k) * PANEL
                low, high = load(panels, at), load(panels, at + LANES)
                s0, s1, s2 = (
                    _add(s0, r0[k], low, high),
                    _add(s1, r1[k], low, high),
                    _add(s2, r2[k], low, high),
                )
                s3, s4, s5 = (
                    _add(s3, r3[k], low, high),
                    _add(s4, r4[k], low, high),
                    _add(s5, r5[k], low, high),
                )
            at = top * width + panel * PANEL
            for sums in (s0, s1, s2, s3, s4, s5):
                store(out, at, sums[0])
                store(out, at + LANES, sums[1])
                at += width
