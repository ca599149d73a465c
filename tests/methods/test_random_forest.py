from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from pydantic import ValidationError
from sklearn.ensemble import RandomForestRegressor

from gpdask.data.genotypes import Genotypes
from gpdask.data.panel import Panel
from gpdask.data.store import MISSING, write_store
from gpdask.errors import InputError
from gpdask.genetics.training import Records, Resources, Training
from gpdask.methods import forest
from gpdask.methods.base import Context
from gpdask.methods.random_forest import RandomForest
from gpdask.steps import Checkpoint


@dataclass
class AllVariants:
    path: Path
    count: int

    def load(self):
        return {"variants": np.arange(self.count)}


class InMemory(Genotypes):
    """Read in scattered pieces, as genotypes aligned from another chip may be."""

    def __init__(self, codes, means, unit=1):
        self.codes, self.means, self.unit = codes, means, unit
        self.n_variants, self.n_animals = codes.shape

    def pieces(self):
        for variants in np.array_split(np.random.default_rng(0).permutation(self.n_variants), 7):
            yield variants, self.codes[variants]


@pytest.fixture
def panel_of(tmp_path_factory):
    def make(codes, unit=1):
        folder, (m, n) = tmp_path_factory.mktemp("forest"), codes.shape
        variants = pd.DataFrame({"id": [f"snp{j}" for j in range(m)], "position": np.arange(m) + 1})
        variants = variants.assign(chromosome="1", allele1="A", allele2="B")
        store = write_store(folder / "herd.zarr", np.arange(n).astype(str), variants, [codes], unit)
        return Panel(store, AllVariants(folder, m), m)

    return make


def training_of(panel, y, rows=None, weights=None, factor=None, memory=1e9):
    rows = np.arange(len(y)) if rows is None else rows
    weights = np.ones(len(y)) if weights is None else weights
    factors = np.empty((len(y), 0), int) if factor is None else factor[:, None]
    records = Records(np.arange(len(y)), y, weights, np.empty((len(y), 0)), factors)
    return Training("trait", panel, records.take(rows), Resources(rows, memory))


def herd(n=300, m=120, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.binomial(2, rng.uniform(0.2, 0.8, (m, 1)), (m, n)).astype(np.uint8)
    return codes, 50 + 2.0 * codes[3] + rng.normal(0, 0.5, 10) @ codes[10:20] + rng.normal(size=n)


def fit(training, seed=0, **settings):
    return RandomForest(**settings).fit(training, Context(seed))


def predicted(model, genotypes):
    return model["mean"] + RandomForest().predict(model, genotypes).genetic_value


def descend(model, counts):
    """The forest's mean for allele counts (variants, animals), by walking down each tree."""
    total = np.zeros(counts.shape[1])
    for root in model["tree_bounds"][:-1]:
        node = np.full(len(total), root)
        while len(moving := np.flatnonzero(model["node_question"][node] >= 0)):
            question = model["node_question"][node[moving]]
            yes = counts[model["question_snp"][question], moving] > model["question_cut"][question]
            node[moving] = root + model["node_child"][node[moving]] + yes
        total += model["node_value"][node]
    return model["mean"] + total / (len(model["tree_bounds"]) - 1)


def assert_same(model, other):
    assert model.keys() == other.keys()
    for name in model:
        np.testing.assert_array_equal(model[name], other[name], err_msg=name)


def gain_over_scikit_learn(panel, codes, y, train, test):
    counts = np.where(codes == MISSING, np.rint(panel.means)[:, None], codes).T
    peer = RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=5, random_state=0)
    theirs = peer.fit(counts[train], y[train]).predict(counts[test])
    model = fit(training_of(panel, y, train), trees=100, tune="none")
    ours = predicted(model, panel.genotypes(test))
    return np.corrcoef(ours, y[test])[0, 1] - np.corrcoef(theirs, y[test])[0, 1]


def test_accuracy_is_scikit_learns_on_simulated_data(panel_of):
    codes, y = herd(n=2500)
    assert abs(gain_over_scikit_learn(panel_of(codes), codes, y, np.arange(500), np.arange(500, 2500))) < 0.01


