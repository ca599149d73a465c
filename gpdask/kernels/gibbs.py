"""One Gibbs sampler for every prior in which a SNP's effect is drawn from one of a few normal classes.

SNPs are visited in blocks. Vector code gives a block's dot products with the residual; within the block,
they are kept current through its Gram matrix; vector code then applies all the changes to the residual.
The draws are exactly those of the usual one-SNP-at-a-time sampler.
"""

import math
from typing import NamedTuple

import numpy as np

from gpdask.kernels.columns import BLOCK, add_columns, dots, subtract_row
from gpdask.kernels.jit import kernel

RESIDUAL, SNP, POLYGENIC = range(3)
TRACED = ("residual_variance", "snp_variance", "polygenic_variance", "genetic_variance", "included", "pi")
OTHER_DF = 4.0
"""The prior degrees of freedom of the residual and polygenic variances."""


class Mixture(NamedTuple):
    """SNP j in class k has variance ``ratio[k] * v``, and v ~ ``scale[SNP]``/χ²(df)."""

    ratio: np.ndarray  # (classes,) increasing; only the first may be 0
    df: float
    scale: np.ndarray  # νS of each variance, by RESIDUAL, SNP and POLYGENIC
    own_variance: bool  # a v for each SNP, or one for all
    learn_shares: bool  # the classes' probabilities have a flat Dirichlet prior
    inclusion: (
        np.ndarray
    )  # (SNPs,) or empty: the probability of leaving the first class; NaN follows `shares`
    proposals: int  # Metropolis-Hastings steps on (class, v); 0 draws the class by Gibbs
    every: int  # classes are drawn in one iteration out of this many


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    start: np.ndarray
    column: np.ndarray
    value: np.ndarray


class Data(NamedTuple):
    y: np.ndarray  # (animals,)
    weights: np.ndarray  # (padded animals,) float32
    gram: np.ndarray  # (SNPs, BLOCK)
    design: Sparse  # F
    root: Sparse  # R', where RR' inverts F'WF
    a_inverse: Sparse  # no rows without a polygenic effect
    record: np.ndarray  # (pedigree,) each animal's record, or -1
    burn_in: int
    thin: int


class State(NamedTuple):
    residual: np.ndarray  # (padded animals,) float32, times the weights
    effect: np.ndarray  # (SNPs,) float32
    kind: np.ndarray  # (SNPs,) int8: the class
    own: np.ndarray  # (SNPs,) float32: v, where each SNP has its own
    shares: np.ndarray  # (classes,)
    variance: np.ndarray  # by RESIDUAL, SNP and POLYGENIC
    rest: np.ndarray  # (animals,) fixed and polygenic effects
    polygenic: np.ndarray  # (pedigree,)
    tally: np.ndarray  # (2 * classes + 1,) this sweep's SNPs by class, those that follow `shares`, Σ a²/ratio
    sums: np.ndarray  # (3, SNPs) of the kept effects, their squares, and being outside the first class
    polygenic_sum: np.ndarray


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
    for iteration in range(start, stop):
        keep = iteration >= data.burn_in and (iteration - data.burn_in + 1) % data.thin == 0
        _sweep(rows, tables, first, data, prior, state, iteration % prior.every == 0, keep, rng)
        if first + len(rows) == state.effect.size:
            _draw_fixed(data, state, rng)
            if state.polygenic.size:
                _draw_polygenic(data, prior, state, keep, rng)
            _draw_hyperparameters(data, prior, state, trace[iteration], rng)


