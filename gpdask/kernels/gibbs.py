"""One Gibbs sampler for every prior in which a SNP's effect is drawn from one of a few normal classes.

SNPs are visited in blocks. Vector code gives a block's dot products with the residual; within the block,
they are kept current through its Gram matrix; vector code then applies all the changes to the residual.
So this is the usual sampler that draws one SNP at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from gpdask.kernels.codes import HAS_BYTE_SHUFFLE
from gpdask.kernels.columns import BLOCK, add_columns, dots, subtract_row
from gpdask.kernels.jit import inner, kernel
from gpdask.kernels.short_dots import short_dots, shorten
from gpdask.kernels.simd import prefetch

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
    inclusion: np.ndarray  # (SNPs,) float32: the probability of leaving the first class; NaN follows `shares`
    counts: tuple[int, int]  # the SNPs that vary, and those of them that follow `shares`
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
    squares: np.ndarray  # (SNPs,) its diagonal; 0 for a SNP that does not vary
    levels: np.ndarray  # (SNPs,) from `call_levels`
    effects: int  # columns of F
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
    tally: np.ndarray  # this sweep's SNPs by class, then those of them that follow `shares`, then Σ a²/ratio
    sums: np.ndarray  # (SNPs, 3) of the kept effects, their squares, and being outside the first class
    polygenic_sum: np.ndarray
    key: np.ndarray  # (1,) of this sweep's uniform numbers
    shorts: np.ndarray  # the residual in 16 bits
    zoom: np.ndarray  # (1,) its scale, passed from slab to slab


class _Work(NamedTuple):
    limit: np.ndarray  # (SNPs of the slab,) float32
    products: np.ndarray  # (BLOCK,) float32
    changed: np.ndarray  # (BLOCK,)
    changes: np.ndarray  # (BLOCK,) float32
    odds: np.ndarray  # (classes,)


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
    work = _Work(limit, products, np.empty(BLOCK, np.int64), products.copy(), np.empty(prior.ratio.size))
    totals, change = np.empty(data.effects), np.empty(data.effects)
    for iteration in range(start, stop):
        keep = iteration >= data.burn_in and (iteration - data.burn_in + 1) % data.thin == 0
        draw_classes = prior.ratio.size > 1 and iteration % prior.every == 0
        if first == 0:
            state.key[0] = rng.random() * 2**53
        _screen(first, data, prior, state, draw_classes, limit)
        _sweep(rows, tables, first, data, prior, state, work, draw_classes, keep, rng)
        if first + len(rows) == state.effect.size:
            _draw_fixed(data, state, totals, change, rng)
            if state.polygenic.size:
                _draw_polygenic(data, prior, state, keep, rng)
            _draw_hyperparameters(data, prior, state, trace[iteration], rng)


@inner
def _uniform(key: int, j: int) -> float:
    """SNP j's uniform number in this sweep, by SplitMix64: any SNP's is at hand without the others'."""
    x = np.uint64(key) + np.uint64(j) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int32(x >> np.uint64(33)) + 0.5) / 2**31


@inner
def _screen(
    first: int, data: Data, prior: Mixture, state: State, draw_classes: bool, limit: np.ndarray
) -> None:
    """Find for each SNP the squared dot product below which this sweep leaves it with no effect.

    With z² = g²/qσe², no variance has a Bayes factor above e^t, t = max(z² − 1, 0)/2, and e^−t ≥ (1 − t/4)⁴.
    So a SNP's uniform number, drawn ahead, settles most SNPs by one comparison, and settles them exactly.
    """
    squares, kinds, inclusion = data.squares[first:], state.kind[first:], prior.inclusion[first:]
    key, noise, usual = state.key[0], np.float32(state.variance[RESIDUAL]), np.float32(1 - state.shares[0])
    spike, one, never = prior.ratio[0] == 0, np.float32(1), np.float32(-1)
    if spike and draw_classes and not prior.proposals:
        for j in range(limit.size):
            u, p = _uniform(key, first + j), usual if np.isnan(inclusion[j]) else inclusion[j]
            odds = np.float32(u) * p / (np.float32(1 - u) * (one - p))
            z_squared = np.float32(9) - np.float32(8) * np.sqrt(np.sqrt(odds))
            limit[j] = squares[j] * noise * z_squared if (odds < one) & (kinds[j] == 0) else never
    else:
        for j in range(limit.size):
            limit[j] = np.inf if spike and not draw_classes and kinds[j] == 0 else never


