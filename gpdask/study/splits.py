"""Dividing a trait's animals into training and validation sets."""

import heapq
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpdask.data.store import Store
from gpdask.data.tables import read_table
from gpdask.errors import InputError, log
from gpdask.study.exclusions import Exclusions
from gpdask.study.settings import CvSettings
from gpdask.study.traits import Phenotypes, Trait


@dataclass(frozen=True, eq=False)
class Split:
    """Places in a trait's records."""

    replicate: int
    fold: str
    train: np.ndarray
    test: np.ndarray


class Design:
    """The validation that the settings ask for. Creating it reads and checks its columns."""

    def __init__(self, phenotypes: Phenotypes, settings: CvSettings) -> None:
        self._phenotypes, self._settings, table = phenotypes, settings, phenotypes.table
        self.groups = phenotypes.levels(settings.group) if settings.group else np.full(len(table), -1)
        self.years: np.ndarray | None = None
        if settings.fold_column:
            self._labels = table.text(settings.fold_column)
        elif settings.forward:
            self._read_forward(*settings.forward.rsplit("=", 1))

    def splits(self, trait: Trait, store: Store, excluded: Exclusions) -> list[Split]:
        """The same for every method, and for all traits that are recorded on the same animals."""
        settings, ids = self._settings, store.samples[trait.records.rows]
        trainable = ~np.isnan(trait.records.y)
        scorable = trainable if trait.target is None else ~np.isnan(trait.target)
        if not (settings.forward or settings.fold_column):
            dealt = [(k + 1, self._deal(trait, store, k)) for k in range(settings.replicates)]
            held_out = [
                (k, str(fold + 1), folds == fold) for k, folds in dealt for fold in range(settings.folds)
            ]
        else:
            labels, column = (
                self._labels[trait.lines],
                (settings.fold_column or str(settings.forward).rsplit("=")[0]),
            )
            known = pd.notna(labels)
            excluded.add("animal", ids[~known], f"no {column}", trait.name)
            trainable = trainable & known
            names = sorted(set(labels[known]) - ({""} if settings.forward else set()), key=_natural)
            held_out = [(1, name, labels == name) for name in names]
        splits = [
            Split(k, fold, np.flatnonzero(trainable & ~out), np.flatnonzero(scorable & out))
            for k, fold, out in held_out
        ]
        for _, _, out in held_out[
            : settings.folds if len(held_out) > 1 and not settings.fold_column else None
        ]:
            excluded.add(
                "animal", ids[out & ~scorable], "not scored: nothing to validate against", trait.name
            )
        if not (splits := [split for split in splits if len(split.test)]):
            raise InputError(
                f"No animal is left to validate {trait.name!r}. Check the folds or the --forward value."
            )
        return splits

    def _deal(self, trait: Trait, store: Store, replicate: int) -> np.ndarray:
        """Each animal's fold. Groups, and animals with identical genotypes, go whole to the smallest fold."""
        rows, count = trait.records.rows, self._settings.folds
        units = _units(store.twins[rows], self.groups[trait.lines])
        firsts, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
        if len(firsts) < count:
            what = "groups" if self._settings.group else "animals"
            raise InputError(
                f"{trait.name!r} has {len(firsts)} {what}, too few for {count} folds. Lower --folds."
            )
        luck = np.random.default_rng([self._settings.seed, replicate]).random(store.n_samples)
        heap, folds = [(0, fold) for fold in range(count)], np.empty(len(firsts), int)
        for k in np.argsort(luck[rows[firsts]]).tolist():
            size, folds[k] = heap[0]
            heapq.heapreplace(heap, (size + int(sizes[k]), heap[0][1]))
        if not replicate and sizes.max() > 2 * len(rows) / count:
            log.warning(
                f"One group holds {sizes.max():,} of {len(rows):,} animals, so the folds are unequal."
            )
        return folds[unit]

    def _read_forward(self, column: str, value: str) -> None:
        table = self._phenotypes.table
        if re.fullmatch(r"\s*-?\d{1,3}(\.\d+)?\s*", value):  # a generation, say: too short for a year
            self.years = table.numbers(column, self._settings.missing)
            later = self.years >= float(value)
        else:
            try:
                (cut,) = read_table(pd.DataFrame({"value": [value.strip()]})).dates("value")
            except InputError:
                raise InputError(
                    f"--forward: {value!r} is no clear year or date. Write 2015 or 2015-07-01."
                ) from None
            dates = table.dates(column)
            self.years, later = pd.DatetimeIndex(dates).year.to_numpy(float), dates >= cut
        if later.sum() in (0, np.isfinite(self.years).sum()):
            side = "from then on" if not later.any() else "before then"
            raise InputError(
                f"--forward {column}={value} leaves no animal {side} in {table.name}. Choose another value."
            )
        self._labels = np.where(later, value.strip(), "").astype(object)
        self._labels[np.isnan(self.years)] = None


def _units(twins: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each animal, the first animal that it is tied to through twins and groups (-1 is no group)."""
    own = np.arange(len(twins))
    groups, units = np.where(groups < 0, -1 - own, groups), own
    while True:
        merged = pd.Series(units).groupby(twins).transform("min").groupby(groups).transform("min").to_numpy()
        if np.array_equal(merged, units):
            return units
        units = merged


def _natural(label: str) -> list[object]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", label))]
