"""Summaries over folds, and tests between each pair of methods."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from gpdask.study.metrics import METRICS, corrected_error, resampled, score, spread

COMPARISON_COLUMNS = [
    *("trait", "method_a", "method_b", "metric", "difference", "gain_percent", "ci_low", "ci_high"),
    *("p_corrected", "p_holm", "prediction_correlation", "bonferroni_t", "bonferroni_p"),
]

Draws = dict[tuple[str, str], dict[str, np.ndarray]]


def bootstrap_single_splits(metrics: pd.DataFrame, scored: pd.DataFrame, seed: int) -> Draws:
    """Resampled metrics for each trait that has one split, where folds can give no standard error."""
    folds = metrics.drop_duplicates(["trait", "replicate", "fold"]).groupby("trait").size()
    single = scored[scored["trait"].isin(folds.index[folds == 1])]
    groups = single.groupby(["trait", "method"], observed=True)
    return {(str(trait), str(method)): resampled(rows, seed) for (trait, method), rows in groups}


def summarise(metrics: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    """Each metric's mean over the folds in which it is defined, and its standard error."""
    rows = []
    for key, folds in metrics.groupby(["trait", "method"], sort=False):
        row = {"trait": key[0], "method": key[1], "folds": len(folds)}
        row["folds_undefined"] = folds["correlation"].isna().sum()
        for name in METRICS:
            over_folds = corrected_error(folds[name].to_numpy(), _overlap(folds))
            error = spread(draws[key][name]) if key in draws else over_folds
            row |= {name: folds[name].mean(), f"{name}_se": error}
        rows.append(row | {"seconds": folds["seconds"].mean(), "seconds_se": folds["seconds"].sem()})
    return pd.DataFrame(rows)


def compare(metrics: pd.DataFrame, scored: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    """method_a less method_b, on the folds that both finished. Each trait's tests are one family."""
    tables = [
        _compare_trait(str(trait), folds, scored[scored["trait"] == trait], draws)
        for trait, folds in metrics.groupby("trait", sort=False)
        if folds["method"].nunique() > 1
    ]
    return (pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()).reindex(
        columns=COMPARISON_COLUMNS
    )


def _compare_trait(trait: str, folds: pd.DataFrame, scored: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    metric = "accuracy" if folds["accuracy"].notna().any() else "correlation"
    values = folds.pivot(index=["replicate", "fold"], columns="method", values=metric)
    predictions = scored.pivot(index=["split", "row"], columns="method", values="x")
    rows = []
    for b, a in combinations(folds["method"].unique(), 2):
        both = values[[a, b]].dropna()
        difference, base = both[a] - both[b], both[b].mean()
        if (trait, a) in draws and (trait, b) in draws:
            error, dof = spread(draws[trait, a][metric] - draws[trait, b][metric]), np.inf
        else:
            error, dof = corrected_error(difference.to_numpy(), _overlap(folds)), len(both) - 1
        test, by_replicate = _test(difference.mean(), error, dof), difference.groupby("replicate").mean()
        paper = _test(by_replicate.mean(), by_replicate.sem(), len(by_replicate) - 1)
        first, second = predictions.reindex(columns=[a, b]).dropna().to_numpy().T
        rows.append(
            {
                "method_a": a,
                "method_b": b,
                "difference": difference.mean(),
                "gain_percent": 100 * difference.mean() / base if base > 0 else np.nan,
                "ci_low": test["low"],
                "ci_high": test["high"],
                "p_corrected": test["p"],
                "prediction_correlation": float(score(first, second, np.ones(len(first)))["correlation"]),
                "bonferroni_t": paper["t"],
                "bonferroni_p": paper["p"],
            }
        )
    table = pd.DataFrame(rows)
    adjusted = (table["bonferroni_p"] * len(table)).clip(upper=1)
    return table.assign(trait=trait, metric=metric, p_holm=holm(table["p_corrected"]), bonferroni_p=adjusted)


def holm(p: pd.Series) -> pd.Series:
    """Holm's step-down adjustment; undefined p-values stay so."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _overlap(folds: pd.DataFrame) -> float:
    return float(folds["n_test"].sum() / folds["n_train"].sum())


def _test(mean: float, error: float, dof: float) -> dict[str, float]:
    """A two-sided t-test, with its 95% interval."""
    if not (np.isfinite(mean) and np.isfinite(error) and dof >= 1):
        return dict.fromkeys(("t", "p", "low", "high"), np.nan)
    t = mean / error if error else np.copysign(np.inf, mean) if mean else 0.0
    margin = error * (stdtrit(dof, 0.975) if np.isfinite(dof) else ndtri(0.975))
    return {
        "t": t if np.isfinite(t) else np.nan,
        "p": 2 * stdtr(min(dof, 1e9), -abs(t)),
        "low": mean - margin,
        "high": mean + margin,
    }
