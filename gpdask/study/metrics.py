"""How well predictions match observations, and how sure that is."""

import numpy as np
import pandas as pd

METRICS = ("correlation", "accuracy", "slope", "bias", "mse", "log_mse")
_RESAMPLES = 1000
_FEWEST_UNITS = 5  # resamples of fewer animals or groups are too much alike to show an error


def score(
    observed: np.ndarray, predicted: np.ndarray, reliability: np.ndarray, counts: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The metrics; with `counts` (resamples, animals), those of each resample. Undefined ones are NaN."""
    if not len(observed):
        return dict.fromkeys(METRICS, np.array(np.nan))
    counts = np.ones(len(observed)) if counts is None else counts
    y, x, error = observed - observed.mean(), predicted - predicted.mean(), predicted - observed
    moments = np.stack([x, y, x * x, y * y, x * y, error, error**2, np.sqrt(reliability)], axis=1)
    mx, my, xx, yy, xy, bias, mse, root = (counts @ moments).T / counts.sum(axis=-1)
    var_x, var_y, covariance = xx - mx**2, yy - my**2, xy - mx * my
    # A variance at its boundary leaves predictions that differ only by rounding.
    varies = var_x > 1e-10 * var_y + 1e-24 * predicted.mean() ** 2
    var_x = np.where(varies & (len(x) > 2), var_x, np.nan)  # two animals always correlate perfectly
    correlation = covariance / np.sqrt(var_x * np.where(var_y > 1e-24 * observed.mean() ** 2, var_y, np.nan))
    log_mse = np.log(np.where(mse > 0, mse, np.nan))
    values = correlation, correlation / root, covariance / var_x, bias, mse, log_mse
    return dict(zip(METRICS, values, strict=True))


def score_table(rows: pd.DataFrame, counts: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """`score` for rows of scored predictions."""
    return score(rows["y"].to_numpy(), rows["x"].to_numpy(), rows["reliability"].to_numpy(), counts)


def resampled(rows: pd.DataFrame, seed: int) -> dict[str, np.ndarray]:
    """The metrics of bootstrap samples of the animals, or of their groups: the same ones for every method."""
    units, rng = pd.factorize(rows["unit"])[0], np.random.default_rng(seed)
    count, batch = int(units.max(initial=0)) + 1, 50
    if count < _FEWEST_UNITS:
        return dict.fromkeys(METRICS, np.full(_RESAMPLES, np.nan))
    draws = (rng.multinomial(count, np.full(count, 1 / count), batch) for _ in range(_RESAMPLES // batch))
    scores = [score_table(rows, counts[:, units].astype(float)) for counts in draws]
    return {name: np.hstack([batch[name] for batch in scores]) for name in METRICS}


def corrected_error(values: np.ndarray, test_to_train: float) -> float:
    """Nadeau and Bengio's standard error of a mean over folds, whose training sets overlap."""
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return np.nan
    return float(np.sqrt(values.var(ddof=1) * (1 / len(values) + test_to_train)))


def spread(values: np.ndarray) -> float:
    """The standard deviation of the values that are defined."""
    return float(pd.Series(values).std())


def lr_statistics(partial: np.ndarray, whole: np.ndarray, genetic_variance: float) -> dict[str, float]:
    """Legarra and Reverter's statistics for breeding values without and with the animals' own records.

    `genetic_variance` is that among these animals, (mean diag K − mean K)·σg².
    """
    scores = score(whole, partial, np.full(len(whole), np.nan))
    explained = float(scores["slope"]) * partial.var() / genetic_variance if genetic_variance > 0 else np.nan
    names = {"bias": "bias", "dispersion": "slope", "ratio": "correlation"}
    accuracy = np.sqrt(explained) if explained >= 0 else np.nan
    return {name: float(scores[source]) for name, source in names.items()} | {"accuracy": accuracy}
