import numpy as np
import pytest

from gpdask.genetics.reliability import reliabilities
from gpdask.methods.gblup import Gblup
from tests.methods.herds import (
    centred,
    dense_design,
    fit,
    make_panel,
    make_training,
    projection,
    random_codes,
)


def study(folder, n, snps=900, h2=0.5, unit=1, seed=0):
    rng = np.random.default_rng(seed)
    codes = random_codes(rng, snps, n + 50, missing=0.02, unit=unit)
    panel, z = make_panel(folder, codes, unit), centred(codes, unit)
    weights, age, herd = rng.uniform(0.3, 6, n), rng.normal(size=(n, 1)), rng.integers(8, size=(n, 1))
    value = z @ rng.normal(size=snps)
    noise = rng.normal(size=n) / np.sqrt(weights * np.mean(1 / weights))
    y = 30 * (np.sqrt(h2) * value[:n] / value.std() + np.sqrt(1 - h2) * noise + age[:, 0] + herd[:, 0]) + 900
    return make_training(panel, y, weights, age, herd), z, z @ z.T / panel.heterozygosity


def ai_reml(training, g):
    """The textbook iteration, on dense matrices."""
    y, design, n = training.y, dense_design(training), training.n_animals
    parts = [g[:n, :n], np.diag(1 / training.records.weights)]
    variances = np.full(2, training.variance / 2)
    for _ in range(50):
        p = projection(variances[0] * parts[0] + variances[1] * parts[1], design)
        images = [part @ (p @ y) for part in parts]
        score = np.array(
            [(y @ p @ image - np.sum(p * part)) / 2 for image, part in zip(images, parts, strict=True)]
        )
        information = np.array(images) @ p @ np.array(images).T / 2
        step = np.linalg.solve(information, score)
        while (variances + step <= 0).any():
            step /= 2
        variances = variances + step
        if np.abs(step / variances).max() < 1e-6:
            return variances, np.linalg.inv(information)
    raise AssertionError("the oracle did not converge")


@pytest.mark.parametrize(("n", "h2", "seed"), [(200, 0.5, 0), (700, 0.15, 1), (700, 0.5, 2), (700, 0.9, 3)])
def test_reml_matches_dense_average_information(tmp_path, n, h2, seed):
    training, _, g = study(tmp_path, n, h2=h2, seed=seed)
    (genetic, residual), covariance = ai_reml(training, g)
    model, d = fit(Gblup(), training), np.mean(1 / training.records.weights)
    total = genetic + d * residual
    gradient = np.array([d * residual, -d * genetic]) / total**2
    assert model["stat_h2"] == pytest.approx(genetic / total, abs=0.001)
    assert model["stat_residual_variance"] == pytest.approx(residual, rel=0.01)
    assert model["stat_h2_se"] == pytest.approx(np.sqrt(gradient @ covariance @ gradient), rel=0.02)
    errors = [model["stat_genetic_variance_se"], model["stat_residual_variance_se"]]
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)
    assert not model["stat_boundary"]


@pytest.mark.parametrize("solver", ["dense", "iterative"])
@pytest.mark.parametrize(("n", "unit"), [(150, 1), (600, 1), (600, 100)])
def test_weighted_solution_and_reliabilities_match_the_textbook(tmp_path, solver, n, unit):
    training, z, g = study(tmp_path, n, unit=unit)
    method = Gblup(genetic_variance=400, residual_variance=700, solver=solver)
    model, design = fit(method, training, reliabilities=True), dense_design(training)
    variance = 400 * g[:n, :n] + np.diag(700 / training.records.weights)
    p = projection(variance, design)
    value = 400 * g[:, :n] @ p @ training.y
    np.testing.assert_allclose(z @ model["snp_effect"], value, atol=1e-4 * value.std())
    assert model["mean"] == pytest.approx(np.mean(training.y - variance @ p @ training.y), abs=1e-3)
    exact = 400 * np.sum(g[:, :n] @ p * g[:, :n], axis=1) / np.diag(g)
    found = reliabilities(model, training.panel.genotypes(np.arange(n + 50)))
    if solver == "dense":
        np.testing.assert_allclose(found, exact, atol=0.003)
    else:  # from 32 simulated errors
        assert found[:n].mean() == pytest.approx(exact[:n].mean(), abs=0.02)


def test_both_routes_give_one_answer(tmp_path):
    training, z, _ = study(tmp_path, 1500, snps=600)
    dense, iterative = (fit(Gblup(solver=solver), training) for solver in ("dense", "iterative"))
    assert iterative["stat_h2"] == pytest.approx(dense["stat_h2"], abs=0.01)
    assert np.corrcoef(z @ dense["snp_effect"], z @ iterative["snp_effect"])[0, 1] > 0.999


def test_the_route_follows_the_memory(tmp_path):
    training, _, _ = study(tmp_path, 1500, snps=100)
    assert Gblup().needs(training)
    assert not Gblup().needs(make_training(training.panel, training.y, memory=8e7))


@pytest.mark.parametrize("n", [120, 620])
@pytest.mark.parametrize("heritable", [False, True])
def test_a_variance_at_the_boundary_is_flagged_and_never_negative(tmp_path, n, heritable):
    rng = np.random.default_rng(3)
    codes = random_codes(rng, 40, n)
    z, noise = centred(codes), rng.normal(size=n)
    y = z @ noise[:40] if heritable else noise - z @ np.linalg.lstsq(z, noise)[0]
    model = fit(Gblup(), make_training(make_panel(tmp_path, codes), y))
    assert model["stat_boundary"] and np.isnan(model["stat_h2_se"])
    assert model["stat_genetic_variance"] > 0 and model["stat_residual_variance"] > 0
    assert model["stat_h2"] == pytest.approx(float(heritable), abs=1e-3)
