import numpy as np
import pandas as pd
import pytest

from tests.data import genotype_files as files
from tests.study.tools import blup, cv, in_memory, read, vanraden

KNOWN = "gblup:genetic_variance=2,residual_variance=1"


def test_random_folds_hold_each_animal_once_and_are_shared(small_herd, records):
    results = cv(small_herd.genotypes, records, trait=["milk", "scs"], method=["gblup", KNOWN], replicates=2)
    folds = results.predictions.pivot(index=["replicate", "id"], columns=["trait", "method"], values="fold")
    assert folds.shape == (300, 4) and (folds.nunique(axis=1) == 1).all()
    assert (folds.loc[1] != folds.loc[2]).any(axis=None)


def test_weights_and_fixed_effects_give_the_textbook_solution(small_herd, records):
    records = records.assign(part=np.resize(["a", "b", "10"], 150), sex=np.resize(["F", "M"], 150))
    records["milk"] += 900 * (records.sex == "M")
    records["edc"] = weights = records.milk_reliability / (1 - records.milk_reliability)
    settings = {"method": KNOWN, "fold_column": "part", "factor": "sex", "covariate": "scs", "maf": 0}
    by_weight = cv(small_herd.genotypes, records, weight="edc", **settings).predictions
    by_reliability = cv(small_herd.genotypes, records, reliability="milk_reliability", **settings).predictions
    np.testing.assert_allclose(by_weight.predicted, by_reliability.predicted, atol=0.01)
    design, train = np.c_[np.ones(150), records.sex == "M", records.scs], (records.part != "b").to_numpy()
    grm = vanraden(in_memory(small_herd.genotypes).codes)
    fixed, values = blup(grm, records.milk.to_numpy(), train, 2, design, weights.to_numpy())
    fold = by_weight[by_weight.fold == "b"]
    assert list(fold.id) == list(records.id[~train])
    np.testing.assert_allclose(fold.predicted, values[~train] + design[train].mean(axis=0) @ fixed, atol=0.1)
    # What is taken off the records is linear in the fixed effects, and nothing for the average animal.
    centred, removed = (
        (design[~train] - design[train].mean(axis=0))[:, 1:],
        records.milk[~train] - fold.observed.values,
    )
    estimates = np.linalg.lstsq(centred, removed)[0]
    np.testing.assert_allclose(centred @ estimates, removed, atol=1e-6)
    assert estimates[0] == pytest.approx(900, abs=300)


def test_a_level_is_the_same_in_any_letter_case(small_herd, records, caplog):
    tidy, untidy = (
        cv(small_herd.genotypes, records.assign(sex=np.resize(levels, 150)), factor="sex").predictions
        for levels in (["Cow", "Ox"], ["Cow", "OX", "cow.", "Ox"])
    )
    pd.testing.assert_frame_equal(tidy, untidy)
    assert caplog.text.count("taken to be the same") == 1


def test_a_group_stays_in_one_fold(small_herd, records):
    rows = cv(small_herd.genotypes, records, group="sire", replicates=2).predictions.merge(records, on="id")
    assert len(rows) == 300 and (rows.groupby(["replicate", "sire"]).fold.nunique() == 1).all()


def test_identical_genotypes_are_listed_and_stay_in_one_fold(small_herd, records, tmp_path):
    herd = in_memory(small_herd.genotypes)
    herd.codes[:, 100:120] = herd.codes[:, :20]
    folds = cv(files.bed(herd, tmp_path), records, out=tmp_path / "run").predictions.set_index("id").fold
    assert list(folds[herd.samples[:20]]) == list(folds[herd.samples[100:120]])
    twins = read(tmp_path / "run" / "twins.tsv")
    assert list(twins.id) == list(herd.samples[100:120]) and list(twins.same_as) == list(herd.samples[:20])


def test_a_singular_g_needs_no_blending(tmp_path):
    herd = files.simulate(n=90, m=12)
    records = pd.DataFrame({"id": herd.samples, "year": np.repeat([1, 2], [70, 20])})
    records["milk"] = np.random.default_rng(0).normal(size=90)
    results = cv(files.bed(herd, tmp_path), records, method=KNOWN, forward="year=2", maf=0, call_rate=0)
    (mean,), values = blup(vanraden(herd.codes), records.milk.to_numpy(), np.arange(70), 2)
    np.testing.assert_allclose(results.predictions.predicted, mean + values[70:], atol=1e-4)


