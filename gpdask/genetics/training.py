"""Records of one trait, and the training set that is all a method sees of them."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpdask.data.columns import Columns
from gpdask.data.genotypes import Genotypes
from gpdask.data.panel import Panel
from gpdask.files import Arrays, digest
from gpdask.genetics.fixed_effects import FixedEffects

if TYPE_CHECKING:
    from gpdask.genetics.pedigree import Pedigree

_BYTES_A_VARIANT = 500  # an engine's state beside the genotypes: Gram blocks, tables, sums


@dataclass(frozen=True, eq=False)
class Records:
    """One trait's records, in the store's order of animals."""

    rows: np.ndarray  # (animals,) places in the store
    y: np.ndarray
    weights: np.ndarray  # the residual variance is σe² / weight
    covariates: np.ndarray  # (animals, covariates)
    factors: np.ndarray  # (animals, factors) integer codes

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: np.ndarray) -> "Records":
        """Some of the records."""
        return Records(*(getattr(self, field.name)[index] for field in fields(self)))

    @cached_property
    def key(self) -> str:
        """A digest of the content. Factors enter by their grouping, which other records cannot change."""
        groupings = [np.unique(codes, return_inverse=True)[1] for codes in self.factors.T]
        return digest(self.rows, self.y, self.weights, self.covariates, *groupings)


@dataclass(frozen=True, eq=False)
class Resources:
    """What a study offers to every fit."""

    animals: np.ndarray  # the store's rows that have any record: G is built for these
    memory: float  # bytes that one fit may use
    pedigree: "Pedigree | None" = None
    genes: Path | None = None


@dataclass(frozen=True, eq=False)
class Training:
    """The training animals' records and genotypes."""

    name: str
    panel: Panel
    records: Records
    resources: Resources

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def key(self) -> str:
        """A digest of the records and the panel."""
        return digest(self.panel.selection.key, self.records.key)

    @property
    def n_animals(self) -> int:
        return len(self.records)

    @property
    def n_variants(self) -> int:
        """The most variants that the panel may hold, for planning."""
        return self.panel.size

    @property
    def memory(self) -> float:
        return self.resources.memory

    @property
    def ids(self) -> np.ndarray:
        return self.panel.store.samples[self.records.rows]

    @property
    def y(self) -> np.ndarray:
        return self.records.y

    @property
    def mean_residual(self) -> float:
        """d̄: the residual variance of an average record, in units of σe²."""
        return float(np.mean(1 / self.records.weights))

    @property
    def weights(self) -> np.ndarray:
        """Weights scaled so that an average record has a residual variance of one unit."""
        return self.records.weights * self.mean_residual

    @cached_property
    def fixed(self) -> FixedEffects:
        return FixedEffects(self.records.covariates, self.records.factors, self.weights)

    @property
    def adjusted(self) -> np.ndarray:
        """The records less their least-squares fixed effects."""
        return self.y - self.fixed.fitted(self.y)

    @property
    def variance(self) -> float:
        """The variance of the adjusted records."""
        return float(np.sum(self.adjusted**2) / (self.n_animals - self.fixed.rank))

    @property
    def genotypes(self) -> Genotypes:
        return self.panel.genotypes(self.records.rows)

    @property
    def genotypes_memory(self) -> float:
        """The peak bytes of an engine on `columns`."""
        packed = self.panel.packed_bytes(self.n_animals)
        return self._working_memory + (packed if packed <= self._room else 0)

    def columns(self, part: slice = slice(None), memory: float | None = None) -> tuple[Columns, np.ndarray]:
        """The genotypes centred on their weighted mean here, and that mean less the panel's.

        A SNP that is constant here is exactly zero. Genotypes that outgrow the memory are streamed.
        """
        columns, weights = (
            self.panel.genotypes(self.records.rows, part).columns(memory or self._room),
            self.weights,
        )
        shift = columns.correlate(weights / weights.sum()).astype(float)
        columns = columns.shifted(-shift)
        return columns.scaled(columns.squares(weights) > 1e-9 * weights.sum()), shift

    def mean_and_fixed(self, genetic: np.ndarray) -> Arrays:
        """A model's ``mean`` and ``fixed`` coefficients, given the training animals' genetic values."""
        coefficients = self.fixed.coefficients(self.y - genetic)
        return {"mean": np.mean(self.fixed.design @ coefficients), "fixed": coefficients}

    @property
    def _working_memory(self) -> float:
        return _BYTES_A_VARIANT * self.n_variants + 400 * self.n_animals + 2**26

    @property
    def _room(self) -> float:
        return 0.8 * self.memory - self._working_memory