@kernel
def _sweep(
    rows: np.ndarray,
    tables: np.ndarray,
    first: int,
    data: Data,
    prior: Mixture,
    state: State,
    draw_classes: bool,
    keep: bool,
    rng: np.random.Generator,
) -> None:
    effect, kinds, own, tally, sums = state.effect, state.kind, state.own, state.tally, state.sums
    gram, ratio, inclusion, shares = data.gram, prior.ratio, prior.inclusion, state.shares
    noise, common, scale, classes = (
        state.variance[RESIDUAL],
        state.variance[SNP],
        prior.scale[SNP],
        ratio.size,
    )
    products, odds = np.zeros(BLOCK, np.float32), np.empty(classes)
    changed, changes = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.float32)
    within, usual = shares / max(1 - shares[0], 1e-300), 1 - shares[0]
    spike = ratio[0] == 0
    for start in range(0, len(rows), BLOCK):
        stop, count = min(start + BLOCK, len(rows)), np.int64(0)
        dots(rows, tables, start, stop, state.residual, products)
        for k in range(stop - start):
            j = np.uint64(first + start + k)
            q, old, kind = np.float64(gram[j, np.uint64(k)]), effect[j], np.int64(kinds[j])
            if q == 0:
                continue
            g = products[np.uint64(k)] + q * old
            free = inclusion.size == 0 or np.isnan(inclusion[j])
            p = usual if free else np.float64(inclusion[j])
            v, absent = np.float64(own[j]) if prior.own_variance else common, spike and kind == 0
            if classes > 1 and draw_classes:
                if prior.proposals:
                    v = _metropolis(
                        0.0 if absent else v, g, q, noise, p, scale, prior.df, prior.proposals, rng
                    )
                    kind = np.int64(v > 0)
                else:
                    u = rng.random()
                    if not (absent and _surely_absent(u, p, g * g, q * noise)):
                        if absent and prior.own_variance:  # with no effect to inform it, v follows its prior
                            v = scale / _chi_square(prior.df, rng)
                        kind = _draw_class(u, p, within, ratio, v, g, q, noise, odds)
            tally[np.uint64(kind)] += 1
            tally[np.uint64(classes + kind)] += free
            if absent and kind == 0:
                continue
            new, variance = np.float32(0), ratio[kind] * v
            if variance > 0:
                shrink = variance / (q * variance + noise)
                new = np.float32(shrink * g + math.sqrt(shrink * noise) * rng.standard_normal())
                square = np.float64(new) * new
                tally[-1] += square / ratio[kind]
                if prior.own_variance:
                    own[j] = (scale + square / ratio[kind]) / _chi_square(prior.df + 1, rng)
                if keep:
                    sums[0, j] += new
                    sums[1, j] += square
                    sums[2, j] += kind > 0
            effect[j], kinds[j] = new, kind
            subtract_row(products, gram, j, new - old)
            changed[count], changes[count] = start + k, old - new
            count += 1
        add_columns(rows, tables, changed, changes, count, data.weights, state.residual)


@kernel
def _chi_square(df: float, rng: np.random.Generator) -> float:
    return 2 * rng.standard_gamma(df / 2)


@kernel
def _surely_absent(u: float, p: float, g_squared: float, spread: float) -> bool:
    """Whether the uniform u picks "no effect" whatever the variance, which settles most SNPs with no exp.

    With z² = g²/spread, no variance has a Bayes factor above e^t, t = max(z² − 1, 0)/2, and e^−t ≥ (1 − t/4)⁴.
    """
    least = min(max(1.125 - 0.125 * g_squared / spread, 0.0), 1.0) ** 4
    return u * p < (1 - u) * (1 - p) * least


@kernel
def _draw_class(
    u: float,
    p: float,
    within: np.ndarray,
    ratio: np.ndarray,
    v: float,
    g: float,
    q: float,
    noise: float,
    odds: np.ndarray,
) -> int:
    """Draw a class with the effect integrated out; `odds` is room to work in."""
    last = ratio.size - 1
    if p == 0:
        return 0
    half, total = g * g / (2 * noise), 0.0
    top = half * ratio[last] * v / (noise + q * ratio[last] * v)
    for k in range(last + 1):
        shrink = 1 / (noise + q * ratio[k] * v)
        fit = 1.0 if k == last else math.exp(half * ratio[k] * v * shrink - top)
        total += (p * within[k] if k else 1 - p) * fit * math.sqrt(shrink)
        odds[k] = total
    kind = 0
    for k in range(last):
        kind += odds[k] <= u * total
    return kind


