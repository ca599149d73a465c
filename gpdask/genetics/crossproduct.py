"""ZZ' for a tile of animals and a range of variants: counted exactly for calls, by BLAS for dosages."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpdask.data.coded import empty_rows, encode
from gpdask.data.columns import allele_tables, combine
from gpdask.data.store import MISSING
from gpdask.genetics import lapack
from gpdask.kernels import columns
from gpdask.kernels import crossproduct as kernels
from gpdask.kernels.columns import aligned_zeros, as_vector, padded
from gpdask.kernels.crossproduct import BAND
from gpdask.kernels.crossproduct_tables import count_by_tables, paired
from gpdask.kernels.jit import cpu_has
from gpdask.kernels.nibbles import HAS_BYTE_SHUFFLE

BY_TABLES = HAS_BYTE_SHUFFLE and not cpu_has("avx512vpopcntdq")
"""Whether this CPU looks products up faster than it counts bits."""

_WORDS = 384  # of 32 variants, counted in one pass over the tile: a band of them stays in the cache
_BLAS_DEPTH = 1024

Slabs = Iterable[tuple[int, np.ndarray]]


def crossproduct(slabs: Slabs, means: np.ndarray, unit: int, height: int, width: int = 0) -> np.ndarray:
    """Cross-products of allele counts less `means`, with missing calls at the mean; float32.

    Each slab holds `height` animals, the rows, followed by `width` others, the columns. With no
    others, the rows are the columns too.
    """
    spans = [slice(0, height), slice(height, height + width)] if width else [slice(0, height)]
    return (_calls if unit == 1 else _dosages)(slabs, means, unit, spans)


class _Side:
    """The rows or the columns of a tile: a run of their variants, and their sums over all runs."""

    def __init__(self, span: slice) -> None:
        self.span, self.animals = span, span.stop - span.start
        bands = 0 if BY_TABLES else -(-self.animals // BAND)
        self.planes = aligned_zeros((bands, _WORDS, 2, BAND), np.uint32)
        self.packed = empty_rows(32 * _WORDS, self.animals, 1)
        self.ceiling = np.zeros(padded(self.animals), np.uint32)  # x·x' is this, less what is counted
        self.centring = np.zeros(self.animals)
        self.missing: np.ndarray | None = None

    def write(self, codes: np.ndarray, word: int, row: int) -> None:
        codes = np.ascontiguousarray(codes[:, self.span])
        encode(codes, 1, self.packed[row:])
        if not BY_TABLES:
            kernels.write_planes(codes, self.planes, word, self.ceiling)

    def count(self, other: "_Side", variants: int, words: int, out: np.ndarray) -> None:
        if BY_TABLES:
            mine = paired(self.packed[:variants])
            count_by_tables(
                mine, mine if other is self else paired(other.packed[:variants]), other is self, out
            )
            self.ceiling += 2 * mine.shape[1]
        else:
            kernels.count_disagreements(self.planes, other.planes, words, other is self, out)

    def add_missing(self, other: "_Side", delta: np.ndarray) -> None:
        if self.missing is None:
            self.missing = aligned_zeros((padded(self.animals), padded(other.animals)))
        tables = np.stack([-delta, 0 * delta, delta, delta**2 / 2], axis=1).astype(np.float32)
        ones = as_vector(np.ones(other.animals))
        for start in range(0, len(tables), 4096):
            part = slice(start, min(start + 4096, len(tables)))
            kernels.add_missing(self.packed[part], other.packed[part], tables[part], ones, self.missing)


def _calls(slabs: Slabs, means: np.ndarray, _: int, spans: list[slice]) -> np.ndarray:
    # With x = count − 1 and δ = mean − 1, z = x − δ, so ZZ' = XX' − Xδ − (Xδ)' + δ'δ. A missing x is δ,
    # but it is counted as 0: `add_missing` adds δ·x, and half of δ² where both are missing.
    sides = [_Side(span) for span in spans]
    rows, cols, lower = sides[0], sides[-1], len(sides) == 1
    counts = aligned_zeros((padded(rows.animals), padded(cols.animals)), np.uint32)
    for variants, words, any_missing in _runs(slabs, sides):
        delta = means[variants] - 1
        rows.count(cols, len(delta), words, counts)
        tables = allele_tables(means[variants], 1)
        for side, other in zip(sides, sides[::-1], strict=True):
            slab = (side.packed[: len(delta)], tables, delta[None])
            side.centring += combine([slab], 1, side.animals)[0, : side.animals] + delta @ delta / 2
            if any_missing:
                side.add_missing(other, delta)
    out, nothing = np.empty((rows.animals, cols.animals), np.float32), np.zeros((0, 0), np.float32)
    corrections = [nothing if side.missing is None else side.missing for side in (rows, cols)]
    terms = rows.ceiling[: rows.animals] - rows.centring, -cols.centring
    kernels.assemble(counts, *corrections, *terms, lower, out)
    return out


def _runs(slabs: Slabs, sides: list[_Side]) -> Iterator[tuple[slice, int, bool]]:
    """Each time the sides are full: which variants they hold, in how many words, and if any is missing."""
    start = held = word = 0
    any_missing = False
    for _, codes in slabs:
        while len(codes):
            piece, codes = codes[: 32 * (_WORDS - word)], codes[32 * (_WORDS - word) :]
            for side in sides:
                side.write(piece, word, held)
            any_missing |= bool(piece.max() == MISSING)
            held, word = held + len(piece), word + -(-len(piece) // 32)
            if word == _WORDS:
                yield slice(start, start + held), word, any_missing
                start, held, word, any_missing = start + held, 0, 0, False
    if word:
        yield slice(start, start + held), word, any_missing


def _dosages(slabs: Slabs, means: np.ndarray, unit: int, spans: list[slice]) -> np.ndarray:
    rows, cols = spans[0], spans[-1]
    out = np.zeros((rows.stop, cols.stop - cols.start), np.float32)
    buffer, tables = aligned_zeros((_BLAS_DEPTH, padded(cols.stop))), allele_tables(means, unit)
    for first, codes in slabs:
        data = encode(codes, unit)
        for start in range(0, len(data), _BLAS_DEPTH):
            stop = min(start + _BLAS_DEPTH, len(data))
            columns.decode(data, tables[first:], start, stop, buffer)
            if rows == cols:
                lapack.add_square(out, buffer[: stop - start, rows])
            else:
                lapack.add_product(out, buffer[: stop - start, rows], buffer[: stop - start, cols])
    if rows == cols:
        out += np.tril(out, -1).T
    return out
