"""The one interface through which the engines read genotypes: a matrix of coded columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpdask.data.coded import Coded
from gpdask.data.store import DOSAGE_UNIT
from gpdask.kernels import columns as kernels
from gpdask.kernels import many_vectors, packing
from gpdask.kernels.columns import BLOCK, aligned_zeros, as_vector, padded
from gpdask.kernels.simd import LANES

_DENSE_BYTES = 48 * 2**20
_MANY = LANES // 2  # vectors, from which it is quicker to give each a lane


def allele_tables(means: np.ndarray, unit: int, centres: np.ndarray | None = None) -> np.ndarray:
    """The tables that decode genotypes as allele counts less `centres`; a missing call is the mean."""
    centres = means if centres is None else centres
    tables = np.stack([-centres, 1 - centres, 2 - centres, means - centres], axis=1).astype(np.float32)
    if unit != 1:
        tables[:, 1] = 1 / unit
    return tables


def combine(
    slabs: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]],
    k: int,
    length: int,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Add factors (k, columns) times columns, over slabs of (rows, tables, factors), to `out`."""
    out = np.zeros((k, padded(length))) if out is None else out
    ones, work = as_vector(np.ones(length, np.float32)), aligned_zeros(padded(length))
    for rows, tables, factors in slabs:
        kernels.combine(rows, tables, np.ascontiguousarray(factors, np.float32), ones, work, out)
    return out


