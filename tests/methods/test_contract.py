"""What every method promises."""

from dataclasses import replace

import numpy as np
import pytest

from gpdask.data import coded
from gpdask.errors import InputError
from gpdask.files import load_arrays, save_arrays
from gpdask.genetics.training import Training
from gpdask.kernels.columns import padded
from gpdask.methods.registry import METHODS, parse_method
from gpdask.steps import Checkpoint
from tests.methods.herds import centred, fit, make_panel, make_training, predict, random_codes

N, SNPS = 300, 600
LABELS = [{"rf": "rf:trees=60", "bann": "bann:models=5"}.get(name, name) for name in METHODS]


@pytest.fixture(params=LABELS)
def method(request):
    return parse_method(request.param)


@pytest.fixture(scope="module")
def herd(tmp_path_factory):
    rng = np.random.default_rng(8)
    codes = random_codes(rng, SNPS, N + 150, missing=0.02)
    codes[0], codes[1, :N] = 0, 2
    codes[1, N:] = rng.integers(3, size=150)
    value = centred(codes)[:, [50, 200, 350, 500]] @ [1.0, -1, 1, -1]
    return make_panel(tmp_path_factory.mktemp("herd"), codes), value, value[:N] + rng.normal(size=N), codes


def accuracy(method, training, value):
    return np.corrcoef(predict(method, fit(method, training), training.panel)[N:], value[N:])[0, 1]


def test_predicts_on_the_traits_own_scale(method, herd):
    panel, value, y, _ = herd
    small, large = (
        predict(method, fit(method, make_training(panel, k * y + 3 * k)), panel) for k in (2.0**-20, 2.0**20)
    )
    assert np.corrcoef(small[N:], value[N:])[0, 1] > 0.45
    assert np.mean(large[:N]) / 2**20 == pytest.approx(y.mean() + 3, abs=0.1)
    np.testing.assert_allclose(small * 2**20, large / 2**20, atol=0.01)


def test_weights_are_used(method, herd):
    panel, value, y, _ = herd
    poor = np.arange(N) % 3 == 0
    noisy = y + 12 * poor * np.random.default_rng(9).normal(size=N)
    weighted = accuracy(method, make_training(panel, noisy, np.where(poor, 1 / 145, 1)), value)
    ignored = accuracy(method, make_training(panel, noisy), value)
    assert weighted > 0.35 and weighted > np.nan_to_num(ignored) + 0.05


def test_fixed_effects_do_not_reach_the_genetic_values(method, herd):
    panel, _, y, codes = herd
    rng = np.random.default_rng(10)
    terms = {"covariates": rng.normal(size=(N, 1)), "factors": (codes[400, :N, None] % 255).astype(int)}
    shifted = y + 16 * terms["factors"][:, 0] + 8 * terms["covariates"][:, 0]
    plain, moved = (
        predict(method, fit(method, make_training(panel, v, **terms)), panel) for v in (y, shifted)
    )
    assert np.std(moved - plain) < 0.2 * np.std(plain)
    assert np.mean(moved - plain) == pytest.approx(np.mean(shifted - y), abs=0.05)


def test_a_snp_that_is_constant_in_training_has_no_effect(method, herd):
    model = fit(method, make_training(herd[0], herd[2]))
    np.testing.assert_array_equal(model.get("snp_effect", model.get("snp_importance"))[:2], 0)


def test_a_saved_model_scores_an_animal_alone_as_among_many(method, herd, tmp_path):
    panel, _, y, _ = herd
    model = fit(method, make_training(panel, y), reliabilities=True)
    save_arrays(tmp_path / "model", model)
    saved = load_arrays(tmp_path / "model")
    alone = saved["mean"] + method.predict(saved, panel.genotypes(np.array([N + 7]))).genetic_value
    assert alone[0] == pytest.approx(predict(method, model, panel)[N + 7], abs=1e-5)


def test_dosages_stay_fractional(method, herd, tmp_path):
    _, value, y, codes = herd
    # Every dosage rounds to one copy, so only the fractions carry information.
    panel = make_panel(
        tmp_path, np.where(codes == 255, 255, 55 + 45 * codes.astype(int)).astype(np.uint8), unit=100
    )
    assert accuracy(method, make_training(panel, y), value) > 0.4


def test_streamed_genotypes_give_the_same_predictions(method, herd, monkeypatch):
    training = make_training(herd[0], herd[2])
    resident = predict(method, fit(method, training), herd[0])
    monkeypatch.setattr(coded, "_SLAB_BYTES", 1)
    monkeypatch.setattr(Training, "_room", 0)
    assert not training.columns()[0].coded.resident
    np.testing.assert_allclose(predict(method, fit(method, training), herd[0]), resident, atol=1e-5)


class Interrupted(Checkpoint):
    """Stops the fit at each `every`th save."""

    every, saves = 23, 0

    def save(self, state):
        self.saves += 1
        if self.saves == self.every:
            super().save(state)
            raise KeyboardInterrupt


@pytest.mark.parametrize("label", ["bayes-cpi", "ssvs:iterations=1300,chains=2", *LABELS[-3:]])
def test_a_fit_resumed_from_checkpoints_equals_an_unbroken_one(label, herd, tmp_path):
    method, training = parse_method(label), make_training(herd[0], herd[2])
    unbroken, stops = fit(method, training, reliabilities=True), 0
    while True:
        try:
            resumed = fit(
                method, replace(training), checkpoint=Interrupted(tmp_path / "state", 0), reliabilities=True
            )
            break
        except KeyboardInterrupt:
            stops += 1
    assert stops
    for name, values in unbroken.items():
        np.testing.assert_array_equal(resumed[name], values, err_msg=name)


@pytest.mark.parametrize("label", ["bayes-cpi", *LABELS[-3:]])
def test_a_checkpoint_holds_none_of_this_cpus_padding_so_any_node_can_resume_it(label, herd, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        checkpoint = Interrupted(tmp_path / "state", 0)
        checkpoint.every = 2
        fit(parse_method(label), make_training(herd[0], herd[2]), checkpoint=checkpoint)
    sizes = {size for array in load_arrays(tmp_path / "state").values() for size in array.shape}
    assert N in sizes and not sizes & {padded(N), padded(N) // 2}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("bayesb", "Did you mean bayes-b"),
        ("gblup:pi=0.5", "no setting 'pi'"),
        ("bayes-b:pi=2", "less than 1"),
        ("bayes-b:pi", "setting=value"),
        ("bayes-a:iterations=10,burn_in=10", "no draw"),
        ("gblup:genetic_variance=1", "both"),
    ],
)
def test_a_bad_label_says_what_is_wrong(label, message):
    with pytest.raises(InputError, match=message):
        parse_method(label)


def test_spellings_of_one_method_share_a_signature():
    assert parse_method("BANN-100kb").signature() == parse_method("bann: sets=100kb").signature()
    assert parse_method("bayes-b:pi=0.9").signature() != parse_method("bayes-b").signature()
