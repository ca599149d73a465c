"""New genotypes seen in a model's order of SNPs, counting the model's alleles."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpdask.data.coded import empty_rows, encode
from gpdask.data.columns import Columns, allele_tables, combine
from gpdask.data.genotypes import Genotypes
from gpdask.data.readers.bed import Bed
from gpdask.data.store import MISSING, Source, Store
from gpdask.kernels.columns import RUN, padded
from gpdask.kernels.simd import LANES

_BED_ORDER = [2, 3, 1, 0]  # our code for each of a .bed's: two copies, missing, one copy, none
_IS_MISSING = np.array([0, 0, 0, 1], np.float32)


class Aligned(Genotypes):
    """Model SNP j is the source's variant ``index[j]``, or missing in every animal where that is -1."""

    def __init__(self, source: Source, index: np.ndarray, swapped: np.ndarray, means: np.ndarray) -> None:
        self._source, self._index, self._swapped, self.means = source, index, swapped, means
        self.n_animals, self.n_variants, self.unit = len(source.samples), len(index), source.unit

    def at(self, places: np.ndarray) -> "Aligned":
        """Only some of the SNPs, in increasing order."""
        if len(places) == self.n_variants:
            return self
        return Aligned(self._source, self._index[places], self._swapped[places], self.means[places])

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start, stop, places in self._spans():
            codes = self._source.read(start, stop)[self._index[places] - start]
            turned = codes[self._swapped[places]]
            codes[self._swapped[places]] = np.where(turned == MISSING, turned, 2 * self.unit - turned)
            yield places, codes
        absent = np.flatnonzero(self._index < 0)
        for first in range(0, len(absent), RUN):
            places = absent[first : first + RUN]
            yield places, np.full((len(places), self.n_animals), MISSING, np.uint8)

    def columns(self, memory: float = 2**28) -> Columns:
        return self._columns

    def slabs(self) -> Iterator[tuple[int, np.ndarray]]:
        for first, codes in self._columns.coded.codes():
            yield first, codes[:, : self.n_animals].copy()

    def score_and_call_rate(self, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`score` for effects (models, SNPs), and each animal's share of the matched SNPs that is called.

        The source's rows are used as they come: a swapped SNP changes its table, not its genotypes.
        """
        from_bed = isinstance(self._source, Bed)
        means = np.where(self._swapped, 2 - self.means, self.means)
        tables, effects = allele_tables(means, self.unit), np.where(self._swapped, -effects, effects)
        order = _BED_ORDER if from_bed else [0, 1, 2, 3]
        length = padded(self.n_animals)  # a .bed's animals may stand anywhere in the last vectors
        totals = combine([], len(effects) + 1, length)
        for start, stop, places in self._spans():
            rows, at = self._rows(start, stop), self._index[places] - start
            own = np.zeros((stop - start, 4), np.float32)
            factors = np.zeros((len(totals), stop - start), np.float32)
            own[at], factors[:-1, at], factors[-1, at] = tables[places][:, order], effects[:, places], 1
            combine([(rows, own, factors[:-1])], len(effects), length, totals[:-1])
            own[:] = _IS_MISSING[order]
            combine([(rows, own, factors[-1:])], 1, length, totals[-1:])
        if from_bed:  # its 32-bit words hold 16 consecutive animals, where ours hold one from each vector
            totals = totals.reshape(len(totals), -1, 16, LANES).swapaxes(2, 3).reshape(len(totals), -1)
        return totals[:-1, : self.n_animals], 1 - totals[-1, : self.n_animals] / np.sum(self._index >= 0)

    @cached_property
    def _columns(self) -> Columns:
        return super().columns()

    @cached_property
    def _buffer(self) -> np.ndarray:
        return empty_rows(self._height, self.n_animals, self.unit)

    @property
    def _height(self) -> int:
        if isinstance(self._source, Store):
            return self._source.chunk
        return max(2**24 // self.n_animals // RUN, 1) * RUN

    def _rows(self, start: int, stop: int) -> np.ndarray:
        rows = self._buffer[: stop - start]
        if not isinstance(self._source, Bed):
            return encode(self._source.read(start, stop), self.unit, rows)
        data = self._source.read_bed_bytes(start, stop)
        rows.view(np.uint8)[:, : data.shape[1]] = data
        return rows

    def _spans(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Ranges of the source that hold wanted SNPs, each with the places of those SNPs in the model."""
        places = np.flatnonzero(self._index >= 0)
        places = places[np.argsort(self._index[places])]
        spans, edges = np.unique(self._index[places] // self._height, return_index=True)
        for span, part in zip(spans.tolist(), np.split(places, edges[1:]), strict=False):
            yield span * self._height, min((span + 1) * self._height, len(self._source.variants)), part
