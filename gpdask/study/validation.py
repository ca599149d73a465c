"""Cross-validation: every method on every trait, replicate and fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpdask.errors import GpdaskError
from gpdask.files import Arrays
from gpdask.study.collecting import Collector
from gpdask.study.comparisons import bootstrap_single_splits, compare, summarise
from gpdask.study.fits import Fit
from gpdask.study.metrics import lr_statistics, resampled, score, score_table, spread
from gpdask.study.results import Results
from gpdask.study.settings import CvSettings
from gpdask.study.splits import Design, Split
from gpdask.study.study import Study, TrainingSet
from gpdask.study.traits import Trait


@dataclass(frozen=True, eq=False)
class _Fold:
    trait: Trait
    split: Split
    partial: TrainingSet
    fits: dict[str, Fit]
    whole: dict[str, Fit]  # forward validation: the same methods on all the records, for the LR statistics

    @property
    def adjusts(self) -> bool:
        """Whether validation records must be freed of fixed effects. A published value is free already."""
        records = self.trait.records
        return self.trait.target is None and bool(records.covariates.size + records.factors.size)

    def steps(self) -> list[Fit]:
        return [*self.fits.values(), *self.whole.values(), *([self.partial.baseline] if self.adjusts else [])]


def cross_validate(settings: CvSettings, held: dict[str, Any]) -> Results | str:
    """Run what is missing of a study and save its results; in a dry run, return the plan."""
    study = Study(settings, held)
    design = Design(study.phenotypes, settings)
    with study.opened("run"):
        splits = [
            (trait, split)
            for trait in study.traits
            for split in design.splits(trait, study.store, study.excluded)
        ]
        folds = [_fold(study, trait, split, forward=bool(settings.forward)) for trait, split in splits]
        study.check_methods(max((fold.partial.training for fold in folds), key=lambda t: t.n_animals))
        steps = [step for fold in folds for step in fold.steps()]
        if settings.dry_run:
            return study.runner.describe(steps)
        config = study.save_settings(steps)
        collector = Collector(study, study.runner.run(steps))
        tables = _Tables(study, design, collector)
        for number, fold in enumerate(folds):
            tables.add(number, fold)
        results = collector.results("run", _describe(settings), config, **tables.finish())
        results.save(study.folder)
        return results


def _fold(study: Study, trait: Trait, split: Split, forward: bool) -> _Fold:
    # Forward validation predicts the training animals too: they are the LR statistics' common base.
    animals = trait.records.rows if forward else trait.records.rows[split.test]
    partial = study.training_set(trait, split.train, (split.replicate, split.fold), animals)

    def fits(chosen: TrainingSet) -> dict[str, Fit]:
        return {
            label: Fit(label, method, chosen.training, chosen.seed, animals)
            for label, method in study.methods.items()
        }

    if not forward or np.isnan(trait.records.y[split.test]).all():
        return _Fold(trait, split, partial, fits(partial), {})
    everything = np.union1d(split.train, split.test[~np.isnan(trait.records.y[split.test])])
    whole = study.training_set(trait, everything, (split.replicate, "all"), animals, partial.unit)
    return _Fold(trait, split, partial, fits(partial), fits(whole))


def _describe(settings: CvSettings) -> str:
    if settings.forward:
        return "forward validation from {2} of {0}".format(*settings.forward.rpartition("="))
    if settings.fold_column:
        return f"the folds in column {settings.fold_column}"
    grouped = f", grouped by {settings.group}" if settings.group else ""
    return f"{settings.replicates} × {settings.folds} random folds{grouped}"


class _Tables:
    """Predictions and metrics, gathered fold by fold."""

    def __init__(self, study: Study, design: Design, collector: Collector) -> None:
        self._study, self._design, self._collector = study, design, collector
        self._columns: list[dict[str, np.ndarray]] = []
        self._metrics: list[dict[str, Any]] = []
        self._lr: list[dict[str, Any]] = []

    def add(self, number: int, fold: _Fold) -> None:
        trait, split, test = fold.trait, fold.split, fold.split.test
        place = {"trait": trait.name, "method": "gblup", "replicate": split.replicate, "fold": split.fold}
        baseline = self._collector.result(fold.partial.baseline, place) if fold.adjusts else {}
        if baseline is None:
            return
        observed, level = self._observed(fold, baseline)
        scored = np.bincount(level)[level] > 1 if level.any() else np.ones(len(test), bool)
        scored |= level == 0
        ids = self._study.store.samples[trait.records.rows[test]]
        self._study.excluded.add(
            "animal", ids[~scored], "not scored: alone in a level new to validation", trait.name
        )
        reliability = trait.reliability[test] if trait.target is None else np.full(len(test), np.nan)
        groups, years = self._design.groups[trait.lines[test]], self._design.years
        shared = {
            "row": test,
            "id": ids,
            "observed": observed,
            "y": _within(observed, level),
            "scored": scored,
        }
        shared |= {"reliability": reliability, "unit": np.where(groups < 0, -1 - test, groups)}
        shared |= {} if years is None else {"year": years[trait.lines[test]]}
        for label, fit in fold.fits.items():
            place = place | {"method": label}
            if (result := self._collector.result(fit, place)) is None:
                continue
            self._collector.add(fit, result, place)
            at = np.searchsorted(fit.animals, trait.records.rows[test])
            predicted = result["mean"] + result["genetic_value"][at]
            x = _within(predicted, level)
            own = {"predicted": predicted, "x": x, "gebv": result["breeding_value"][at]}
            self._columns.append(shared | own | {"split": np.full(len(test), number)})
            scores = score(shared["y"][scored], x[scored], reliability[scored])
            sizes = {"n_train": len(split.train), "n_test": int(scored.sum())}
            seconds = {"seconds": float(result["seconds"])}
            self._metrics.append(
                place | sizes | {name: float(value) for name, value in scores.items()} | seconds
            )
            if fold.whole and (whole := self._collector.result(fold.whole[label], place | {"fold": "all"})):
                self._lr.append({"trait": trait.name, "method": label} | _lr(fold, result, whole))

    def finish(self) -> dict[str, pd.DataFrame]:
        if not self._metrics:
            raise GpdaskError(self._collector.all_failed())
        metrics, seed = pd.DataFrame(self._metrics), self._study.settings.seed
        keys = metrics[["trait", "method", "replicate", "fold"]]
        rows = keys.loc[keys.index.repeat([len(part["row"]) for part in self._columns])].reset_index(
            drop=True
        )
        rows = rows.assign(
            **{name: np.concatenate([part[name] for part in self._columns]) for name in self._columns[0]}
        )
        scored = rows[rows["scored"]]
        draws = bootstrap_single_splits(metrics, scored, seed)
        return {
            "predictions": rows.filter([*keys.columns, "id", "observed", "predicted", "gebv", "year"]),
            "metrics": metrics,
            "summary": summarise(metrics, draws),
            "comparisons": compare(metrics, scored, draws),
            "years": _by_year(scored, seed) if "year" in scored else pd.DataFrame(),
            "lr": pd.DataFrame(self._lr),
        }

    def _observed(self, fold: _Fold, baseline: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The values to predict, and a label for each set of animals that share new factor levels; 0 for none."""
        trait, test = fold.trait, fold.trait.records.take(fold.split.test)
        observed = (test.y if trait.target is None else trait.target[fold.split.test]) / fold.partial.unit
        if not fold.adjusts:
            return observed, np.zeros(len(test), int)
        fixed = replace(fold.partial.training).fixed
        new = np.where(fixed.unseen(test.factors), test.factors, -1)
        level = np.unique(np.vstack([np.full(new.shape[1], -1), new]), axis=0, return_inverse=True)[1][1:]
        return observed - fixed.deviations(baseline["fixed"], test.covariates, test.factors), level


def _within(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Move each new level's animals, whose fixed effect is unknown, to the mean of the others."""
    means = np.bincount(level, values) / np.maximum(np.bincount(level), 1)
    return values - np.where(level > 0, means[level] - means[0], 0)


def _by_year(scored: pd.DataFrame, seed: int) -> pd.DataFrame:
    rows = []
    for (trait, method), years in scored.groupby(["trait", "method"], sort=False):
        for year, animals in years.groupby("year"):
            scores, draws = score_table(animals), resampled(animals, seed)
            rows.append({"trait": trait, "method": method, "year": year, "n_test": len(animals)})
            for name, value in scores.items():
                rows[-1] |= {name: float(value), f"{name}_se": spread(draws[name])}
    return pd.DataFrame(rows)


def _lr(fold: _Fold, partial: Arrays, whole: Arrays) -> dict[str, float]:
    train, test, training = fold.split.train, fold.split.test, fold.partial.baseline.training
    values = [fit["breeding_value"][test] - fit["breeding_value"][train].mean() for fit in (partial, whole)]
    variance = float(whole.get("stat_genetic_variance", np.nan))
    if np.isfinite(variance):
        variance *= training.panel.spread(fold.trait.records.rows[test])
    return lr_statistics(values[0], values[1], variance)
