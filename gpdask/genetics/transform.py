"""Applying a dense matrix to many columns over animals, for a result that is kept in 8 bits."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpdask.data.columns import Columns
from gpdask.kernels.columns import aligned_zeros
from gpdask.kernels.matmul import PANEL, ROWS, multiply, round_rows

_HEIGHT = 64 * ROWS  # columns in one pass over the matrix


def transformed(matrix: np.ndarray, blocks: Iterable[np.ndarray], count: int) -> Columns:
    """``matrix @ X``, for the `count` columns of X given as float32 blocks (columns, animals)."""
    return Columns.rounded(_products(matrix, blocks), count, len(matrix))


def _products(matrix: np.ndarray, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    rows, width = matrix.shape
    ((codes, steps, _),) = _rounded([matrix], -(-rows // PANEL) * PANEL, width)
    panels = aligned_zeros((len(codes) // PANEL, codes.shape[1], PANEL), np.uint32)
    panels[:] = codes.reshape(len(panels), PANEL, -1).swapaxes(1, 2)
    sums = aligned_zeros((_HEIGHT, len(codes)), np.int32)
    for left, left_steps, held in _rounded(blocks, _HEIGHT, width):
        multiply(left[: -(-held // ROWS) * ROWS], panels, sums)
        product = sums[:held, :rows].astype(np.float32)
        product *= steps[:rows]
        product *= left_steps[:held, None]
        yield product


def _rounded(
    blocks: Iterable[np.ndarray], height: int, width: int
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Regroup rows into `height` at a time: their words, their steps, and how many of them are filled."""
    codes, steps, held = np.zeros((height, width + width % 2), np.int16), np.zeros(height, np.float32), 0
    for block in blocks:
        while len(block):
            piece, block = np.ascontiguousarray(block[: height - held]), block[height - held :]
            round_rows(piece, codes[held:], steps[held:])
            if (held := held + len(piece)) == height:
                yield codes.view(np.uint32), steps, held
                held = 0
    if held:
        yield codes.view(np.uint32), steps, held