@inner
def _sweep(
    rows: np.ndarray,
    tables: np.ndarray,
    first: int,
    data: Data,
    prior: Mixture,
    state: State,
    work: _Work,
    draw_classes: bool,
    keep: bool,
    rng: np.random.Generator,
) -> None:
    limit, products, changed, changes, odds = work
    # Each sweep starts from too large a scale for the 16-bit residual, and `shorten` finds one that fits.
    count, zoom, residual_sum = np.int64(1), state.zoom[0] if first else 1e30, 0.0
    effect, kinds, own, tally, sums = state.effect, state.kind, state.own, state.tally, state.sums
    ratio, shares, classes = prior.ratio, state.shares, prior.ratio.size
    noise, scale = state.variance[RESIDUAL], prior.scale[SNP]
    for start in range(0, len(rows), BLOCK):
        stop = min(start + BLOCK, len(rows))
        for at in range(start, stop):  # while the products are taken, fetch what the likely changes need
            row = first + (at if limit[np.uint64(at)] < 0 else start)
            prefetch(data.gram, row * BLOCK)
            prefetch(data.gram, row * BLOCK + BLOCK // 2)
            prefetch(sums, row * 3)
        if HAS_BYTE_SHUFFLE and rows.itemsize == 4:
            if count:
                zoom, residual_sum = shorten(state.residual, zoom, state.shorts)
            levels = data.levels[first:]
            short_dots(rows, tables, levels, start, stop, state.shorts, zoom, residual_sum, products)
        else:
            dots(rows, tables, start, stop, state.residual, products)
        count = np.int64(0)
        for at in range(start, stop):
            product, j = products[np.uint64(at - start)], np.uint64(first + at)
            if product * product < limit[np.uint64(at)] or data.squares[j] == 0:
                continue
            q, old, kind = np.float64(data.squares[j]), effect[j], np.int64(kinds[j])
            g, absent, free = product + q * old, ratio[kind] == 0, np.isnan(prior.inclusion[j])
            v = np.float64(own[j]) if prior.own_variance else state.variance[SNP]
            p = 1 - shares[0] if free else np.float64(prior.inclusion[j])
            if draw_classes and prior.proposals:
                v = _metropolis(0.0 if absent else v, g, q, noise, p, scale, prior.df, prior.proposals, rng)
                kind = np.int64(v > 0)
            elif draw_classes:
                if absent and prior.own_variance:  # with no effect to inform it, v follows its prior
                    v = scale / _chi_square(prior.df, rng)
                kind = _draw_class(_uniform(state.key[0], j), p, shares, ratio, v, g, q, noise, odds)
            if absent and kind == 0:
                continue
            new, variance = np.float32(0), ratio[kind] * v
            if variance > 0:
                shrink = variance / (q * variance + noise)
                new = np.float32(shrink * g + math.sqrt(shrink * noise) * rng.standard_normal())
                square = np.float64(new) * new
                if prior.own_variance:
                    own[j] = (scale + square / ratio[kind]) / _chi_square(prior.df + 1, rng)
                else:
                    tally[2 * classes] += square / ratio[kind]
                if kind:
                    tally[np.uint64(kind)] += 1
                    tally[np.uint64(classes + kind)] += free
                if keep:
                    sums[j, 0] += new
                    sums[j, 1] += square
                    sums[j, 2] += kind > 0
            effect[j], kinds[j] = new, kind
            subtract_row(products, data.gram, j, new - old)
            changed[count], changes[count] = at, old - new
            count += 1
        add_columns(rows, tables, changed, changes, count, data.weights, state.residual)
    state.zoom[0] = zoom


@inner
def _chi_square(df: float, rng: np.random.Generator) -> float:
    return 2 * rng.standard_gamma(df / 2)


@inner
def _draw_class(
    u: float,
    p: float,
    shares: np.ndarray,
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
    half, total, rest = g * g / (2 * noise), 0.0, p / max(1 - shares[0], 1e-300)
    top = half * ratio[last] * v / (noise + q * ratio[last] * v)
    for k in range(last + 1):
        shrink = 1 / (noise + q * ratio[k] * v)
        fit = 1.0 if k == last else math.exp(half * ratio[k] * v * shrink - top)
        total += (rest * shares[k] if k else 1 - p) * fit * math.sqrt(shrink)
        odds[k] = total
    kind = 0
    for k in range(last):
        kind += odds[k] <= u * total
    return kind


@inner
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
    """Propose variances from the prior, which is 0 with probability 1 − p, and accept them by likelihood."""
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


@inner
def _log_bayes_factor(v: float, g: float, q: float, noise: float) -> float:
    return 0.5 * (g * g * v / (noise * (noise + q * v)) - math.log1p(q * v / noise))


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
    state.variance[POLYGENIC] = (quadratic + prior.scale[POLYGENIC]) / _chi_square(u.size + OTHER_DF, rng)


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
    variance[RESIDUAL] = (squares + prior.scale[RESIDUAL]) / _chi_square(n + OTHER_DF, rng)
    for k in range(1, classes):
        included, free = included + tally[k], free + tally[classes + k]
    if not prior.own_variance:
        nonzero = prior.counts[0] if prior.ratio[0] > 0 else included
        variance[SNP] = (tally[-1] + prior.scale[SNP]) / _chi_square(prior.df + nonzero, rng)
    if prior.learn_shares:  # a Dirichlet, as the first class against the rest, and then the rest
        absent, present, total = (
            _chi_square(2 * (prior.counts[1] - free) + 2, rng),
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
    for k in range(tally.size):
        tally[k] = 0