@kernel
def _metropolis(
    v: float,
    g: float,
    q: float,
    noise: float,
    p: float,
    scale: float,
    df: float,
    steps: int,
    rng: np.random.Generator,
) -> float:
    """Meuwissen's steps: propose a variance from the prior, 0 with probability 1 − p, and accept by likelihood."""
    current, step = _log_bayes_factor(v, g, q, noise), 0.0
    while True:
        # From 0, proposing 0 changes nothing, so go straight to the next proposal that is not 0.
        step += 1 if v > 0 or p == 1 else 1 + np.floor(rng.standard_exponential() / abs(math.log1p(-p)))
        if not step <= steps:
            return v
        proposed = scale / _chi_square(df, rng) if v == 0 or rng.random() < p else 0.0
        fit = _log_bayes_factor(proposed, g, q, noise)
        if rng.standard_exponential() > current - fit:
            v, current = proposed, fit


@kernel
def _log_bayes_factor(v: float, g: float, q: float, noise: float) -> float:
    return 0.5 * (g * g * v / (noise * (noise + q * v)) - math.log1p(q * v / noise))


@kernel
def _row_times(matrix: Sparse, row: int, vector: np.ndarray) -> float:
    total = 0.0
    for at in range(matrix.start[row], matrix.start[row + 1]):
        total += matrix.value[at] * vector[matrix.column[at]]
    return total


@kernel
def _add_row(matrix: Sparse, row: int, factor: float, vector: np.ndarray) -> None:
    for at in range(matrix.start[row], matrix.start[row + 1]):
        vector[matrix.column[at]] += matrix.value[at] * factor


@kernel
def _draw_fixed(data: Data, state: State, rng: np.random.Generator) -> None:
    """β += R(R'F'We + σe·z): all the fixed effects at once."""
    size = np.int64(max(data.design.column.max(), data.root.column.max())) + 1
    totals, change = np.zeros(size), np.zeros(size)
    for i in range(data.y.size):
        _add_row(data.design, i, np.float64(state.residual[i]), totals)
    for k in range(data.root.start.size - 1):
        step = _row_times(data.root, k, totals) + math.sqrt(state.variance[RESIDUAL]) * rng.standard_normal()
        _add_row(data.root, k, step, change)
    for i in range(data.y.size):
        moved = _row_times(data.design, i, change)
        state.rest[i] += moved
        state.residual[i] -= data.weights[i] * moved


@kernel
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
    state.variance[POLYGENIC] = (quadratic + prior.scale[POLYGENIC]) / _chi_square(u.size + OTHER_DF, rng)


@kernel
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
    variance[RESIDUAL] = (squares + prior.scale[RESIDUAL]) / _chi_square(n + OTHER_DF, rng)
    for k in range(1, classes):
        included, free = included + tally[k], free + tally[classes + k]
    if not prior.own_variance:
        nonzero = included + (tally[0] if prior.ratio[0] > 0 else 0)
        variance[SNP] = (tally[-1] + prior.scale[SNP]) / _chi_square(prior.df + nonzero, rng)
    if prior.learn_shares:  # a Dirichlet, as the first class against the rest, and then the rest
        absent, present, total = (
            _chi_square(2 * tally[classes] + 2, rng),
            _chi_square(2 * (free + classes - 1), rng),
            0.0,
        )
        for k in range(1, classes):
            shares[k] = _chi_square(2 * tally[k] + 2, rng)
            total += shares[k]
        shares[0] = absent / (absent + present)
        for k in range(1, classes):
            shares[k] *= (1 - shares[0]) / total
    trace[0], trace[1], trace[2] = variance[RESIDUAL], variance[SNP], variance[POLYGENIC]
    trace[3], trace[4], trace[5] = genetic_squares / n - (genetic / n) ** 2, included, shares[0]
    tally[:] = 0
