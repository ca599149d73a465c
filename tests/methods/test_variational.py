"""The variational engine and both BANNs, against their equations written plainly in NumPy."""

import numpy as np
import pytest
from scipy import optimize, special

from gpdask.data.coded import Coded
from gpdask.data.columns import Columns
from gpdask.methods.registry import parse_method
from gpdask.methods.variational import Layer
from tests.methods.herds import (
    centred,
    dense_design,
    fit,
    make_panel,
    make_training,
    predict,
    random_codes,
)


def test_one_sweep_gives_the_known_values():
    coded = Coded(2, 4, 1)
    coded.write(np.arange(2), np.array([[2, 2, 0, 0], [2, 1, 0, 0]], np.uint8))
    columns = Columns(coded, np.float32([[-1, 0, 1, 0], [-1, 0, 2, 0]]))
    layer, sigma = Layer(columns, np.array([1.5, 0.5, -1, -1]), np.ones(4), 4), np.array([0.01, 0.1, 1])
    factors = layer.start(3)
    swept = layer.sweep(factors, np.full(3, 0.1 / 0.7), sigma, 0.5)
    alpha = [[0.05255, 0.12176, 0.50408], [0.09500, 0.13495, 0.14996]]
    np.testing.assert_allclose(factors.alpha.T, alpha, atol=1e-5)
    np.testing.assert_allclose(factors.mean, [0.44007, 0.09963], atol=1e-5)
    assert (swept.error, swept.bound) == pytest.approx((2.20312, -5.89052), abs=1e-5)
    assert layer.next_tau(swept, sigma) == pytest.approx(0.58242, abs=1e-5)


def example(folder, seed, dominance=0.0, n=250, snps=120):
    rng = np.random.default_rng(seed)
    codes = random_codes(rng, snps, n + 200, missing=0.01)
    z, weights, herd = centred(codes), rng.uniform(0.5, 3, n), rng.integers(4, size=(n, 1))
    value = z @ rng.normal(size=snps) / 8 + z[:, 30] + dominance * (codes[70] == 1)
    y = 5 * (value[:n] + herd[:, 0] + rng.normal(size=n) / np.sqrt(weights)) + 40
    return make_training(make_panel(folder, codes), y, weights, factors=herd), z, value


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_never_lowers_the_bound(tmp_path, seed):
    training, _, _ = example(tmp_path, seed)
    layer = Layer(training.columns()[0], training.adjusted, training.weights, 246, training.fixed)
    factors, odds = layer.start(3), np.random.default_rng(seed).uniform(0.001, 2, 3)
    bounds = [layer.sweep(factors, odds, np.array([0.001, 0.1, 3]), 20.0).bound for _ in range(15)]
    assert bounds[-1] > bounds[0] + 0.1
    assert np.diff(bounds).min() > -1e-3  # the rounding of a single-precision residual


def plain_engine(x, y, sigma, learn, top, models):
    (n, count), sigma = x.shape, np.array(sigma)
    q, b, v, alpha = (x**2).sum(axis=0), np.zeros(count), np.zeros(count), np.zeros((count, len(sigma)))
    tau, eta, residual, fits = y @ y / n, np.full(len(sigma), 1 / len(sigma)), y.copy(), []
    for odds in 10 ** np.linspace(-np.log10(count), top, models):
        pi, last = odds / (1 + odds), -np.inf
        for sweep in range(1, 101):
            before, s, mu = alpha.copy(), tau * sigma / (np.outer(q, sigma) + 1), np.zeros_like(alpha)
            base = np.log(pi * eta) + np.log(s / (tau * sigma)) / 2
            for j in range(count):
                mu[j] = s[j] * (x[:, j] @ residual + q[j] * b[j]) / tau
                t = base[j] + mu[j] ** 2 / (2 * s[j])
                alpha[j] = np.exp(t - np.logaddexp(np.log(1 - pi), np.logaddexp.reduce(t)))
                residual += x[:, j] * (b[j] - alpha[j] @ mu[j])
                b[j] = alpha[j] @ mu[j]
            v, none = (alpha * (mu**2 + s)).sum(axis=1) - b**2, np.maximum(1 - alpha.sum(axis=1), 0)
            error = residual @ residual + q @ v
            divergence = special.rel_entr(none, 1 - pi).sum() + special.rel_entr(alpha, pi * eta).sum()
            divergence -= np.sum(alpha * (1 + np.log(s / (tau * sigma)) - (s + mu**2) / (tau * sigma))) / 2
            bound = -n / 2 * np.log(2 * np.pi * tau) - error / (2 * tau) - divergence
            if sweep == 100 or (
                sweep >= 3 and (np.abs(alpha - before).max() < 1e-3 or abs(bound - last) < 0.01)
            ):
                break
            included, second, last = alpha.sum(axis=0), (alpha * (s + mu**2)).sum(axis=0), bound
            tau, eta = (
                (error + np.sum(second / sigma)) / (n + included.sum()),
                (included + 1) / np.sum(included + 1),
            )
            sigma = np.maximum(second / (tau * included), 1e-8) if learn else sigma
        fits.append((bound, [b.copy(), v, alpha.sum(axis=1)]))
    return np.tensordot(special.softmax([bound for bound, _ in fits]), [values for _, values in fits], 1)


