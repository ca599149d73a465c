"""The variational engine: one layer of a BANN, fitted at a grid of sparsities and averaged.

y = Σ x·θ + e, with e ~ N(0, τ/weight) and θ ~ (1 − π)·0 + π·Σ η_k·N(0, τσ_k).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpdask.data.columns import Columns
from gpdask.errors import GpdaskError
from gpdask.files import Arrays
from gpdask.genetics.fixed_effects import FixedEffects
from gpdask.kernels import variational as kernels
from gpdask.kernels.columns import BLOCK, as_vector, gram_diagonal
from gpdask.kernels.variational import DIVERGENCE, MOVED, SPREAD, Factors, Regression
from gpdask.steps import Checkpoint


@dataclass(frozen=True)
class Schedule:
    """The prior of a layer, and how far to fit it."""

    sigma: tuple[float, ...]  # slab variances, in units of τ
    learn_sigma: bool
    top: float  # the highest log10 odds of inclusion
    models: int = 20
    tolerance: float = 0.01  # on the lower bound
    alpha_tolerance: float = 1e-3
    max_iterations: int = 100


class Average(NamedTuple):
    """Posterior summaries, averaged over the grid by the lower bound."""

    mean: np.ndarray
    variance: np.ndarray
    pip: np.ndarray
    tau: float
    sweeps: int


class Layer:
    """The regression of y on `columns`, with `dof` independent residuals.

    With `fixed`, y must be free of those effects already; they are projected out of the columns here.
    """

    def __init__(
        self,
        columns: Columns,
        y: np.ndarray,
        weights: np.ndarray,
        dof: int,
        fixed: FixedEffects | None = None,
    ) -> None:
        self.columns, self.y, self.weights, self.dof = columns, y, weights, dof
        gram, along = columns.gram(weights), np.zeros((len(columns), 0), np.float32)
        squares = gram_diagonal(gram)
        if fixed:
            along = np.ascontiguousarray(columns.correlate(fixed.basis().T * np.sqrt(weights)).T)
            _project(gram, along)
            left = gram_diagonal(gram)
            squares = left * (
                left > 1e-4 * squares
            )  # a column confounded with the fixed effects has no effect
        self.regression = Regression(as_vector(weights), gram, squares.astype(float), along)

    def start(self, slabs: int) -> Factors:
        """Factors with every effect at zero."""
        count, rank = self.regression.along.shape
        residual = as_vector(self.weights * self.y)
        return Factors(np.zeros((slabs, count)), np.zeros(count), np.zeros(count), residual, np.zeros(rank))

    def sweep(self, factors: Factors, odds: np.ndarray, sigma: np.ndarray, tau: float) -> "Sweep":
        """Update every factor once."""
        totals, moments = np.zeros(3), np.zeros((2, len(sigma)))
        for part, rows, tables in self.columns.slabs():
            kernels.sweep(
                rows, tables, part.start, self.regression, factors, odds, sigma, tau, totals, moments
            )
        residual = factors.residual[: len(self.y)].astype(float)
        error = residual @ (residual / self.weights) - factors.along @ factors.along + totals[SPREAD]
        bound = -self.dof / 2 * np.log(2 * np.pi * tau) - error / (2 * tau) - totals[DIVERGENCE]
        if not np.isfinite(bound):
            raise GpdaskError("The variational lower bound is not finite.")
        return Sweep(bound, error, totals[MOVED], *moments)

    def fit(self, schedule: Schedule, checkpoint: Checkpoint, stage: str) -> Average:
        """Fit from the sparsest model to the densest, each starting from the one before."""
        count, slabs = len(self.columns), len(schedule.sigma)
        factors = self.start(slabs)
        book: Arrays = {
            "progress": np.zeros(3, int),  # the model, its sweeps, all sweeps
            "tau": np.array(self.y @ (self.weights * self.y) / self.dof),
            "sigma": np.array(schedule.sigma, float),
            "eta": np.full(slabs, 1 / slabs),
            "bounds": np.full(
                2, -np.inf
            ),  # the last sweep's, and the log of the finished models' total weight
            "average": np.zeros((3, count)),
            "average_tau": np.array(0.0),
        }
        state = book | factors._asdict()
        state["residual"] = factors.residual[: len(self.y)]  # the padding differs between CPUs
        for name, saved in (checkpoint.resume(stage) or {}).items():
            state[name][...] = saved
        grid = 10 ** np.linspace(min(-np.log10(count), schedule.top), schedule.top, schedule.models)
        progress = book["progress"]
        while progress[0] < len(grid):
            swept = self.sweep(factors, grid[progress[0]] * book["eta"], book["sigma"], float(book["tau"]))
            progress[1:] += 1
            steady = (
                swept.moved < schedule.alpha_tolerance
                or abs(swept.bound - book["bounds"][0]) < schedule.tolerance
            )
            book["bounds"][0] = swept.bound
            if (steady and progress[1] >= 3) or progress[1] >= schedule.max_iterations:
                _add_model(book, factors)
                progress[:2] = progress[0] + 1, 0
            else:
                self._update_prior(book, swept, schedule.learn_sigma)
            if progress[2] % 25 == 0:
                self._rebuild_residual(factors)
            checkpoint.keep(stage, state)
        mean, variance, pip = book["average"]
        return Average(mean, variance, np.minimum(pip, 1), float(book["average_tau"]), int(progress[2]))

    def next_tau(self, swept: "Sweep", sigma: np.ndarray) -> float:
        """The τ of highest bound after a sweep."""
        return (swept.error + np.sum(swept.second / sigma)) / (self.dof + swept.included.sum())

    def _update_prior(self, book: Arrays, swept: "Sweep", learn_sigma: bool) -> None:
        tau = self.next_tau(swept, book["sigma"])
        book["tau"][...], book["eta"][:] = tau, (swept.included + 1) / np.sum(swept.included + 1)
        if learn_sigma:
            alive = swept.included > 1e-200
            book["sigma"][alive] = np.maximum(swept.second[alive] / (tau * swept.included[alive]), 1e-8)

    def _rebuild_residual(self, factors: Factors) -> None:
        """Clear the rounding that single precision has gathered."""
        factors.residual[: len(self.y)] = self.weights * (self.y - self.columns.combine(factors.mean))
        factors.along[:] = -factors.mean.astype(np.float32) @ self.regression.along


class Sweep(NamedTuple):
    """What one sweep found."""

    bound: float
    error: float  # the expected residual sum of squares
    moved: float  # the largest change in an inclusion probability
    included: np.ndarray  # (K,) Σα
    second: np.ndarray  # (K,) Σα(s + μ²)


def _add_model(book: Arrays, factors: Factors) -> None:
    """Fold the current model into the running average, with a weight proportional to exp(bound)."""
    bound = book["bounds"][0]
    book["bounds"][1] = np.logaddexp(*book["bounds"])
    share = np.exp(bound - book["bounds"][1])
    for average, value in zip(
        book["average"], (factors.mean, factors.variance, factors.alpha.sum(0)), strict=True
    ):
        average += share * (value - average)
    book["average_tau"] += share * (book["tau"] - book["average_tau"])


def _project(gram: np.ndarray, along: np.ndarray) -> None:
    """Turn Gram blocks of columns into those of the columns with the fixed effects projected out."""
    whole = len(gram) // BLOCK * BLOCK
    blocks, tail = along[:whole].reshape(-1, BLOCK, along.shape[1]), along[whole:]
    gram[:whole] -= (blocks @ blocks.transpose(0, 2, 1)).reshape(-1, BLOCK)
    gram[whole:, : len(tail)] -= tail @ tail.T
