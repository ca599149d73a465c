"""Rows of 2-bit calls or 8-bit dosages, held in memory or streamed from a scratch file."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpdask.data.store import MISSING
from gpdask.kernels import packing
from gpdask.kernels.columns import RUN, aligned_zeros, padded

_SLAB_BYTES = 4 * 2**20  # read at a time, so that it is still in the CPU's cache when it is used


def row_bytes(animals: int, unit: int) -> int:
    """The bytes that one variant takes."""
    return padded(animals) // (4 if unit == 1 else 1)


def empty_rows(count: int, animals: int, unit: int) -> np.ndarray:
    """Room for `count` variants, as the kernels take them."""
    return aligned_zeros((count, row_bytes(animals, unit)), np.uint8).view(
        np.uint32 if unit == 1 else np.uint8
    )


def encode(codes: np.ndarray, unit: int, out: np.ndarray | None = None) -> np.ndarray:
    """Codes (variants, animals) as the kernels take them."""
    rows = empty_rows(len(codes), codes.shape[1], unit) if out is None else out
    if unit == 1:
        packing.pack(codes, rows)
    else:
        rows[:, : codes.shape[1]] = codes
    return rows


class Coded:
    """`count` rows for `animals`: in memory if they take at most `memory` bytes, else in a scratch file.

    The file has no name, so it goes when the process does. It is read in slabs and never mapped, because
    mapped pages count towards a Dask worker's limit.
    """

    def __init__(self, count: int, animals: int, unit: int, memory: float = np.inf) -> None:
        self.count, self.animals, self.unit = count, animals, unit
        self._gaps = False  # in dosages
        self._width = row_bytes(animals, unit)
        self.resident = count * self._width <= memory
        if self.resident:
            self._rows = empty_rows(count, animals, unit)
        else:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def write(self, places: np.ndarray, codes: np.ndarray) -> None:
        """Set rows `places` to `codes`, (len(places), animals)."""
        self._gaps |= self.unit != 1 and codes.max(initial=0) == MISSING
        for first, part in _runs(places):
            if self.resident:
                encode(codes[part], self.unit, self._rows[first : first + part.stop - part.start])
            else:
                self._file.seek(first * self._width)
                encode(codes[part], self.unit).tofile(self._file)

    def take(self, places: np.ndarray) -> np.ndarray:
        """A copy of some rows."""
        rows = empty_rows(len(places), self.animals, self.unit)
        if self.resident:
            return np.take(self._rows, places, axis=0, out=rows, mode="clip")
        for first, part in _runs(places):
            self._read(first, rows[part])
        return rows

    def slabs(self, small: bool = False) -> Iterator[tuple[int, np.ndarray]]:
        """Consecutive rows with the index of the first; all at once if resident, unless `small`."""
        height = max(_SLAB_BYTES // self._width // RUN, 1) * RUN
        if self.resident:
            step = height if small else max(self.count, 1)
            yield from ((first, self._rows[first : first + step]) for first in range(0, self.count, step))
            return
        buffer = empty_rows(height, self.animals, self.unit)
        for first in range(0, self.count, height):
            yield first, self._read(first, buffer[: self.count - first])

    def for_kernels(self, rows: np.ndarray) -> np.ndarray:
        """Some of the rows, marked if they are dosages with no gaps, which decode faster."""
        return rows if self.unit == 1 or self._gaps else rows.view(np.int8)

    def codes(self) -> Iterator[tuple[int, np.ndarray]]:
        """Slabs as codes, (variants, padded animals); each is valid until the next."""
        buffer = None
        for first, rows in self.slabs(small=True):
            if self.unit != 1:
                yield first, rows
                continue
            if buffer is None:
                buffer = np.empty((len(rows), padded(self.animals)), np.uint8)
            packing.unpack(rows, buffer)
            yield first, buffer[: len(rows)]

    def _read(self, first: int, rows: np.ndarray) -> np.ndarray:
        if os.preadv(self._file.fileno(), [rows.data], first * self._width) != rows.nbytes:
            raise OSError(f"A scratch file in {tempfile.gettempdir()} is incomplete. Is that disk full?")
        return rows


def _runs(places: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Each run of consecutive values: its first value, and where it stands."""
    edges = [0, *(np.flatnonzero(np.diff(places) != 1) + 1).tolist(), len(places)]
    for start, stop in pairwise(edges):
        if stop > start:
            yield int(places[start]), slice(start, stop)