def test_accuracy_is_scikit_learns_on_wheat(panel_of, reference):
    with open_bed(reference / "wheat/geno.bed") as bed:
        codes = np.ascontiguousarray(bed.read(dtype="int8").T).view(np.uint8)
    table, panel = pd.read_csv(reference / "wheat/pheno.tsv", sep="\t"), panel_of(codes)
    halves = [np.flatnonzero(table["fold"] % 2 == half) for half in (0, 1)]
    traits = table.filter(like="yield").to_numpy().T
    gains = [
        gain_over_scikit_learn(panel, codes, y, *split) for y in traits for split in (halves, halves[::-1])
    ]
    assert abs(np.mean(gains)) < 0.01


@pytest.mark.parametrize("memory", [2**28, 0])
@pytest.mark.parametrize(("trained_on", "unit"), [(1, 1), (1, 100), (100, 1), (100, 100)])
def test_prediction_walks_the_trees_with_missing_calls_at_the_mean(
    panel_of, monkeypatch, memory, trained_on, unit
):
    monkeypatch.setattr(forest, "PREDICTION_MEMORY", memory)
    rng, (codes, y) = np.random.default_rng(1), herd()
    codes = np.clip((codes + rng.normal(0, 0.2, codes.shape)) * trained_on, 0, 2 * trained_on).round()
    model = fit(training_of(panel_of(codes.astype(np.uint8), trained_on), y), trees=5, max_depth=6)
    new, means = rng.integers(0, 2 * unit + 1, (120, 4200), np.uint8), rng.uniform(0, 2, 120)
    new[rng.random(new.shape) < 0.1] = MISSING
    counts = np.where(new == MISSING, means[:, None], new / unit)
    assert predicted(model, InMemory(new, means, unit)) == pytest.approx(descend(model, counts))


def test_a_missing_call_trains_as_the_call_nearest_the_mean(panel_of):
    codes, y = herd()
    codes[np.random.default_rng(1).random(codes.shape) < 0.1] = MISSING
    panel = panel_of(codes)
    filled = np.where(codes == MISSING, np.rint(panel.means)[:, None], codes).astype(np.uint8)
    assert_same(fit(training_of(panel, y), trees=10), fit(training_of(panel_of(filled), y), trees=10))


def test_dosages_that_round_to_the_same_call_are_told_apart(panel_of):
    codes = np.random.default_rng(0).choice(np.array([60, 100, 140], np.uint8), (6, 200))
    panel, y = panel_of(codes, 100), codes[2] / 100
    model = fit(training_of(panel, y), trees=10, mtry=6)
    assert predicted(model, panel.genotypes(np.arange(200))) == pytest.approx(y)


def test_importance_is_the_share_of_the_error_removed(panel_of):
    codes = np.random.default_rng(0).integers(0, 2, (700, 2000), np.uint8)
    model = fit(training_of(panel_of(codes), 2.0 * codes[613] + codes[5]), trees=20, mtry=700)
    assert model["snp_importance"][[613, 5]] == pytest.approx([0.8, 0.2], abs=0.01)
    assert model["snp_importance"].sum() == pytest.approx(1)


def test_weights_decide_splits_and_leaf_means(panel_of):
    codes, _ = herd()
    reliable = np.arange(300) % 2 == 0
    y, panel = np.where(reliable, 1.0 * codes[3], 5.0 * codes[40]), panel_of(codes)
    plain = fit(training_of(panel, y), trees=20, mtry=120, max_depth=2)
    weighted = fit(
        training_of(panel, y, weights=np.where(reliable, 1, 1e-4)), trees=20, mtry=120, max_depth=2
    )
    assert (plain["snp_importance"].argmax(), weighted["snp_importance"].argmax()) == (40, 3)
    assert np.abs(predicted(weighted, panel.genotypes(np.arange(300))) - codes[3]).mean() < 0.02


def test_fixed_effects_are_removed_first(panel_of):
    codes, y = herd()
    panel, sex = panel_of(codes), (codes[50] > 0).astype(int)
    plain, shifted = (fit(training_of(panel, y + size * sex, factor=sex), trees=10) for size in (0, 100))
    assert shifted["node_value"] == pytest.approx(plain["node_value"], abs=1e-8)
    assert shifted["mean"] == pytest.approx(y.mean() + 100 * sex.mean())


