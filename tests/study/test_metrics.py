import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gpdask.study.comparisons import holm
from gpdask.study.metrics import lr_statistics, score
from tests.study.tools import cv, in_memory, vanraden


@pytest.fixture(scope="module")
def results(small_herd):
    methods = ["gblup", "gblup:genetic_variance=1,residual_variance=30", "bayes-a:iterations=40"]
    return cv(
        small_herd.genotypes,
        small_herd.phenotypes,
        method=methods,
        replicates=3,
        reliability="milk_reliability",
    )


def test_metrics_follow_from_the_predictions(results, records):
    metrics = results.metrics.set_index(["method", "replicate", "fold"])
    for place, rows in results.predictions.groupby(["method", "replicate", "fold"]):
        y, x, own = rows.observed, rows.predicted, records.set_index("id").loc[rows.id]
        r, mse = np.corrcoef(x, y)[0, 1], np.mean((x - y) ** 2)
        expected = {"correlation": r, "accuracy": r / np.sqrt(own.milk_reliability).mean(), "mse": mse}
        expected |= {"slope": np.polyfit(x, y, 1)[0], "bias": np.mean(x - y), "log_mse": np.log(mse)}
        assert metrics.loc[place, list(expected)].to_dict() == pytest.approx(expected)
        assert metrics.loc[place, ["n_train", "n_test"]].tolist() == [100, 50]
        np.testing.assert_allclose(y, own.milk)


def test_standard_errors_and_tests_allow_for_overlapping_folds(results):
    folds = results.metrics.pivot(index=["replicate", "fold"], columns="method", values="accuracy")
    errors = np.sqrt(folds.var() * (1 / 9 + 1 / 2))
    summary = results.summary.set_index("method").loc[folds.columns]
    np.testing.assert_allclose(summary[["accuracy", "accuracy_se"]].T, [folds.mean(), errors])
    predicted = results.predictions.pivot(index=["replicate", "id"], columns="method", values="predicted")
    assert len(results.comparisons) == 3
    for row in results.comparisons.itertuples():
        difference = folds[row.method_a] - folds[row.method_b]
        mean, error = difference.mean(), np.sqrt(difference.var() * (1 / 9 + 1 / 2))
        paper = stats.ttest_1samp(difference.groupby("replicate").mean(), 0)
        assert row.difference == pytest.approx(mean)
        assert row.gain_percent == pytest.approx(100 * mean / folds[row.method_b].mean())
        assert row.p_corrected == pytest.approx(2 * stats.t.sf(abs(mean) / error, 8))
        assert (row.ci_low, row.ci_high) == pytest.approx(stats.t.interval(0.95, 8, mean, error))
        assert (row.bonferroni_t, row.bonferroni_p) == pytest.approx(
            (paper.statistic, min(3 * paper.pvalue, 1))
        )
        assert row.prediction_correlation == pytest.approx(
            predicted[row.method_a].corr(predicted[row.method_b])
        )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_is_the_largest_scaled_p_so_far(p):
    ordered = sorted(p)
    expected = [min(1, max((len(p) - k) * q for k, q in enumerate(ordered) if q <= own)) for own in p]
    np.testing.assert_allclose(holm(pd.Series([*p, np.nan])), [*expected, np.nan])


def test_a_resample_scores_as_its_repeated_animals():
    y, x, reliability = np.random.default_rng(0).random((3, 20))
    counts = np.random.default_rng(1).multinomial(20, np.full(20, 0.05), 2)
    repeated = score(*(np.repeat(values, counts[1]) for values in (y, x, reliability)))
    for name, values in score(y, x, reliability, counts.astype(float)).items():
        assert values[1] == pytest.approx(repeated[name])


def test_a_variance_at_the_boundary_is_flagged_and_its_correlation_undefined(small_herd, records, caplog):
    grm, train = vanraden(in_memory(small_herd.genotypes).codes), (records.birth_year < 2015).to_numpy()
    # Records that vary only where relatives differ most.
    records.loc[train, "milk"] = np.linalg.eigh(grm[np.ix_(train, train)])[1][:, 1:9].sum(axis=1)
    results = cv(small_herd.genotypes, records, forward="birth_year=2015", maf=0)
    assert results.fits.boundary[0] == 1 and results.fits.genetic_variance[0] >= 0
    assert results.summary[["correlation", "slope"]].isna().all(axis=None)
    assert "boundary" in caplog.text


def test_too_few_groups_give_no_standard_error_and_no_test(small_herd, records):
    methods = ["gblup", "gblup:genetic_variance=1,residual_variance=30"]
    results = cv(small_herd.genotypes, records, method=methods, forward="birth_year=2018", group="birth_year")
    assert results.summary.correlation.notna().all() and results.summary.correlation_se.isna().all()
    assert results.comparisons.p_holm.isna().all()


def test_lr_statistics_follow_legarra_and_reverter():
    partial, noise = np.random.default_rng(0).normal(size=(2, 50))
    whole = 0.3 + 0.9 * partial + noise
    covariance = np.cov(whole, partial, ddof=0)[0, 1]
    expected = {"bias": partial.mean() - whole.mean(), "dispersion": covariance / partial.var()}
    expected |= {"ratio": np.corrcoef(whole, partial)[0, 1], "accuracy": np.sqrt(covariance / 2.5)}
    assert lr_statistics(partial, whole, 2.5) == pytest.approx(expected)
