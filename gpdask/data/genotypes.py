"""Some animals at some variants, whatever they are read from."""

from collections.abc import Iterator

import numpy as np

from gpdask.data.coded import Coded, encode
from gpdask.data.columns import Columns, allele_tables, combine


class Genotypes:
    """What a method fits to or scores. A missing call stands for its variant's entry in `means`."""

    n_animals: int
    n_variants: int
    unit: int
    means: np.ndarray

    def slabs(self) -> Iterator[tuple[int, np.ndarray]]:
        """Consecutive variants as codes (variants, animals), with the index of the first."""
        raise NotImplementedError

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The variants' indices and their codes, in whatever order is quickest to read."""
        for first, codes in self.slabs():
            yield np.arange(first, first + len(codes)), codes

    def columns(self, memory: float = 2**28) -> Columns:
        """Allele counts less `means`: in memory if they take at most `memory` bytes, else streamed."""
        coded = Coded(self.n_variants, self.n_animals, self.unit, memory)
        for places, codes in self.pieces():
            coded.write(places, codes)
        return Columns(coded, allele_tables(self.means, self.unit))

    def score(self, effects: np.ndarray) -> np.ndarray:
        """Σ (allele count − mean) · effect for effects (..., variants); (..., animals)."""
        flat, tables = effects.reshape(-1, self.n_variants), allele_tables(self.means, self.unit)
        slabs = ((encode(codes, self.unit), tables[at], flat[:, at]) for at, codes in self.pieces())
        return combine(slabs, len(flat), self.n_animals)[:, : self.n_animals].reshape(*effects.shape[:-1], -1)
