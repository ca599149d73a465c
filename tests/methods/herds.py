"""Small training sets made from arrays, and the dense formulas that the methods are checked against."""

import numpy as np

from gpdask.data.panel import Listed
from gpdask.data.store import MISSING, variant_table, write_store
from gpdask.genetics.training import Records, Resources, Training
from gpdask.methods.base import Context


def random_codes(rng, snps, animals, missing=0.0, unit=1):
    """Genotypes (snps, animals) in which neighbouring SNPs are correlated."""
    chances = rng.random((2, snps, animals))
    for j in range(1, snps):
        chances[:, j] = np.where(rng.random((2, animals)) < 0.6, chances[:, j - 1], chances[:, j])
    codes = (chances < rng.uniform(0.1, 0.9, (snps, 1))).sum(axis=0) * unit
    if unit != 1:
        codes = np.clip(codes + rng.integers(-30, 31, codes.shape), 0, 2 * unit)
    return np.where(rng.random(codes.shape) < missing, MISSING, codes).astype(np.uint8)


def centred(codes, unit=1):
    """Z (animals, snps), with missing calls at the mean."""
    counts = np.ma.masked_equal(codes, MISSING).astype(float) / unit
    return (counts - counts.mean(axis=1, keepdims=True)).filled(0).T


def make_panel(folder, codes, unit=1):
    snps, animals = codes.shape
    variants = variant_table([f"snp{j}" for j in range(snps)], "1", 40_000 * np.arange(snps) + 1, "A", "C")
    store = write_store(folder / "herd.zarr", [f"a{i}" for i in range(animals)], variants, [codes], unit)
    return Listed.panel(store, np.arange(snps), folder / "steps")


def make_training(panel, y, weights=None, covariates=None, factors=None, memory=8e9, pedigree=None):
    """Train on the first len(y) animals."""
    n = len(y)
    records = Records(
        np.arange(n),
        np.asarray(y, float),
        np.ones(n) if weights is None else weights,
        np.zeros((n, 0)) if covariates is None else covariates,
        np.zeros((n, 0), int) if factors is None else factors,
    )
    return Training("trait", panel, records, Resources(np.arange(panel.store.n_samples), memory, pedigree))


def fit(method, training, seed=0, **context):
    method.check(training)
    return method.fit(training, Context(seed, method.needs(training), **context))


def predict(method, model, panel):
    """The predicted values of all the panel's animals."""
    everyone = panel.genotypes(np.arange(panel.store.n_samples))
    return model["mean"] + method.predict(model, everyone).genetic_value


def dense_design(training):
    """A full-rank F."""
    records = training.records
    dummies = [codes[:, None] == np.unique(codes)[1:] for codes in records.factors.T]
    return np.hstack([np.ones((len(records), 1)), records.covariates, *dummies])


def projection(variance, design):
    """P = V⁻¹ − V⁻¹F(F'V⁻¹F)⁻¹F'V⁻¹."""
    inverse = np.linalg.inv(variance)
    return inverse - inverse @ design @ np.linalg.solve(design.T @ inverse @ design, design.T @ inverse)
