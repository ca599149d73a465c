"""From a table of phenotypes to each trait's records, joined to the genotypes by ID."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpdask.data.ids import match_ids
from gpdask.data.store import Store
from gpdask.data.tables import Table
from gpdask.errors import InputError, log
from gpdask.genetics.training import Records
from gpdask.study.exclusions import Exclusions
from gpdask.study.settings import StudySettings

MOST_CROSSED_LEVELS = 5000


@dataclass(frozen=True, eq=False)
class Trait:
    """The animals that can be trained on or validated, in the store's order."""

    name: str
    records: Records  # y is NaN for an animal that can only be validated
    lines: np.ndarray  # each animal's row of the table
    reliability: np.ndarray  # NaN where none is given
    target: np.ndarray | None  # the column to validate against, if it is not the trait


@dataclass(frozen=True)
class _Columns:
    """One trait's values, for every row of the table."""

    y: np.ndarray
    weights: np.ndarray
    reliability: np.ndarray
    target: np.ndarray | None


class Phenotypes:
    """Reading checks all that the table alone can show, so that mistakes surface before any import."""

    def __init__(self, table: Table, settings: StudySettings) -> None:
        self.table, self.settings = table, settings
        self.ids = table.ids(table.id_column(settings.id_column))
        names = [table.column(name) for name in settings.trait]
        effects = [table.column(name) for name in (*settings.covariate, *settings.factor)]
        if clash := [name for k, name in enumerate(names) if name in effects or name in names[:k]]:
            raise InputError(f"The trait {clash[0]!r} is also given as a fixed effect or as another trait.")
        self._chosen = {
            option: self._by_trait(option, getattr(settings, option, ()))
            for option in ("reliability", "weight", "validate_against")
        }
        self._traits = {name: self._read_trait(name) for name in settings.trait}
        shape = (-1, len(table))
        self._covariates = np.array([self._numbers(name) for name in settings.covariate]).reshape(shape).T
        self._factors = np.array([self.levels(name) for name in settings.factor], int).reshape(shape).T
        if sum(sorted(self._factors.max(axis=0) + 1)[:-1]) > MOST_CROSSED_LEVELS:
            raise InputError(
                f"Beside the largest factor, the factors have more than {MOST_CROSSED_LEVELS:,} levels. "
                "Join nested factors into one column, or give numeric ones as --covariate."
            )

    def levels(self, column: str) -> np.ndarray:
        """A column's values as codes in sorted order, with -1 for missing."""
        text = pd.Series(self.table.labels(column, self.settings.missing), dtype=object)
        return pd.factorize(text, sort=True)[0]

    def join(self, store: Store, excluded: Exclusions) -> list[Trait]:
        """Each trait's records for the genotyped animals; all others go on the list, with the reason."""
        rows = match_ids(self.ids, store.samples, self.table.name, "the genotypes")
        excluded.add("animal", np.sort(self.ids[rows < 0]), "no genotypes")
        excluded.add("animal", np.delete(store.samples, rows[rows >= 0]), "no row in the phenotypes")
        lines = np.flatnonzero(rows >= 0)
        lines = lines[np.argsort(rows[lines])]
        log.info(
            f"{len(lines):,} animals have genotypes and phenotypes; {(rows < 0).sum():,} have no genotypes, "
            f"and {store.n_samples - len(lines):,} no phenotypes."
        )
        least = self.settings.animal_call_rate
        poor = store.sample_call_rate[rows[lines]] < least
        excluded.add("animal", self.ids[lines[poor]], f"call rate below {least:g}")
        return [self._records(name, lines[~poor], rows, excluded) for name in self._traits]

    def _records(self, name: str, lines: np.ndarray, rows: np.ndarray, excluded: Exclusions) -> Trait:
        values = self._traits[name]
        reason = self._why_untrainable(values, lines)
        scorable = np.zeros(len(lines), bool) if values.target is None else ~np.isnan(values.target[lines])
        kept = (reason == "") | scorable
        excluded.add("animal", self.ids[lines[~kept]], reason[~kept], name)
        y, lines = np.where(reason == "", values.y[lines], np.nan)[kept], lines[kept]
        self._check_varies(name, y[~np.isnan(y)])
        records = Records(
            rows[lines], y, values.weights[lines], self._covariates[lines], self._factors[lines]
        )
        target = None if values.target is None else values.target[lines]
        return Trait(name, records, lines, values.reliability[lines], target)

    def _why_untrainable(self, values: _Columns, lines: np.ndarray) -> np.ndarray:
        """The first thing that each line lacks, or "" if it is whole."""
        gaps = {
            "no record": np.isnan(values.y),
            "no reliability or weight": np.isnan(values.weights),
            "reliability or weight of 0": values.weights == 0,
        }
        lacking = np.hstack([np.isnan(self._covariates), self._factors < 0]).T
        columns = (*self.settings.covariate, *self.settings.factor)
        gaps |= {f"no {column}": gap for column, gap in zip(columns, lacking, strict=True)}
        return np.select([gap[lines] for gap in gaps.values()], list(gaps), "")

    def _check_varies(self, name: str, y: np.ndarray) -> None:
        where = f"{self.table.name}: {name!r}"
        if len(y) < 3:
            raise InputError(
                f"{where} has {len(y)} usable records on genotyped animals. "
                "A record also needs its reliability or weight, and every fixed effect."
            )
        if y.min() == y.max():
            raise InputError(
                f"{where} is {y[0]:g} for every animal, so it cannot be predicted. Leave it out."
            )

    def _read_trait(self, name: str) -> _Columns:
        y, unknown = self._numbers(name), np.full(len(self.table), np.nan)
        reliability, weight, against = (self._chosen[option].get(name) for option in self._chosen)
        target = self._numbers(against) if against else None
        if reliability and weight:
            raise InputError(f"{name!r} is given both --reliability and --weight. Give one, as TRAIT=COLUMN.")
        if weight:
            weights = self._numbers(weight)
            self._refuse(weight, weights, (weights < 0) & ~np.isnan(y), "A weight cannot be negative.")
            return _Columns(y, weights, unknown, target)
        if not reliability:
            return _Columns(y, np.ones(len(y)), unknown, target)
        r2 = np.where(np.isnan(y), np.nan, self._numbers(reliability))
        mend = "A reliability lies from 0 to just below 1: divide percentages by 100, and write 1 as 0.99."
        self._refuse(reliability, r2, (r2 < 0) | (r2 >= 1), mend)
        return _Columns(y, r2 / (1 - r2), r2, target)

    def _refuse(self, column: str, values: np.ndarray, wrong: np.ndarray, mend: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{self.table.place(row)}: {column!r} is {values[row]:g}. {mend}")

    def _numbers(self, column: str) -> np.ndarray:
        return self.table.numbers(column, self.settings.missing)

    def _by_trait(self, option: str, choices: tuple[str, ...]) -> dict[str, str]:
        """The column for each trait, from ``C`` for all of them and ``TRAIT=C`` for one."""
        flag = "--" + option.replace("_", "-")
        traits = {self.table.column(name): name for name in self.settings.trait}
        general = [choice for choice in choices if self.table.find(choice) or "=" not in choice]
        if len(general) > 1:
            raise InputError(f"{flag} names several columns. Say which trait each is for, as TRAIT=COLUMN.")
        columns = {name: self.table.column(choice) for name in traits.values() for choice in general}
        for trait, _, column in (choice.rpartition("=") for choice in choices if choice not in general):
            if (found := self.table.column(trait)) in traits:  # a saved study may be run for fewer traits
                columns[traits[found]] = self.table.column(column)
        if choices and not columns:
            log.warning(f"{flag} {choices[0]} is not used, because it is for no --trait of this study.")
        return columns
