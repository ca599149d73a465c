"""Each sampler against a posterior that is computed without a chain."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from gpdask.genetics.pedigree import read_pedigree
from gpdask.genetics.reliability import reliabilities
from gpdask.methods.diagnostics import diagnose
from gpdask.methods.registry import parse_method
from tests.methods.herds import centred, fit, make_panel, make_training, predict, random_codes

N, SNPS = 40, 3


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    rng = np.random.default_rng(4)
    codes = random_codes(rng, SNPS, N + 5, missing=0.08)
    z, weights, sex = centred(codes)[:N], rng.uniform(0.3, 4, N), rng.integers(2, size=(N, 1))
    y = 7 * (z @ [0.6, 0.0, 0.25] + rng.normal(size=N) / np.sqrt(weights) + sex[:, 0]) + 50
    return make_training(make_panel(tmp_path_factory.mktemp("small"), codes), y, weights, factors=sex), z


def quantiles(df, mean, count):
    """Nodes and weights for a scaled inverse chi-square with this mean."""
    grid = np.linspace(np.log(mean) - 3.5, np.log(mean) + 6, count)
    weights = stats.invgamma.pdf(np.exp(grid), df / 2, scale=mean * (df - 2) / 2) * np.exp(grid)
    return np.exp(grid), weights / weights.sum()


def whitened(training, *matrices):
    """Rows that are independent, with unit weights and no fixed effects."""
    design = np.column_stack([np.ones(N), training.records.factors])
    root = np.sqrt(training.weights)
    basis = np.linalg.svd(design * root[:, None])[0][:, design.shape[1] :]
    return [basis.T * root @ matrix for matrix in matrices]


def exact_posterior(training, z, ratios, shares, own, df, learn=False, inclusion=None):
    """Means, standard deviations and PIPs: all classes enumerated, and the variances integrated on grids."""
    x, y = whitened(training, z, training.y)
    ratios, shares = np.array(ratios), np.array(shares)
    chances = np.tile(shares, (SNPS, 1))
    for j, p in (inclusion or {}).items():
        chances[j] = [1 - p, *(p * shares[1:] / shares[1:].sum())]
    heterozygosity = training.panel.means * (1 - training.panel.means / 2)
    v, v_weights = quantiles(df, training.variance / 2 / (heterozygosity @ chances @ ratios), 14)
    noise, noise_weights = quantiles(4, training.variance / 2, 45)
    nodes = np.array(list(itertools.product(range(len(v)), repeat=SNPS if own else 1)))
    totals = np.zeros((4, SNPS))
    for classes in map(np.array, itertools.product(range(len(ratios)), repeat=SNPS)):
        prior = chances[np.arange(SNPS), classes].prod()
        if learn:  # the flat Dirichlet, integrated out
            prior = special.factorial(np.bincount(classes)).prod()
        root = np.sqrt(ratios[classes] * v[nodes])[:, None]
        inner = np.eye(SNPS) + root[..., None] * (x.T @ x) * root[..., None, :] / noise[:, None, None]
        covariance = root[..., None] * np.linalg.inv(inner) * root[..., None, :]
        mean = covariance @ (x.T @ y) / noise[:, None]
        deviance = np.linalg.slogdet(inner)[1] + len(y) * np.log(noise) + (y @ y - mean @ (x.T @ y)) / noise
        reference = len(y) * (1 + np.log(y @ y / len(y)))
        mass = (
            prior
            * v_weights[nodes].prod(axis=1)[:, None]
            * noise_weights
            * np.exp((reference - deviance) / 2)
        )
        square = mean**2 + np.diagonal(covariance, axis1=-2, axis2=-1)
        for row, values in enumerate([np.ones_like(mean), mean, square, (classes > 0) + 0 * mean]):
            totals[row] += np.einsum("ab,abj->j", mass, values)
    mean, square, pip = totals[1:] / totals[0]
    return mean, np.sqrt(square - mean**2), pip


BAYES_B = {"ratios": (0, 1), "shares": (0.7, 0.3), "own": True, "df": 4}
CASES = {
    "bayes-a:": {"ratios": (1,), "shares": (1,), "own": True, "df": 4.012},
    "bayes-blup:": {"ratios": (1,), "shares": (1,), "own": False, "df": 4},
    "bayes-b:pi=0.7,": BAYES_B,
    "bayes-b:pi=0.7,sampler=mh,": BAYES_B,
    "bayes-b:pi=0.7,sampler=modified,chains=4,": BAYES_B,
    "bayes-b:pi=0.7,priors=priors.tsv,": BAYES_B | {"inclusion": {0: 0.1, 1: 1.0}},
    "ssvs:pi=0.7,": {"ratios": (0.01, 1), "shares": (0.7, 0.3), "own": True, "df": 4.234},
    "bayes-cpi:": {"ratios": (0, 1), "shares": (0.95, 0.05), "own": False, "df": 4, "learn": True},
    "bayes-cpi:pi=0.3,": {"ratios": (0, 1), "shares": (0.95, 0.05), "own": False, "df": 4, "learn": True},
    "bayes-r:": {
        "ratios": (0, 0.01, 0.1, 1),
        "shares": (0.95, 0.03, 0.015, 0.005),
        "own": False,
        "df": 4,
        "learn": True,
    },
}


@pytest.mark.parametrize("label", CASES)
def test_exact_posterior_with_weights_and_missing_calls(small, label, tmp_path):
    training, z = small
    (tmp_path / "priors.tsv").write_text("snp\tprior\nsnp0\t0.1\nsnp1\t1\n")
    model = fit(parse_method(label + "iterations=200000,burn_in=1000", tmp_path), training)
    mean, sd, pip = exact_posterior(training, z, **CASES[label])
    # About four Monte Carlo errors; the modified sampler changes its model once in 100 iterations.
    error = 0.05 if "modified" in label else 0.015
    np.testing.assert_allclose((model["snp_effect"] - mean) / sd, 0, atol=error)
    np.testing.assert_allclose(model["snp_se"], sd, rtol=2 * error)
    np.testing.assert_allclose(model.get("snp_pip", pip), pip, atol=error / 2)


def test_exact_posterior_of_the_polygenic_effect(small):
    training, z = small
    rng, ids = np.random.default_rng(5), training.panel.store.samples[:N]
    sires, dams = rng.choice(["s1", "s2", "s3"], N), [f"a{i - 20}" if i >= 20 else "0" for i in range(N)]
    pedigree = read_pedigree(pd.DataFrame({"id": ids, "sire": sires, "dam": dams}))
    a = pedigree.multiply(np.eye(len(pedigree)))[np.ix_(pedigree.index(ids), pedigree.index(ids))]
    records = training.records
    training = make_training(
        training.panel, records.y, records.weights, factors=records.factors, pedigree=pedigree
    )
    model = fit(parse_method("bayes-blup:polygenic=true,iterations=200000"), training)
    x, y, t = whitened(training, z, training.y, np.eye(N))
    half = training.variance / 2
    grids = [
        quantiles(4, mean, 24) for mean in (0.9 * half / training.panel.heterozygosity, 0.1 * half, half)
    ]
    v, u, e = (
        values.reshape(-1, 1, 1) for values in np.meshgrid(*(grid[0] for grid in grids), indexing="ij")
    )
    variance = v * (x @ x.T) + u * (t @ a @ t.T) + e * np.eye(len(y))
    solved = np.linalg.solve(variance, y)
    log_mass = -(np.linalg.slogdet(variance)[1] + solved @ y) / 2
    mass = np.exp(log_mass - log_mass.max()) * np.einsum("a,b,c->abc", *(grid[1] for grid in grids)).ravel()
    polygenic, effects = (mass / mass.sum() @ (size[:, 0] * solved) @ to for size, to in ((u, t @ a), (v, x)))
    np.testing.assert_allclose(model["polygenic_value"], polygenic, atol=0.08 * polygenic.std())
    np.testing.assert_allclose(model["snp_effect"], effects, atol=0.02 * model["snp_se"].max())


@pytest.fixture(scope="module")
def larger(tmp_path_factory):
    rng = np.random.default_rng(6)
    codes = random_codes(rng, 500, 500)
    z = centred(codes)
    value = z @ rng.normal(size=500) / 14 + z[:, 100]
    return make_training(
        make_panel(tmp_path_factory.mktemp("larger"), codes), value[:400] + rng.normal(size=400)
    )


@pytest.mark.parametrize(("name", "start"), [("bayes-b", ""), ("bayes-cpi", ",pi=0.995"), ("ssvs", "")])
def test_the_default_stop_agrees_with_a_long_chain_from_another_start(larger, name, start):
    default, long = parse_method(name), parse_method(f"{name}:iterations=50000,burn_in=20000,thin=50{start}")
    models = fit(default, larger, seed=1), fit(long, larger, seed=2)
    assert models[0]["stat_converged"] and models[0]["stat_iterations"] < 10_000
    assert np.corrcoef([predict(default, model, larger.panel)[400:] for model in models])[0, 1] > 0.995


def test_keeping_draws_changes_no_effect_and_gives_gblups_reliabilities(larger):
    method, calves = parse_method("bayes-blup:iterations=3000"), larger.panel.genotypes(np.arange(400, 500))
    model = fit(method, larger, reliabilities=True)
    np.testing.assert_array_equal(model["snp_effect"], fit(method, larger)["snp_effect"])
    exact = reliabilities(fit(parse_method("gblup"), larger, reliabilities=True), calves)
    assert reliabilities(model, calves).mean() == pytest.approx(exact.mean(), abs=0.03)


def test_diagnostics_of_known_processes():
    rng, chains = np.random.default_rng(7), np.zeros((100, 5000))
    for step in range(1, 5000):
        chains[:, step] = 0.8 * chains[:, step - 1] + rng.normal(size=100)
    steady = diagnose("x", list(chains[:4]), [0] * 4)
    assert steady["stat_x_ess"] == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)
    assert steady["stat_x_rhat"] < 1.01
    assert np.std([diagnose("x", [chain], [0])["stat_x_geweke"] for chain in chains]) == pytest.approx(
        1, abs=0.2
    )
    drifting = diagnose("x", [chains[0] + np.linspace(0, 6, 5000)], [0])
    assert drifting["stat_x_rhat"] > 1.1 and drifting["stat_x_geweke"] < -3