@dataclass(frozen=True, eq=False)
class Columns:
    """A matrix Z of animals × columns: 2-bit or 8-bit, resident or streamed, with a table for each column."""

    coded: Coded
    tables: np.ndarray  # (columns, 4) float32

    @classmethod
    def rounded(
        cls, blocks: Iterable[np.ndarray], count: int, animals: int, memory: float = np.inf
    ) -> "Columns":
        """Real columns, given in blocks (columns, animals), each rounded to 8 bits over its range."""
        made, first = cls(Coded(count, animals, DOSAGE_UNIT, memory), np.zeros((count, 4), np.float32)), 0
        for block in blocks:
            codes = np.empty(block.shape, np.uint8)
            packing.quantise(np.ascontiguousarray(block, np.float32), codes, made.tables[first:])
            made.coded.write(np.arange(first, first + len(block)), codes)
            first += len(block)
        return made

    def __len__(self) -> int:
        return self.coded.count

    @property
    def animals(self) -> int:
        return self.coded.animals

    def scaled(self, factors: np.ndarray) -> "Columns":
        """Each column times its factor."""
        return replace(self, tables=(self.tables * factors[:, None]).astype(np.float32))

    def shifted(self, offsets: np.ndarray) -> "Columns":
        """Each column plus its offset."""
        moved = [1, 1, 1, 1] if self.coded.unit == 1 else [1, 0, 0, 1]
        return replace(self, tables=(self.tables + np.outer(offsets, moved)).astype(np.float32))

    def slabs(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Which columns, their coded rows and their tables."""
        for first, rows in self.coded.slabs():
            part = slice(first, first + len(rows))
            yield part, self.coded.for_kernels(rows), self.tables[part]

    def correlate(self, vectors: np.ndarray) -> np.ndarray:
        """Z'v for vectors (..., animals); float32 (..., columns)."""
        flat = as_vector(vectors.reshape(-1, self.animals))
        if self._by_lanes(len(flat)):
            return self._correlate_many(flat).reshape(*vectors.shape[:-1], -1)
        out = np.empty((len(flat), len(self)), np.float32)
        for part, rows, tables in self.slabs():
            block = np.empty((len(flat), len(rows)), np.float32)
            kernels.correlate(rows, tables, flat, block)
            out[:, part] = block
        return out.reshape(*vectors.shape[:-1], -1)

    def combine(self, factors: np.ndarray) -> np.ndarray:
        """Za for factors (..., columns); (..., animals)."""
        flat = factors.reshape(-1, len(self))
        if self._by_lanes(len(flat)):
            return self._combine_many(flat).reshape(*factors.shape[:-1], -1)
        out = combine(
            ((rows, tables, flat[:, part]) for part, rows, tables in self.slabs()), len(flat), self.animals
        )
        return out[:, : self.animals].reshape(*factors.shape[:-1], -1)

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """The diagonal of Z'WZ."""
        out, work = np.empty(len(self)), as_vector(np.zeros((1, self.animals)))
        for part, rows, tables in self.slabs():
            kernels.sum_squares(rows, tables, as_vector(weights), work, out[part])
        return out

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """The diagonal blocks of Z'WZ, stacked: (columns, BLOCK)."""
        out, work = aligned_zeros((len(self), BLOCK)), as_vector(np.zeros((1, self.animals)))
        for part, rows, tables in self.slabs():
            kernels.gram_blocks(rows, tables, as_vector(weights), work, out[part])
        return out

    def dense(self, height: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of columns as float32 (columns, animals); each is valid until the next."""
        height = min(height or max(_DENSE_BYTES // (4 * padded(self.animals)), 1), len(self))
        buffer = aligned_zeros((height, padded(self.animals)))
        for part, rows, tables in self.slabs():
            for start in range(0, len(rows), height):
                stop = min(start + height, len(rows))
                kernels.decode(rows, tables, start, stop, buffer)
                yield slice(part.start + start, part.start + stop), buffer[: stop - start, : self.animals]

    def set_sums(
        self, start: np.ndarray, member: np.ndarray, factors: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of sets, with Σ factor · column over each one's members as float32 (sets, animals).

        Set g is ``member[start[g]:start[g + 1]]``, and `factors` stands beside `member`.
        """
        ones, first = as_vector(np.ones(self.animals)), 0
        most_members = max(2**19 // ones.size, 8)  # a block then stays in the CPU's cache
        while first < len(start) - 1:
            last = max(int(np.searchsorted(start, start[first] + most_members, "right")) - 1, first + 1)
            span = slice(start[first], start[last])
            out = aligned_zeros((last - first, ones.size))
            rows, tables = self.coded.take(member[span]), self.tables[member[span]]
            edges = (start[first : last + 1] - span.start).astype(np.int64)
            kernels.sum_sets(rows, tables, edges, factors[span].astype(np.float32), ones, out)
            yield slice(first, last), out[:, : self.animals]
            first = last

    def _by_lanes(self, vectors: int) -> bool:
        return self.coded.unit == 1 and vectors >= _MANY

    def _correlate_many(self, vectors: np.ndarray) -> np.ndarray:
        batches = _to_lanes(vectors[:, many_vectors.byte_order(vectors.shape[1])])
        out, work = aligned_zeros((len(batches), len(self), LANES)), many_vectors.work()
        for part, rows, tables in self.slabs():
            for batch, sums in zip(batches, out, strict=True):
                many_vectors.correlate(rows, tables, batch, work, sums[part])
        return _from_lanes(out, len(vectors))

    def _combine_many(self, factors: np.ndarray) -> np.ndarray:
        batches, order = _to_lanes(factors), many_vectors.byte_order(padded(self.animals))
        out, work = aligned_zeros((len(batches), len(order), LANES)), many_vectors.work()
        for part, rows, tables in self.slabs():
            for batch, sums in zip(batches, out, strict=True):
                many_vectors.combine(rows, tables, batch[part], work, sums)
        return _from_lanes(out[:, np.argsort(order)[: self.animals]], len(factors)).astype(float)


def _to_lanes(rows: np.ndarray) -> np.ndarray:
    """Rows (count, length) as float32 (batches, length, LANES)."""
    batches = aligned_zeros((-(-len(rows) // LANES), rows.shape[1], LANES))
    for batch, first in zip(batches, range(0, len(rows), LANES), strict=True):
        batch[:, : len(rows) - first] = rows[first : first + LANES].T
    return batches


def _from_lanes(batches: np.ndarray, count: int) -> np.ndarray:
    return np.ascontiguousarray(batches.swapaxes(1, 2)).reshape(-1, batches.shape[1])[:count]