@pytest.mark.parametrize("tune", ["oob", "cv"])
def test_tuning_keeps_noise_shallow_and_a_complex_signal_deep(panel_of, tune):
    codes, _ = herd(n=600)
    codes = codes[:12]
    panel, noise = panel_of(codes), np.random.default_rng(1).normal(size=600)
    shallow = fit(training_of(panel, noise), tune=tune, min_leaf=1, trees=60)
    deep = fit(training_of(panel, codes.sum(axis=0, dtype=float)), tune=tune, min_leaf=1, trees=60)
    assert shallow["stat_max_depth"] == 5
    assert deep["stat_max_depth"] >= 10
    assert (
        1 < shallow["stat_held_out_mse"] / noise.var() < 1.15
    )  # below 1, held-out records would have leaked


def test_out_of_bag_tuning_picks_the_best_of_the_forests_fitted_one_by_one(panel_of):
    codes, y = herd(n=80, m=30)
    training = training_of(panel_of(codes), y)
    alone = [fit(training, trees=trees, tune="none") for trees in (100, 200, 500)]
    assert_same(fit(training, max_depth="none"), min(alone, key=lambda model: model["stat_held_out_mse"]))


def test_a_tree_cut_back_predicts_what_tuning_scored(panel_of):
    codes, y = herd()
    genotypes, rng = panel_of(codes).genotypes(np.arange(300)), np.random.default_rng(0)
    grower = forest.Grower.of(genotypes, y, np.ones(300), rng)
    tree, leaves, _ = grower.grow(np.arange(300), grower.rules(40, 2, 99), rng)
    for depth, scored in zip((1, 4, 99), forest.predictions_by_depth(tree, leaves, (1, 4, 99)), strict=True):
        assert (forest.predict(grower.model([forest.cut_back(tree, depth)]), genotypes) == scored).all()


def test_given_settings_are_not_tuned(panel_of):
    codes, y = herd()
    model = fit(training_of(panel_of(codes), y), trees="7", max_depth="2", mtry="0.25", tune="cv")
    assert [model[f"stat_{name}"] for name in ("trees", "max_depth", "mtry")] == [7, 2, 30]
    assert np.diff(model["tree_bounds"]).tolist() == 7 * [7]


class Interrupted(Checkpoint):
    def save(self, state):
        super().save(state)
        raise InterruptedError


@pytest.mark.parametrize("tune", ["oob", "cv"])
def test_a_fit_interrupted_after_every_tree_equals_an_unbroken_one(panel_of, tmp_path, tune):
    codes, y = herd()
    training, method = training_of(panel_of(codes), y), RandomForest(trees=4, tune=tune)
    context = Context(3, checkpoint=Interrupted(tmp_path / "state", interval=0))
    for _ in range(24 if tune == "cv" else 4):
        with pytest.raises(InterruptedError):
            method.fit(training, context)
    assert_same(method.fit(training, context), method.fit(training, Context(3)))
    assert (
        method.fit(training, Context(4))["stat_held_out_mse"]
        != method.fit(training, context)["stat_held_out_mse"]
    )


@pytest.mark.parametrize("memory", [2**28, 0])
@pytest.mark.parametrize(("n", "m"), [(3, 1), (64, 2)])
def test_with_nothing_to_split_the_mean_is_predicted(panel_of, monkeypatch, memory, n, m):
    monkeypatch.setattr(forest, "PREDICTION_MEMORY", memory)
    panel = panel_of(herd()[0][:m, :n])
    model = fit(training_of(panel, np.full(n, 8.0)), trees=3, tune="cv")
    assert predicted(model, panel.genotypes(np.arange(n))) == pytest.approx(8)
    assert not model["snp_importance"].any()


def test_genotypes_that_outgrow_the_memory_are_refused_with_the_mend(panel_of):
    codes, y = herd()
    with pytest.raises(InputError, match="--prune or --preselect"):
        RandomForest().check(training_of(panel_of(codes), y, memory=1e4))


def test_more_tries_than_snps_are_refused(panel_of):
    codes, y = herd()
    with pytest.raises(InputError, match="mtry=121 is more than the 120 SNPs"):
        RandomForest(mtry=121).check(training_of(panel_of(codes), y))


@pytest.mark.parametrize("setting", [{"trees": 0}, {"max_depth": 0}, {"mtry": 2.5}, {"min_leaf": 0}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValidationError):
        RandomForest(**setting)


def test_cost_counts_the_inner_forests_and_the_genotypes(panel_of):
    codes, y = herd()
    training = training_of(panel_of(codes), y)
    oob, cv = (RandomForest(tune=tune).cost(training) for tune in ("oob", "cv"))
    assert cv.seconds == pytest.approx(5 * oob.seconds)
    assert oob.memory > codes.size / 4
