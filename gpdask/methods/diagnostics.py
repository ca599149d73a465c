"""Convergence statistics of Markov chains."""

import numpy as np

from gpdask.files import Arrays

_FEWEST_DRAWS = 40
_TRACE_POINTS = 400


def diagnose(name: str, chains: list[np.ndarray], burn_ins: list[int]) -> Arrays:
    """A quantity's posterior mean, effective size, split R-hat, worst Geweke z, and a thinned trace."""
    kept = [chain[burn_in:] for chain, burn_in in zip(chains, burn_ins, strict=True)]
    length = min(map(len, kept)) // 2 * 2
    values = {"": np.concatenate(kept).mean(), "_ess": np.nan, "_rhat": np.nan, "_geweke": np.nan}
    draws = np.array([chain[len(chain) - length :] for chain in kept])
    if length >= _FEWEST_DRAWS and draws.std(axis=1).all():
        from arviz_stats.base import array_stats

        values["_ess"] = array_stats.ess(draws, method="mean")
        values["_rhat"] = array_stats.rhat(draws.reshape(2 * len(draws), -1), method="identity")
        values["_geweke"] = max(map(_geweke, draws), key=abs)
    longest = max(map(len, chains))
    at = np.linspace(0, longest - 1, _TRACE_POINTS).astype(int)
    trace = [np.append(chain, np.full(longest - len(chain), np.nan))[at] for chain in chains]
    statistics = {f"stat_{name}{suffix}": np.array(value, float) for suffix, value in values.items()}
    return statistics | {f"trace_{name}": np.array(trace, np.float32)}


def _geweke(draws: np.ndarray) -> float:
    """The first tenth against the last half, in Monte Carlo standard errors."""
    from arviz_stats.base import array_stats

    early, late = draws[: len(draws) // 10], draws[len(draws) // 2 :]
    error = np.hypot(*(array_stats.mcse(part[None], method="mean") for part in (early, late)))
    return float((early.mean() - late.mean()) / error) if error > 0 else np.nan
