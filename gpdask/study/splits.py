"""Dividing a trait's animals into training and validation sets."""

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpdask.data.store import Store
from gpdask.data.tables import read_table
from gpdask.errors import InputError, log
from gpdask.study.exclusions import Exclusions
from gpdask.study.settings import CvSettings
from gpdask.study.traits import Phenotypes, Trait

_ALWAYS_TRAINS = ""  # the fold of the older animals in forward validation
_HeldOut = tuple[int, str, np.ndarray]  # a replicate, a fold, and whether each animal is in it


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
        self._forward_column, _, self._cut = (
            part.strip() for part in (settings.forward or "").rpartition("=")
        )
        if settings.fold_column:
            self._labels = table.labels(settings.fold_column, settings.missing)
        elif settings.forward:
            self._read_forward(self._forward_column, self._cut)

    def describe(self) -> str:
        settings = self._settings
        if settings.forward:
            return f"forward validation from {self._cut} of {self._forward_column}"
        if settings.fold_column:
            return f"the folds in column {settings.fold_column}"
        grouped = f", grouped by {settings.group}" if settings.group else ""
        return f"{settings.replicates} × {settings.folds} random folds{grouped}"

    def splits(self, trait: Trait, store: Store, excluded: Exclusions) -> list[Split]:
        """The same for every method, and for all traits that are recorded on the same animals."""
        ids, trainable = store.samples[trait.records.rows], ~np.isnan(trait.records.y)
        scorable = trainable if trait.target is None else ~np.isnan(trait.target)
        if column := self._settings.fold_column or self._forward_column:
            labels = self._labels[trait.lines]
            excluded.add("animal", ids[pd.isna(labels)], f"no {column}", trait.name)
            trainable = trainable & pd.notna(labels)
            names = sorted(set(labels) - {None, _ALWAYS_TRAINS}, key=_natural)
            held_out: Iterable[_HeldOut] = ((1, name, labels == name) for name in names)
        else:
            held_out = self._random_folds(trait, store)
        splits, validated = [], np.zeros(len(ids), bool)
        for replicate, fold, out in held_out:
            validated |= out
            if len(test := np.flatnonzero(scorable & out)):
                splits.append(Split(replicate, fold, np.flatnonzero(trainable & ~out), test))
        excluded.add(
            "animal", ids[validated & ~scorable], "not scored: nothing to validate against", trait.name
        )
        if not splits:
            raise InputError(
                f"No animal is left to validate {trait.name!r}. Check the folds or the --forward value."
            )
        return splits

    def _random_folds(self, trait: Trait, store: Store) -> Iterator[_HeldOut]:
        """Groups, and animals with identical genotypes, go whole to the fold that is smallest so far."""
        settings, rows = self._settings, trait.records.rows
        units = _units(store.twins[rows], self.groups[trait.lines])
        firsts, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
        if len(firsts) < settings.folds:
            what = "groups" if settings.group else "animals"
            raise InputError(
                f"{trait.name!r} has {len(firsts)} {what}, too few for {settings.folds} folds. Lower --folds."
            )
        if sizes.max() > 2 * len(rows) / settings.folds:
            log.warning(
                f"One group holds {sizes.max() / len(rows):.0%} of {trait.name!r}, so the folds are unequal."
            )
        for replicate in range(settings.replicates):
            luck = np.random.default_rng([settings.seed, replicate]).random(store.n_samples)
            folds = _deal(sizes, np.argsort(luck[rows[firsts]]), settings.folds)[unit]
            for fold in range(settings.folds):
                yield replicate + 1, str(fold + 1), folds == fold

    def _read_forward(self, column: str, value: str) -> None:
        table = self._phenotypes.table
        if re.fullmatch(r"-?\d{1,3}(\.\d+)?", value):  # a generation, say: too short for a year
            self.years = table.numbers(column, self._settings.missing)
            later = self.years >= float(value)
        else:
            try:
                (cut,) = read_table(pd.DataFrame({"value": [value]})).dates("value")
            except InputError:
                raise InputError(
                    f"--forward: {value!r} is no clear year or date. Write 2015 or 2015-07-01."
                ) from None
            dates = table.dates(column, self._settings.missing)
            self.years, later = pd.DatetimeIndex(dates).year.to_numpy(float), dates >= cut
        if later.sum() in (0, np.isfinite(self.years).sum()):
            side = "from then on" if not later.any() else "before then"
            raise InputError(
                f"--forward {column}={value} leaves no animal {side} in {table.name}. Choose another value."
            )
        self._labels = np.where(later, value, _ALWAYS_TRAINS).astype(object)
        self._labels[np.isnan(self.years)] = None


def _deal(sizes: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """The fold of each unit, when they are taken in `order`."""
    heap, folds = [(0, fold) for fold in range(count)], np.empty(len(sizes), int)
    for unit in order.tolist():
        size, fold = heap[0]
        folds[unit] = fold
        heapq.heapreplace(heap, (size + int(sizes[unit]), fold))
    return folds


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
