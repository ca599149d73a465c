"""What the Gibbs sampler's kernels pass between them."""

from typing import NamedTuple

import numpy as np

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
