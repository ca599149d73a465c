"""A panel: the variants of a store that a study uses. It names files, so it is cheap to send to a worker."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.coded import Coded, row_bytes
from gpdask.data.genotypes import Genotypes
from gpdask.data.store import Store
from gpdask.files import digest, save_arrays
from gpdask.kernels import packing
from gpdask.steps import Step

KEPT_BYTES = 384 * 2**20
"""A worker keeps a panel of at most this size packed between fits. Larger ones are read from the store."""

_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class Panel:
    """The variants of `store` that the step `selection` lists, in order, as its array ``variants``."""

    store: Store
    selection: Step
    size: int  # at most this many: known before the selection is made
    shared: bool = True  # by all the folds, and so worth keeping

    def __hash__(self) -> int:
        return hash(self.selection.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Panel) and self.selection.path == other.selection.path

    @property
    def folder(self) -> Path:
        """Where the study's steps keep their results."""
        return self.selection.folder

    @property
    def indices(self) -> np.ndarray:
        """The variants' places in the store."""
        return _selected(self)[0]

    @property
    def means(self) -> np.ndarray:
        """The mean allele count of each variant, over all the store's animals."""
        return _selected(self)[1]

    @property
    def heterozygosity(self) -> float:
        """VanRaden's c = Σ 2f(1 − f)."""
        return float(np.sum(self.means * (1 - self.means / 2)))

    def variants(self) -> pd.DataFrame:
        """The variants' rows of the store's map."""
        return self.store.variants.iloc[self.indices].reset_index(drop=True)

    def spread(self, animals: np.ndarray) -> float:
        """The mean diagonal of G less its mean, among some rows of the store."""
        columns, shares = self.genotypes(animals).columns(), np.full(len(animals), 1 / len(animals))
        return float(np.sum(columns.squares(shares) - columns.correlate(shares) ** 2)) / self.heterozygosity

    def packed_bytes(self, animals: int) -> int:
        """The size of this many animals' genotypes in memory."""
        return self.size * row_bytes(animals, self.store.unit)

    def genotypes(self, animals: np.ndarray, part: slice = slice(None)) -> Genotypes:
        """These rows of the store, at all or a `part` of the panel's variants."""
        return _Stored(self, animals, part)


@dataclass(frozen=True, eq=False)
class Listed(Step):
    """A selection that the driver has made and saved."""

    steps: Path
    content: str

    @classmethod
    def panel(cls, store: Store, variants: np.ndarray, folder: Path) -> Panel:
        """The panel of these increasing places in the store."""
        listed = cls(folder, digest(store.digest, variants))
        if not listed.path.exists():
            save_arrays(listed.path, {"seconds": 0.0, "variants": variants})
        return Panel(store, listed, len(variants))

    @property
    def per_fit(self) -> bool:
        return False

    @property
    def folder(self) -> Path:
        return self.steps

    def identity(self) -> tuple[object, ...]:
        return (self.content,)


@lru_cache(maxsize=4)
def _selected(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    indices = panel.selection.load()["variants"]
    return indices, panel.store.means[indices]


@lru_cache(maxsize=1)
def _packed(panel: Panel) -> Coded:
    coded = Coded(len(panel.indices), panel.store.n_samples, panel.store.unit)
    for first, codes in read_variants(panel.store, panel.indices, np.arange(coded.animals)):
        coded.write(np.arange(first, first + len(codes)), codes)
    return coded


def take(codes: np.ndarray, variants: np.ndarray, animals: np.ndarray) -> np.ndarray:
    """``codes[variants][:, animals]`` in one pass; no copy if that is all of it."""
    wanted = (variants, animals)
    if all(np.array_equal(index, np.arange(size)) for index, size in zip(wanted, codes.shape, strict=True)):
        return codes
    out = np.empty((len(variants), len(animals)), np.uint8)
    packing.take_animals(codes, variants, animals.astype(np.uint32), out)
    return out


def read_variants(
    store: Store, variants: np.ndarray, animals: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Codes of increasing `variants` for `animals`, a chunk of the store at a time."""
    chunks, edges = np.unique(variants // store.chunk, return_index=True)
    left = int(animals.min()) // store.sample_chunk * store.sample_chunk
    span = slice(left, -(-(int(animals.max()) + 1) // store.sample_chunk) * store.sample_chunk)
    for start, first, last in zip(chunks * store.chunk, edges, [*edges[1:], len(variants)], strict=True):
        codes = store.read(start, start + store.chunk, span)
        yield int(first), take(codes, variants[first:last] - start, animals - left)


class _Stored(Genotypes):
    def __init__(self, panel: Panel, animals: np.ndarray, part: slice) -> None:
        self._panel, self._animals, self._variants = panel, animals, panel.indices[part]
        self.n_animals, self.n_variants = len(animals), len(self._variants)
        self.unit, self.means = panel.store.unit, panel.means[part]
        small = panel.packed_bytes(panel.store.n_samples) <= KEPT_BYTES
        self._kept = panel.shared and small and part == slice(None)

    def slabs(self) -> Iterator[tuple[int, np.ndarray]]:
        if not self._kept:
            yield from read_variants(self._panel.store, self._variants, self._animals)
            return
        with _loading:
            coded = _packed(self._panel)
        for first, codes in coded.codes():
            slab = take(codes, np.arange(len(codes)), self._animals)
            yield first, slab.copy() if slab is codes else slab
