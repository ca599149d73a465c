"""Holding each fit's predictions against the validation records, and the tables that follow from that."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpdask.files import Arrays
from gpdask.study.collecting import Collector
from gpdask.study.comparisons import bootstrap_single_splits, compare, summarise
from gpdask.study.folds import Fold
from gpdask.study.metrics import lr_statistics, resampled, score, score_table, spread
from gpdask.study.splits import Design
from gpdask.study.study import Study

_PLACE = ["trait", "method", "replicate", "fold"]


class Scores:
    """Predictions and metrics, gathered fold by fold.

    Beside the columns that are written, a prediction has `y` and `x`: `observed` and `predicted` as they
    are scored, that is within any factor level that is new to validation.
    """

    def __init__(self, study: Study, design: Design, collector: Collector) -> None:
        self._study, self._design, self._collector = study, design, collector
        self._predictions: list[Arrays] = []
        self._metrics: list[dict[str, Any]] = []
        self._lr: list[dict[str, Any]] = []

    def add(self, number: int, fold: Fold) -> None:
        """Score the fits of a fold that finished."""
        if (animals := self._validation_animals(fold)) is None:
            return
        animals["split"] = np.full(len(fold.split.test), number)
        for label, fit in fold.fits.items():
            place = fold.place(label)
            if not (result := self._collector.result(fit, place)):
                continue
            self._collector.add(fit, result, place)
            at = np.searchsorted(fit.animals, fold.trait.records.rows[fold.split.test])
            predicted, scored = result["mean"] + result["genetic_value"][at], animals["scored"]
            x = _within(predicted, animals["level"])
            own = {"predicted": predicted, "x": x, "gebv": result["breeding_value"][at]}
            self._predictions.append(animals | own)
            scores = score(animals["y"][scored], x[scored], animals["reliability"][scored])
            row = place | {"n_train": len(fold.split.train), "n_test": int(scored.sum())}
            row |= {name: float(value) for name, value in scores.items()}
            self._metrics.append(row | {"seconds": float(result["seconds"])})
            if fold.whole and (
                whole := self._collector.result(fold.whole[label], place | {"fold": f"{fold.split.fold}+"})
            ):
                self._lr.append({"trait": fold.trait.name, "method": label} | _lr(fold, result, whole))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables of `Results` that only cross-validation has."""
        metrics, parts, seed = pd.DataFrame(self._metrics), self._predictions, self._study.settings.seed
        rows = metrics[_PLACE].loc[metrics.index.repeat([len(part["id"]) for part in parts])]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        rows = rows.reset_index(drop=True).assign(**columns)
        scored = rows[rows["scored"]]
        draws = bootstrap_single_splits(metrics, scored, seed)
        return {
            "predictions": rows.filter([*_PLACE, "id", "observed", "predicted", "gebv", "year"]),
            "metrics": metrics,
            "summary": summarise(metrics, draws),
            "comparisons": compare(metrics, scored, draws),
            "years": _by_year(scored, seed) if "year" in scored else pd.DataFrame(),
            "lr": pd.DataFrame(self._lr),
        }

    def _validation_animals(self, fold: Fold) -> Arrays | None:
        """The columns that all methods share; None if the fit that adjusts the records failed."""
        trait, test, design = fold.trait, fold.split.test, self._design
        observed = (trait.records.y if trait.target is None else trait.target)[test] / fold.partial.unit
        level = np.zeros(len(test), int)
        if fold.adjusts:
            if not (baseline := self._collector.result(fold.partial.baseline, fold.place("gblup"))):
                return None
            effects, level = _fixed_effects(fold, baseline["fixed"])
            observed = observed - effects
        ids, groups = self._study.store.samples[trait.records.rows[test]], design.groups[trait.lines[test]]
        scored = (level == 0) | (np.bincount(level)[level] > 1)
        reason = "not scored: alone in a level new to validation"
        self._study.excluded.add("animal", ids[~scored], reason, trait.name)
        columns = {
            "row": test,
            "id": ids,
            "observed": observed,
            "level": level,
            "y": _within(observed, level),
            "scored": scored,
            "reliability": trait.reliability[test] if trait.target is None else np.full(len(test), np.nan),
            "unit": np.where(groups < 0, -1 - test, groups),  # what the bootstrap draws
        }
        return columns if design.years is None else columns | {"year": design.years[trait.lines[test]]}


def _fixed_effects(fold: Fold, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The validation animals' fixed effects, and a label for those that share new levels; 0 for none."""
    test = fold.trait.records.take(fold.split.test)
    fixed = replace(fold.partial.training).fixed  # of a copy, so that the fold does not keep it
    new = np.where(fixed.unseen(test.factors), test.factors, -1)
    level = np.unique(np.vstack([np.full(new.shape[1], -1), new]), axis=0, return_inverse=True)[1][1:]
    return fixed.deviations(coefficients, test.covariates, test.factors), level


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


def _lr(fold: Fold, partial: Arrays, whole: Arrays) -> dict[str, float]:
    train, test, panel = fold.split.train, fold.split.test, fold.partial.baseline.training.panel
    values = [fit["breeding_value"][test] - fit["breeding_value"][train].mean() for fit in (partial, whole)]
    variance = float(whole.get("stat_genetic_variance", np.nan))
    if np.isfinite(variance):
        variance *= panel.spread(fold.trait.records.rows[test])
    return lr_statistics(values[0], values[1], variance)
