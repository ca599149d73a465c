"""One Gibbs sampler for every prior in which a SNP's effect is drawn from one of a few normal classes.

An iteration draws the SNP effects, the fixed effects, the polygenic effects, and then the hyperparameters.
"""

import math

import numpy as np

from gpdask.kernels.columns import BLOCK
from gpdask.kernels.gibbs_snps import Work, chi_square, screen, sweep
from gpdask.kernels.gibbs_state import OTHER_DF, POLYGENIC, RESIDUAL, SNP, Data, Mixture, Sparse, State
from gpdask.kernels.jit import inner, kernel
from gpdask.kernels.short_updates import WORK


@kernel
def advance(
    rows: np.ndarray,
    tables: np.ndarray,
    first: int,
    data: Data,
    prior: Mixture,
    state: State,
    trace: np.ndarray,
    start: int,
    stop: int,
    rng: np.random.Generator,
) -> None:
    """Run iterations start:stop over the slab of SNPs from `first` on; the last slab ends an iteration."""
    limit, products = np.empty(len(rows), np.float32), np.zeros(BLOCK, np.float32)
    changed, odds, pairs = np.empty(BLOCK, np.int64), np.empty(prior.ratio.size), np.empty(WORK, np.int64)
    work = Work(limit, products, changed, products.copy(), odds, pairs)
    totals, change = np.empty(data.effects), np.empty(data.effects)
    for iteration in range(start, stop):
        keep = iteration >= data.burn_in and (iteration - data.burn_in + 1) % data.thin == 0
        draw_classes = prior.ratio.size > 1 and iteration % prior.every == 0
        if first == 0:
            state.key[0] = rng.random() * 2**53
        screen(first, data, prior, state, draw_classes, limit)
        sweep(rows, tables, first, data, prior, state, work, draw_classes, keep, rng)
        if first + len(rows) == state.effect.size:
            _draw_fixed(data, state, totals, change, rng)
            if state.polygenic.size:
                _draw_polygenic(data, prior, state, keep, rng)
            _draw_hyperparameters(data, prior, state, trace[iteration], rng)


@inner
def _row_times(matrix: Sparse, row: int, vector: np.ndarray) -> float:
    total = 0.0
    for at in range(matrix.start[row], matrix.start[row + 1]):
        total += matrix.value[at] * vector[matrix.column[at]]
    return total


@inner
def _add_row(matrix: Sparse, row: int, factor: float, vector: np.ndarray) -> None:
    for at in range(matrix.start[row], matrix.start[row + 1]):
        vector[matrix.column[at]] += matrix.value[at] * factor


@inner
def _draw_fixed(
    data: Data, state: State, totals: np.ndarray, change: np.ndarray, rng: np.random.Generator
) -> None:
    """β += R(R'F'We + σe·z): all the fixed effects at once; `totals` and `change` are room to work in."""
    for k in range(data.effects):
        totals[k] = change[k] = 0
    for i in range(data.y.size):
        _add_row(data.design, i, np.float64(state.residual[i]), totals)
    for k in range(data.root.start.size - 1):
        step = _row_times(data.root, k, totals) + math.sqrt(state.variance[RESIDUAL]) * rng.standard_normal()
        _add_row(data.root, k, step, change)
    for i in range(data.y.size):
        moved = _row_times(data.design, i, change)
        state.rest[i] += moved
        state.residual[i] -= data.weights[i] * moved


@inner
def _draw_polygenic(data: Data, prior: Mixture, state: State, keep: bool, rng: np.random.Generator) -> None:
    """One animal at a time, through the sparse A⁻¹."""
    u, inverse, noise = state.polygenic, data.a_inverse, state.variance[RESIDUAL]
    shrinkage, quadratic = noise / state.variance[POLYGENIC], 0.0
    for animal in range(u.size):
        i, own = data.record[animal], inverse.start[animal]
        while inverse.column[own] != animal:
            own += 1
        precision = shrinkage * inverse.value[own] + (data.weights[i] if i >= 0 else 0)
        pull = (state.residual[i] if i >= 0 else 0) - shrinkage * _row_times(inverse, animal, u)
        moved = pull / precision + math.sqrt(noise / precision) * rng.standard_normal()
        u[animal] += moved
        if i >= 0:
            state.rest[i] += moved
            state.residual[i] -= data.weights[i] * moved
    for animal in range(u.size):
        quadratic += u[animal] * _row_times(inverse, animal, u)
        state.polygenic_sum[animal] += u[animal] * keep
    state.variance[POLYGENIC] = (quadratic + prior.scale[POLYGENIC]) / chi_square(u.size + OTHER_DF, rng)


@inner
def _draw_hyperparameters(
    data: Data, prior: Mixture, state: State, trace: np.ndarray, rng: np.random.Generator
) -> None:
    n, classes, tally, variance, shares = (
        data.y.size,
        prior.ratio.size,
        state.tally,
        state.variance,
        state.shares,
    )
    squares = genetic = genetic_squares = included = free = 0.0
    for i in range(n):
        error = np.float64(state.residual[i] / data.weights[i])
        squares += error * state.residual[i]
        value = data.y[i] - state.rest[i] - error
        genetic, genetic_squares = genetic + value, genetic_squares + value * value
    variance[RESIDUAL] = (squares + prior.scale[RESIDUAL]) / chi_square(n + OTHER_DF, rng)
    for k in range(1, classes):
        included, free = included + tally[k], free + tally[classes + k]
    if not prior.own_variance:
        nonzero = prior.counts[0] if prior.ratio[0] > 0 else included
        variance[SNP] = (tally[-1] + prior.scale[SNP]) / chi_square(prior.df + nonzero, rng)
    if prior.learn_shares:  # a Dirichlet, as the first class against the rest, and then the rest
        absent, present, total = (
            chi_square(2 * (prior.counts[1] - free) + 2, rng),
            chi_square(2 * (free + classes - 1), rng),
            0.0,
        )
        for k in range(1, classes):
            shares[k] = chi_square(2 * tally[k] + 2, rng)
            total += shares[k]
        shares[0] = absent / (absent + present)
        for k in range(1, classes):
            shares[k] *= (1 - shares[0]) / total
    trace[0], trace[1], trace[2] = variance[RESIDUAL], variance[SNP], variance[POLYGENIC]
    trace[3], trace[4], trace[5] = genetic_squares / n - (genetic / n) ** 2, included, shares[0]
    for k in range(tally.size):
        tally[k] = 0
