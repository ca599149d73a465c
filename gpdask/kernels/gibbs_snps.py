"""The Gibbs sampler's sweep over the SNP effects.

SNPs are visited in blocks. Vector code gives a block's dot products with the residual; within the block,
they are kept current through its Gram matrix; vector code then applies all the changes to the residual.
So this is the usual sampler that draws one SNP at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from gpdask.kernels.columns import BLOCK, dots, subtract_row
from gpdask.kernels.gibbs_state import RESIDUAL, SNP, Data, Mixture, State
from gpdask.kernels.jit import inner
from gpdask.kernels.nibbles import HAS_BYTE_SHUFFLE
from gpdask.kernels.short_dots import short_dots, shorten
from gpdask.kernels.short_updates import add_small
from gpdask.kernels.simd import prefetch


class Work(NamedTuple):
    """Room for a sweep to work in."""

    limit: np.ndarray  # (SNPs of the slab,) float32
    products: np.ndarray  # (BLOCK,) float32
    changed: np.ndarray  # (BLOCK,)
    changes: np.ndarray  # (BLOCK,) float32
    odds: np.ndarray  # (classes,)
    pairs: np.ndarray  # for `add_small`


@inner
def _uniform(key: int, j: int) -> float:
    """SNP j's uniform number in this sweep, by SplitMix64: any SNP's is at hand without the others'."""
    x = np.uint64(key) + np.uint64(j) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int32(x >> np.uint64(33)) + 0.5) / 2**31


@inner
def screen(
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
def sweep(
    rows: np.ndarray,
    tables: np.ndarray,
    first: int,
    data: Data,
    prior: Mixture,
    state: State,
    work: Work,
    draw_classes: bool,
    keep: bool,
    rng: np.random.Generator,
) -> None:
    """Draw the class, effect and variance of each SNP in a slab that `screen` has not settled."""
    limit, products, changed, changes, odds, pairs = work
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
                    v = scale / chi_square(prior.df, rng)
                kind = _draw_class(_uniform(state.key[0], j), p, shares, ratio, v, g, q, noise, odds)
            if absent and kind == 0:
                continue
            new, variance = np.float32(0), ratio[kind] * v
            if variance > 0:
                shrink = variance / (q * variance + noise)
                new = np.float32(shrink * g + math.sqrt(shrink * noise) * rng.standard_normal())
                square = np.float64(new) * new
                if prior.own_variance:
                    own[j] = (scale + square / ratio[kind]) / chi_square(prior.df + 1, rng)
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
        add_small(rows, tables, changed, changes, count, data.weights, state.residual, pairs, np.inf)
    state.zoom[0] = zoom


@inner
def chi_square(df: float, rng: np.random.Generator) -> float:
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
        proposed = scale / chi_square(df, rng) if v == 0 or rng.random() < p else 0.0
        fit = _log_bayes_factor(proposed, g, q, noise)
        if rng.standard_exponential() > current - fit:
            v, current = proposed, fit


@inner
def _log_bayes_factor(v: float, g: float, q: float, noise: float) -> float:
    return 0.5 * (g * g * v / (noise * (noise + q * v)) - math.log1p(q * v / noise))
