"""REML for one variance ratio, κ = σg²/σe², from the spectrum of the relationship matrix.

Records are first whitened and freed of fixed effects, so that var(y) = σe²(I + κK). In the eigenvectors of
K the likelihood is a sum, and so it is in the Ritz vectors of a Lanczos run, which stand in for them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LOG_BOUNDS = (np.log(1e-8), np.log(1e4))


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues of K, how many each stands for, and y's squared length along each."""

    values: np.ndarray
    counts: np.ndarray
    energy: np.ndarray
    dof: int  # records less the rank of the fixed effects

    def best_ratio(self, bounds: tuple[float, float] = LOG_BOUNDS) -> float:
        """The κ of highest restricted likelihood, with log κ within `bounds`."""
        low, high = bounds
        for points in (57, 11, 11, 11, 11, 11, 11, 11, 11):  # a coarse look at all of it, then closer
            grid = np.linspace(low, high, points)
            inflation = np.exp(grid)[:, None] * self.values
            deviance = np.log1p(inflation) @ self.counts + self.dof * np.log(
                1 / (1 + inflation) @ self.energy
            )
            best = int(np.argmin(deviance))
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
        return float(np.exp(grid[best]))

    def effective_effects(self, ratio: float) -> float:
        """tr κK(I + κK)⁻¹: the one term of the REML score that does not involve y."""
        return float(self.counts @ (ratio * self.values / (1 + ratio * self.values)))

    def variances(self, ratio: float) -> "Variances":
        """The variances at a ratio, with standard errors from the average information."""
        residual = float(self.energy @ (1 / (1 + ratio * self.values))) / self.dof
        genetic = ratio * residual
        if not LOG_BOUNDS[0] + 5 < np.log(ratio) < LOG_BOUNDS[1] - 0.01:
            return Variances(genetic, residual, boundary=True)
        slopes = np.stack([self.values, np.ones_like(self.values)])
        information = slopes * self.energy / (genetic * self.values + residual) ** 3 @ slopes.T / 2
        covariance = np.linalg.pinv(information, hermitian=True)
        gradient = np.array([residual, -genetic]) / (genetic + residual) ** 2
        errors = np.sqrt(np.abs([*np.diag(covariance), gradient @ covariance @ gradient]))
        return Variances(genetic, residual, *errors)


class Variances(NamedTuple):
    """Variance components; `residual` is that of an average record. On the boundary there are no errors."""

    genetic: float
    residual: float
    genetic_se: float = np.nan
    residual_se: float = np.nan
    heritability_se: float = np.nan
    boundary: bool = False

    @property
    def ratio(self) -> float:
        return self.genetic / self.residual

    @property
    def heritability(self) -> float:
        return self.genetic / (self.genetic + self.residual)


def heritability(ratio: float) -> float:
    """h² at a variance ratio."""
    return ratio / (1 + ratio)
