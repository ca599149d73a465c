"""One sweep of variational Bayes for a spike-and-slab regression, in the blocks of the Gibbs engine."""

import math
from typing import NamedTuple

import numpy as np

from gpdask.kernels.columns import BLOCK, add_columns, dots, subtract_row
from gpdask.kernels.jit import kernel

DIVERGENCE, SPREAD, MOVED = range(3)


class Regression(NamedTuple):
    """Columns x from which an orthonormal basis Q of the fixed effects is projected out by algebra."""

    weights: np.ndarray  # (padded animals,) float32
    gram: np.ndarray  # (columns, BLOCK) of the projected columns
    along: np.ndarray  # (columns, rank) float32: Q'x


class Factors(NamedTuple):
    """The approximate posterior, and the residual that it leaves."""

    alpha: np.ndarray  # (columns, K) the probability of each slab
    mean: np.ndarray  # (columns,)
    variance: np.ndarray  # (columns,)
    residual: np.ndarray  # (padded animals,) float32, times the weights, and not projected
    along: np.ndarray  # (rank,) Q'residual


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
    gram, along, alpha, mean, projection = (
        regression.gram,
        regression.along,
        factors.alpha,
        factors.mean,
        factors.along,
    )
    slabs, null = sigma.size, -math.log1p(odds.sum())
    products, shrink, weight = np.zeros(BLOCK, np.float32), np.empty(slabs), np.empty(slabs)
    changed, changes = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.float32)
    widest = np.argmax(sigma)
    for start in range(0, len(rows), BLOCK):
        stop, count = min(start + BLOCK, len(rows)), np.int64(0)
        dots(rows, tables, start, stop, factors.residual, products)
        for k in range(stop - start if projection.size else 0):
            products[k] -= _inner(along[first + start + k], projection)
        for k in range(stop - start):
            j = np.uint64(first + start + k)
            q = np.float64(gram[j, np.uint64(k)])
            if q == 0:
                continue
            z = products[np.uint64(k)] + q * mean[j]
            for slab in range(slabs):
                shrink[slab] = sigma[slab] / (sigma[slab] * q + 1)
            half = z * z / (2 * tau)
            top = max(half * shrink[widest] - 30, 0.0)  # taken out of every exponent, so that none overflows
            total = math.exp(-top) if top else 1.0
            for slab in range(slabs):
                weight[slab] = (
                    odds[slab] * math.sqrt(shrink[slab] / sigma[slab]) * math.exp(half * shrink[slab] - top)
                )
                total += weight[slab]
            new, second, divergence = 0.0, 0.0, -(null + top + math.log(total))
            for slab in range(slabs):
                share, mu = weight[slab] / total, shrink[slab] * z
                square = tau * shrink[slab] + mu * mu
                new, second = new + share * mu, second + share * square
                divergence += share * (half * shrink[slab] + (square / (tau * sigma[slab]) - 1) / 2)
                moments[0, slab] += share
                moments[1, slab] += share * square
                totals[MOVED] = max(totals[MOVED], abs(share - alpha[j, slab]))
                alpha[j, slab] = share
            change, mean[j], factors.variance[j] = new - mean[j], new, second - new * new
            totals[DIVERGENCE] += divergence
            totals[SPREAD] += q * (second - new * new)
            if abs(change) > 1e-20:  # smaller ones would be denormal in single precision, and slow
                subtract_row(products, gram, j, change)
                changed[count], changes[count] = start + k, -change
                count += 1
        add_columns(rows, tables, changed, changes, count, regression.weights, factors.residual)
        for k in range(count if projection.size else 0):
            column = along[first + changed[k]]
            for i in range(projection.size):
                projection[i] += changes[k] * column[i]


@kernel
def _inner(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total
