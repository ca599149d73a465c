"""One sweep of variational Bayes for a spike-and-slab regression, in the blocks of the Gibbs engine."""

import math
from typing import NamedTuple

import numpy as np

from gpdask.kernels.columns import BLOCK, dots, subtract_row
from gpdask.kernels.jit import inner, kernel
from gpdask.kernels.short_updates import WORK, add_small

DIVERGENCE, SPREAD, MOVED = range(3)
_COARSEST = 2e-7  # step of an update in 16 bits: as fine as single precision, for standardised records


class Regression(NamedTuple):
    """Columns x from which an orthonormal basis Q of the fixed effects is projected out by algebra."""

    weights: np.ndarray  # (padded animals,) float32
    gram: np.ndarray  # (columns, BLOCK) of the projected columns
    squares: np.ndarray  # (columns,) its diagonal; 0 for a column that is left out
    along: np.ndarray  # (columns, rank) float32: Q'x


class Factors(NamedTuple):
    """The approximate posterior, and the residual that it leaves."""

    alpha: np.ndarray  # (K, columns) the probability of each slab
    mean: np.ndarray  # (columns,)
    variance: np.ndarray  # (columns,)
    residual: np.ndarray  # (padded animals,) float32, times the weights, and not projected
    along: np.ndarray  # (rank,) Q'residual


class _Block(NamedTuple):
    """Columns `at` to ``at + size``, and what is known of them so far."""

    at: int
    size: int
    products: np.ndarray  # x'r
    shrink: np.ndarray  # (K, BLOCK) s/τ
    prior: np.ndarray  # (K, BLOCK) the odds of each slab before the records are seen, times √(s/τσ)
    weight: np.ndarray  # (K, BLOCK) α, times `total`
    half: np.ndarray  # z²/2τ
    top: np.ndarray
    total: np.ndarray


@kernel
def sweep(
    rows: np.ndarray,
    tables: np.ndarray,
    first: int,
    regression: Regression,
    factors: Factors,
    odds: np.ndarray,
    sigma: np.ndarray,
    tau: float,
    totals: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Update the factors of a slab of columns, given prior `odds` πη/(1 − π) and slab variances τ·`sigma`.

    `totals` gathers the KL divergence, Σ q·variance and the largest change in α; `moments` (2, K) gathers
    Σα and Σα(s + μ²).
    """
    products, changed = np.zeros(BLOCK, np.float32), np.empty(BLOCK, np.int64)
    changes, squares, pairs = products.copy(), regression.squares, np.empty(WORK, np.int64)
    shrink, prior, weight = (
        np.empty((sigma.size, BLOCK)),
        np.empty((sigma.size, BLOCK)),
        np.empty((sigma.size, BLOCK)),
    )
    half, top, total = np.zeros(BLOCK), np.zeros(BLOCK), np.ones(BLOCK)
    for start in range(0, len(rows), BLOCK):
        size, at = min(BLOCK, len(rows) - start), first + start
        dots(rows, tables, start, start + size, factors.residual, products)
        for k in range(size):
            products[k] -= _inner(regression.along, at + k, factors.along)
        for slab in range(sigma.size):
            for k in range(size):
                ratio = 1 / (sigma[slab] * squares[np.uint64(at + k)] + 1)
                shrink[slab, k], prior[slab, k] = sigma[slab] * ratio, odds[slab] * math.sqrt(ratio)
        block = _Block(at, size, products, shrink, prior, weight, half, top, total)
        count = _update(block, regression, factors, tau, changed, changes)
        _account(block, squares, factors, -math.log1p(odds.sum()), sigma, tau, totals, moments)
        for k in range(count):
            for i in range(factors.along.size):
                factors.along[i] += changes[k] * regression.along[at + changed[k], i]
            changed[k] += start
        add_small(
            rows, tables, changed, changes, count, regression.weights, factors.residual, pairs, _COARSEST
        )


@inner
def _inner(matrix: np.ndarray, row: int, vector: np.ndarray) -> float:
    total = 0.0
    for i in range(vector.size):
        total += matrix[row, i] * vector[i]
    return total


@inner
def _update(
    block: _Block,
    regression: Regression,
    factors: Factors,
    tau: float,
    changed: np.ndarray,
    changes: np.ndarray,
) -> int:
    """Move each mean in turn. Only what the next column waits for is done here; `_account` does the rest."""
    count, slabs = 0, len(block.shrink)
    for k in range(block.size):
        j = np.uint64(block.at + k)
        z = block.products[k] + regression.squares[j] * factors.mean[j] if regression.squares[j] else 0.0
        half, widest = z * z * (0.5 / tau), 0.0
        for slab in range(slabs):
            widest = max(widest, block.shrink[slab, k])
        top = max(half * widest - 30, 0.0)  # taken out of every exponent, so that none overflows
        total, shrunk = math.exp(-top) if top else 1.0, 0.0
        for slab in range(slabs):
            weight = block.prior[slab, k] * math.exp(half * block.shrink[slab, k] - top)
            block.weight[slab, k], total, shrunk = (
                weight,
                total + weight,
                shrunk + weight * block.shrink[slab, k],
            )
        block.half[k], block.top[k], block.total[k] = half, top, total
        change = z * shrunk / total - factors.mean[j]
        factors.mean[j] += change
        if abs(change) > 1e-20:  # smaller ones would be denormal in single precision, and slow
            subtract_row(block.products, regression.gram, j, change)
            changed[count], changes[count] = k, -change
            count += 1
    return count


@inner
def _account(
    block: _Block,
    squares: np.ndarray,
    factors: Factors,
    log_null: float,
    sigma: np.ndarray,
    tau: float,
    totals: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Store a block's α and variances, and add its terms of the lower bound and of the hyperparameters."""
    at, divergence, spread, moved = np.uint64(block.at), 0.0, 0.0, totals[MOVED]
    for k in range(block.size):
        j = at + np.uint64(k)
        factors.variance[j] = -(factors.mean[j] ** 2)
        divergence -= (log_null + block.top[k] + math.log(block.total[k])) * (squares[j] > 0)
    for slab in range(sigma.size):
        included = second = 0.0
        for k in range(block.size):
            j, fit = at + np.uint64(k), block.half[k] * block.shrink[slab, k]
            share, square = (
                block.weight[slab, k] / block.total[k] * (squares[j] > 0),
                tau * block.shrink[slab, k] * (1 + 2 * fit),
            )
            divergence += share * (fit + (square / (tau * sigma[slab]) - 1) / 2)
            included, second = included + share, second + share * square
            factors.variance[j] += share * square
            moved = max(moved, abs(share - factors.alpha[slab, j]))
            factors.alpha[slab, j] = share
        moments[0, slab] += included
        moments[1, slab] += second
    for k in range(block.size):
        spread += squares[at + np.uint64(k)] * factors.variance[at + np.uint64(k)]
    totals[DIVERGENCE] += divergence
    totals[SPREAD] += spread
    totals[MOVED] = moved
