import numpy as np
import pytest

import gpdask
from tests.study.tools import cv, fit, read

UNFILTERED = {"maf": 0, "call_rate": 0}


@pytest.mark.parametrize("dataset", ["cattle_synbreed", "wheat", "mice"])
def test_gblup_matches_an_independent_one_and_the_samplers_run(reference, dataset):
    expected = read(reference / "gblup_baseline.tsv").query("dataset == @dataset")
    expected = expected[: 1 if dataset == "mice" else None]
    methods = ["gblup", "bayes-b:iterations=100", "bayes-cpi:iterations=100"]
    inputs = reference / dataset / "geno.bed", reference / dataset / "pheno.tsv"
    summary = cv(
        *inputs, trait=list(expected.trait), method=methods, fold_column="fold", **UNFILTERED
    ).summary
    found = summary.pivot(index="trait", columns="method", values="correlation").loc[expected.trait]
    np.testing.assert_allclose(found["gblup"], expected.r_mean_of_folds, atol=0.005)
    assert (found.sub(found["gblup"], axis=0).abs() < 0.1).all(axis=None)


def test_the_multibreed_twins_are_found(reference):
    folder = reference / "cattle_multibreed"
    records = read(folder / "pheno.tsv")
    records["milk"] = np.random.default_rng(0).normal(size=len(records))
    assert {"Angler194", "Angler195"} in [set(pair) for pair in cv(folder / "geno.bed", records).twins.values]


def test_mrodes_example_through_fit_and_predict(reference, tmp_path):
    folder = reference / "mrode_ch11"
    method = f"gblup:genetic_variance={9.96 * 3.5383},residual_variance=245"
    records = read(folder / "pheno.tsv").query("set == 'train'")
    fit(folder / "geno.bed", records, tmp_path, trait="fat_dyd", method=method, **UNFILTERED)
    mean, *effects = read(folder / "expected_snp_effects.tsv").published_unweighted
    np.testing.assert_allclose(read(next(tmp_path.glob("effects/*.tsv"))).effect, effects, atol=1e-4)
    values = gpdask.predict(tmp_path, folder / "geno.bed").merge(read(folder / "expected_dgv.tsv"), on="id")
    np.testing.assert_allclose(values.gebv, values.computed_dgv_unweighted, atol=1e-4)
    np.testing.assert_allclose(values.predicted - values.gebv, mean, atol=1e-4)
