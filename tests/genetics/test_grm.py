import numpy as np
import pytest

from gpdask.genetics import grm as module
from gpdask.genetics.fixed_effects import FixedEffects
from gpdask.genetics.grm import Grm
from tests.methods.herds import centred, make_panel, random_codes


@pytest.mark.parametrize("unit", [1, 100], ids=["calls", "dosages"])
def test_tiles_and_parts_add_up_to_the_dense_formula(tmp_path, monkeypatch, unit):
    monkeypatch.setattr(module, "_PART_VARIANTS", 150)
    rng = np.random.default_rng(0)
    codes = random_codes(rng, 500, 150, missing=0.03, unit=unit)
    panel, z = make_panel(tmp_path, codes, unit), centred(codes, unit)
    dense = z @ z.T / np.sum(panel.means * (1 - panel.means / 2))
    animals = np.sort(rng.choice(150, 120, replace=False))
    grm = Grm(panel, animals, tile=70)
    assert len(grm.tiles) == 3 and len(grm.tiles[0, 0].needs()) == 4
    some, factors = animals[::2], rng.uniform(0.5, 2, 60)
    expected = dense[np.ix_(some, some)] * np.outer(factors, factors)
    np.testing.assert_allclose(grm.scaled(some, factors), expected, atol=1e-5)
    block = dense[np.ix_(some, some)]
    assert panel.spread(some) == pytest.approx(np.diag(block).mean() - block.mean(), rel=1e-4)


def test_fixed_effects_match_least_squares_with_confounded_terms():
    rng = np.random.default_rng(1)
    herd, sex = rng.integers(30, size=400), rng.integers(2, size=400)
    factors = np.column_stack([sex, herd, herd // 10])
    age = 2e9 + 1e6 * rng.normal(size=400)
    covariates = np.column_stack([age, 2 * age, np.full(400, 0.1)])
    weights, y = rng.uniform(0.1, 9, 400), rng.normal(size=400)
    fixed = FixedEffects(covariates, factors, weights)
    design = np.column_stack([herd[:, None] == np.arange(30), sex, (age - 2e9) / 1e6])
    root = np.sqrt(weights)
    fitted = design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
    assert fixed.rank == 32
    np.testing.assert_allclose(fixed.fitted(y), fitted, atol=1e-8)
    np.testing.assert_allclose(fixed.basis().T @ fixed.basis(), np.eye(32), atol=1e-8)
    deviations = fixed.deviations(fixed.coefficients(y), covariates, factors)
    np.testing.assert_allclose(deviations, fitted - fitted.mean(), atol=1e-8)


def test_a_new_level_has_the_average_effect():
    fixed = FixedEffects(np.zeros((4, 0)), np.array([[0], [0], [0], [1]]), np.ones(4))
    coefficients = fixed.coefficients(np.array([1.0, 1, 1, 5]))
    np.testing.assert_allclose(
        fixed.deviations(coefficients, np.zeros((3, 0)), np.array([[0], [1], [7]])), [-1, 3, 0]
    )