def whitener(training):
    root, design = np.sqrt(training.weights), dense_design(training)
    return np.linalg.svd(design * root[:, None])[0][:, design.shape[1] :].T * root


def standardised(values, n):
    return (values - values[:n].mean(axis=0)) / values[:n].std(axis=0)


def set_sums(values):
    window = 40_000 * np.arange(values.shape[1]) // 100_000
    return values @ (window[:, None] == np.unique(window))


def leaky(a):
    return np.where(a > 0, a, 0.01 * a)


def assert_close_predictions(found, expected):
    assert np.std(found - expected) < 0.02 * np.std(expected)


def test_the_published_bann_matches_its_equations(tmp_path):
    training, z, _ = example(tmp_path, 5)
    n, t, sd = 250, whitener(training), np.sqrt(training.variance)
    x = (z - np.average(z[:n], axis=0, weights=training.weights)) / z[:n].std(axis=0)
    b, _, pip = plain_engine(t @ x[:n], t @ training.y / sd, (0.001, 0.01, 0.1), True, 2, 6)
    a = set_sums(x * b)
    hidden = standardised(leaky(a - a[:n].mean(axis=0)), n)
    w, _, set_pip = plain_engine(t @ hidden[:n], t @ training.y / sd, (0.01,), True, 2, 6)
    method = parse_method("bann-100kb:models=6")
    model = fit(method, training)
    np.testing.assert_allclose(model["snp_pip"], pip, atol=1e-3)
    np.testing.assert_allclose(model["set_pip"], set_pip, atol=0.03)
    assert_close_predictions(predict(method, model, training.panel), sd * hidden @ w)


def test_bann_gblup_matches_its_equations(tmp_path):
    training, z, _ = example(tmp_path, 6, dominance=1.5)
    n, snps, sd = 250, z.shape[1], np.sqrt(training.variance)
    x, t = z / np.sqrt(training.panel.heterozygosity / snps), whitener(training)
    values, vectors = np.linalg.eigh(t @ x[:n] @ x[:n].T @ t.T / snps)
    values, t = np.maximum(values, 0), vectors.T @ t
    y, rotated = t @ training.y / sd, t @ x[:n]

    def ratio(squares):
        def deviance(log):
            return np.log1p(np.exp(log) * values).sum() + len(y) * np.log(
                np.sum(squares / (1 + np.exp(log) * values))
            )

        return np.exp(optimize.minimize_scalar(deviance, bounds=(-7, 5)).x)

    def layer(columns, target, sigma, models):
        root = np.sqrt(1 + kappa * values)
        return plain_engine(columns / root[:, None], target / root, sigma, False, -1, models)

    def back(rest):
        return kappa / snps * rotated.T @ (rest / (1 + kappa * values))

    kappa = ratio(y**2)
    sigma = np.array([0.001, 0.01, 0.1]) * max(kappa, 0.05)
    for _ in range(2):
        b, v, _ = layer(rotated, y, sigma, 5)
        kappa = ratio((y - rotated @ b) ** 2 + rotated**2 @ v)
    b, _, pip = layer(rotated, y, sigma, 20)
    rest = y - rotated @ b
    a = standardised(set_sums(x * (b + back(rest))), n)
    h = standardised(leaky(a), n)
    neurons = standardised(h - np.mean(h[:n] * a[:n], axis=0) * a, n)
    w, _, set_pip = layer(t @ neurons[:n], rest, (0.01,), 20)
    breeding_value = sd * x @ (b + back(rest - t @ neurons[:n] @ w))
    method = parse_method("bann-gblup")
    model = fit(method, training)
    np.testing.assert_allclose(model["snp_pip"], pip, atol=0.03)
    np.testing.assert_allclose(model["set_nonadditive_pip"], set_pip, atol=0.03)
    assert_close_predictions(z @ model["snp_effect"], breeding_value)
    assert_close_predictions(predict(method, model, training.panel), breeding_value + sd * neurons @ w)


def test_neurons_capture_dominance_that_gblup_misses(tmp_path):
    training, _, value = example(tmp_path, 7, dominance=2.5, n=600)
    methods = [parse_method(label) for label in ("gblup", "bann-gblup:sets=10kb")]
    values = [predict(method, fit(method, training), training.panel)[600:] for method in methods]
    additive, network = np.corrcoef(value[600:], values)[0, 1:]
    assert network > additive + 0.05
