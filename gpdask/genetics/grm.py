"""VanRaden's G = ZZ'/c as steps: tiles over animals, each summed from parts over variants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from gpdask.data.panel import Panel
from gpdask.files import Arrays, digest
from gpdask.genetics.crossproduct import crossproduct
from gpdask.genetics.training import Training
from gpdask.kernels.packing import take_entries
from gpdask.steps import Cost, Step

TILE = 8192
_PART_VARIANTS = 32768
_MOST_PARTS = 16  # in all, so that the graph and the scratch space stay small at any density


@dataclass(frozen=True, eq=False)
class Tile(Step):
    """The relationships of the store's `rows` with its `columns`, or a `part` of their sum over variants."""

    panel: Panel
    rows: np.ndarray
    columns: np.ndarray
    name: str
    parts: int = 1
    part: int | None = None

    large = True

    @property
    def per_fit(self) -> bool:
        return not self.panel.shared

    @property
    def folder(self) -> Path:
        return self.panel.folder

    def identity(self) -> tuple[object, ...]:
        return self.panel.selection.key, self.rows, self.columns, self.parts, self.part

    def title(self) -> tuple[str, str]:
        return "grm", self.name + ("" if self.part is None else f" part {self.part + 1}")

    def needs(self) -> Sequence[Step]:
        if not self._is_sum:
            return [self.panel.selection]
        return [
            Tile(self.panel, self.rows, self.columns, self.name, self.parts, k) for k in range(self.parts)
        ]

    def cost(self) -> Cost:
        cells = len(self.rows) * len(self.columns)
        if self._is_sum:
            return Cost(2e-9 * cells * self.parts, 8 * cells)
        seconds = tile_seconds(self.panel, cells / (2 if self.rows is self.columns else 1)) / self.parts
        return Cost(seconds, tile_memory(len(self.rows), len(self.columns)))

    def compute(self) -> Arrays:
        if self._is_sum:
            parts = iter(self.needs())
            total = next(parts).load()["grm"]
            for part in parts:
                total += part.load()["grm"]
            return {"grm": total}
        edges = np.linspace(0, len(self.panel.indices), self.parts + 1).astype(int)
        others = self.columns[: 0 if self.rows is self.columns else None]
        variants = slice(None) if self.part is None else slice(edges[self.part], edges[self.part + 1])
        genotypes = self.panel.genotypes(np.concatenate([self.rows, others]), variants)
        tile = crossproduct(genotypes.slabs(), genotypes.means, genotypes.unit, len(self.rows), len(others))
        tile /= self.panel.heterozygosity
        return {"grm": tile}

    @property
    def _is_sum(self) -> bool:
        return self.parts > 1 and self.part is None


def tile_memory(rows: int, columns: int) -> int:
    """The peak bytes of building one tile."""
    return 16 * rows * columns + 8000 * (rows + columns) + 2**27


def tile_seconds(panel: Panel, pairs: float) -> float:
    """The rough time to relate this many pairs of animals."""
    return pairs * panel.size * (2e-12 if panel.store.unit == 1 else 1.5e-11)


@dataclass(frozen=True, eq=False)
class Grm:
    """G for the store's rows `animals`, which are in increasing order."""

    panel: Panel
    animals: np.ndarray
    tile: int = TILE

    def __hash__(self) -> int:
        return hash(self.panel)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grm) and self._key == other._key

    @classmethod
    def of(cls, training: Training) -> "Grm":
        """The G that covers these training animals: the study's own, unless the panel is this fold's."""
        shared = training.panel.shared and len(training.resources.animals) <= 3 * training.n_animals
        return _first_equal(
            cls(training.panel, training.resources.animals if shared else training.records.rows)
        )

    @cached_property
    def tiles(self) -> dict[tuple[int, int], Tile]:
        """The steps of the lower triangle, by the places of their first row and column."""
        count = -(-len(self.animals) // self.tile)
        size = -(-len(self.animals) // count)
        bands = {start: self.animals[start : start + size] for start in range(0, len(self.animals), size)}
        parts = min(-(-self.panel.size // _PART_VARIANTS), max(_MOST_PARTS // count**2, 1))
        return {
            (top, left): Tile(self.panel, rows, columns, f"tile {top // size + 1},{left // size + 1}", parts)
            for top, rows in bands.items()
            for left, columns in bands.items()
            if left <= top
        }

    def steps(self) -> dict[str, Step]:
        """The tiles, as a method's needs."""
        return {tile.name: tile for tile in self.tiles.values()}

    def blocks(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Blocks that cover all of G, one at a time."""
        for (top, left), tile in self.tiles.items():
            block = tile.load()["grm"]
            rows, columns = slice(top, top + block.shape[0]), slice(left, left + block.shape[1])
            yield rows, columns, block
            if top != left:
                yield columns, rows, block.T

    def scaled(self, animals: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """diag(factors)·G·diag(factors) for some of the animals, in increasing order; float32."""
        places, factors = np.searchsorted(self.animals, animals), factors.astype(np.float32)
        out = np.empty((len(places), len(places)), np.float32)
        for rows, columns, block in self.blocks():
            i, k = (slice(*np.searchsorted(places, [side.start, side.stop])) for side in (rows, columns))
            picks = (places[i] - rows.start).astype(np.uint32), (places[k] - columns.start).astype(np.uint32)
            take_entries(np.ascontiguousarray(block), *picks, factors[i], factors[k], out, i.start, k.start)
        return out

    @cached_property
    def _key(self) -> str:
        return digest(str(self.panel.selection.path), self.animals, self.tile)


@lru_cache(maxsize=8)
def _first_equal(grm: Grm) -> Grm:
    """Let a study's thousands of fits share one set of steps."""
    return grm