def test_forward_validation_by_year_with_lr_statistics(small_herd, records):
    results = cv(small_herd.genotypes, records, forward="birth_year=2016", method=KNOWN, maf=0)
    young, grm = (records.birth_year >= 2016).to_numpy(), vanraden(in_memory(small_herd.genotypes).codes)
    assert list(results.predictions.id) == list(records.id[young])
    assert (
        results.years.set_index("year").n_test.to_dict() == records.birth_year[young].value_counts().to_dict()
    )
    assert 0.03 < results.summary.correlation_se[0] < 0.4
    partial, whole = (
        blup(grm, records.milk.to_numpy(), train, 2)[1] for train in (~young, np.ones(150, bool))
    )
    partial, whole = (values[young] - values[~young].mean() for values in (partial, whole))
    among, covariance = grm[np.ix_(young, young)], np.cov(partial, whole, ddof=0)[0, 1]
    expected = [np.mean(partial - whole), covariance / partial.var(), np.corrcoef(partial, whole)[0, 1]]
    expected.append(np.sqrt(covariance / (2 * (among.diagonal().mean() - among.mean()))))
    np.testing.assert_allclose(
        results.lr.loc[0, ["bias", "dispersion", "ratio", "accuracy"]].tolist(), expected, 1e-3
    )


def test_forward_validation_by_date_leaves_out_the_undated(small_herd, records):
    born = pd.Series(pd.date_range("2014-01-01", periods=150, freq="W"))
    records["born"] = born.dt.strftime("%d.%m.%Y").mask(records.index == 3, "-9")
    results = cv(small_herd.genotypes, records, forward="born=2015-11-15", missing=-9)
    assert list(results.predictions.id) == list(records.id[born >= "2015-11-15"])
    assert results.metrics.n_train[0] == (born < "2015-11-15").sum() - 1
    assert results.excluded.set_index("id").reason[records.id[3]] == "no born"


def test_animals_with_only_a_published_value_are_validated(small_herd, records):
    young = records.birth_year >= 2016
    records.loc[young, "milk"] = np.nan
    records.loc[young.idxmax(), ["milk", "milk_published"]] = 1, np.nan
    results = cv(
        small_herd.genotypes, records, forward="birth_year=2016", validate_against="milk=milk_published"
    )
    np.testing.assert_allclose(results.predictions.observed, records.milk_published[young].dropna())
    assert "nothing to validate" in results.excluded.set_index("id").reason[records.id[young.idxmax()]]


def test_a_level_unseen_in_training_is_scored_within_and_one_alone_is_listed(small_herd, records):
    young = records.birth_year >= 2016
    records["herd_year"] = records.birth_year.astype(str).mask(records.index == young.idxmax(), "alone")
    records["milk"] += 5000 * (records.birth_year % 2)
    results = cv(small_herd.genotypes, records, forward="birth_year=2016", factor="herd_year")
    rows = results.predictions.merge(records, on="id").query("herd_year != 'alone'")
    within = rows.groupby("herd_year")[["milk", "predicted"]].transform(lambda x: x - x.mean())
    assert results.metrics.correlation[0] == pytest.approx(within.milk.corr(within.predicted))
    assert results.metrics.n_test[0] == young.sum() - 1 == len(results.predictions) - 1
    assert "alone in a level" in results.excluded.set_index("id").reason[records.id[young.idxmax()]]


def test_standardized_results_are_in_training_standard_deviations(small_herd, records):
    plain, scaled = (
        cv(small_herd.genotypes, records, forward="birth_year=2016", standardize=on).predictions
        for on in (False, True)
    )
    columns, unit = ["observed", "predicted"], records.milk[records.birth_year < 2016].std()
    np.testing.assert_allclose(scaled[columns], plain[columns] / unit, atol=1e-4)


def test_a_missing_record_drops_the_animal_for_that_trait_only_and_all_gaps_are_listed(small_herd, records):
    ids = list(records.id)
    records.loc[0, "milk"], records.loc[1, "id"] = np.nan, "stranger"
    results = cv(small_herd.genotypes, records, trait=["milk", "scs"])
    assert results.predictions.trait.value_counts().to_dict() == {"milk": 148, "scs": 149}
    animals = results.excluded.query("kind == 'animal'").set_index("id").reason.to_dict()
    assert animals == {"stranger": "no genotypes", ids[1]: "no row in the phenotypes", ids[0]: "no record"}
    assert (results.excluded.kind == "snp").sum() + results.snps.sizes["variant"] == 400
