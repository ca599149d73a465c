import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import gpdask
from gpdask.methods.base import Method
from gpdask.methods.registry import METHODS
from tests.data import genotype_files as files
from tests.study.tools import EVERY_METHOD, QUICK, cv, in_memory, read, snapshot


@pytest.mark.parametrize(
    "settings",
    [{}, {"preselect": 20, "standardize": True, "factor": "herd", "covariate": "scs"}],
    ids=["plain", "all"],
)
def test_held_out_phenotypes_change_no_prediction(small_herd, records, tmp_path, settings):
    if settings:
        settings = settings | {
            "keep_snps": files.write(tmp_path / "chip", in_memory(small_herd.genotypes).variants.id[::4])
        }
    settings = settings | {
        "pedigree": small_herd.pedigree,
        "genes": small_herd.genes,
        "weight": "scs_reliability",
    }
    records["part"] = np.resize([1, 2], 150)
    changed, held_out = records.copy(), records.part == 1
    changed.loc[held_out, ["milk", "scs_reliability"]] = np.random.default_rng(0).random((75, 2)) * [9000, 1]
    before, after = (
        cv(small_herd.genotypes, table, method=EVERY_METHOD, fold_column="part", **settings).predictions
        for table in (records, changed)
    )
    same = (before.predicted == after.predicted).groupby([before.fold, before.method]).all()
    assert same["1"].all() and not same["2"].any() and len(same["1"]) == len(EVERY_METHOD)


def test_shuffled_rows_and_the_number_of_workers_change_no_result(small_herd, records):
    settings = {"method": EVERY_METHOD, "folds": 2, "factor": "herd", "genes": small_herd.genes}
    pedigree = pd.read_csv(small_herd.pedigree, sep="\t", dtype=str)
    first = cv(small_herd.genotypes, records, pedigree=pedigree, workers=1, **settings)
    records, pedigree = (table.sample(frac=1, random_state=1) for table in (records, pedigree))
    second = cv(small_herd.genotypes, records, pedigree=pedigree, workers=3, **settings)
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    assert first.snps.equals(second.snps)


def test_each_fit_has_a_seed_and_a_file_of_its_own(small_herd, records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"trait": ["milk", "copy"], "method": "bayes-a:iterations=40", "out": "run"}
    rows = cv(small_herd.genotypes, records.assign(copy=records.milk), **settings).predictions
    first, second = rows.pivot(index="id", columns="trait", values="predicted").T.values
    assert (first != second).all() and np.corrcoef(first, second)[0, 1] > 0.8
    assert list(tmp_path.iterdir()) == [tmp_path / "run"]
    assert len(snapshot(tmp_path / "run" / "steps")) == 6 + 1  # and the list of SNPs


def test_a_killed_run_ends_with_the_same_predictions(small_herd, tmp_path):
    run, method = tmp_path / "run", "bayes-cpi:iterations=3000"
    arguments = [
        small_herd.genotypes,
        small_herd.phenotypes,
        "--trait",
        "milk",
        "--method",
        method,
        "--out",
        run,
    ]
    arguments += ["--replicates", "2", "--folds", "3", "--workers", "1", "--no-report"]
    environment = os.environ | {"GPDASK_CHECKPOINT_SECONDS": "0"}
    with subprocess.Popen([sys.executable, "-m", "gpdask", "cv", *arguments], env=environment) as process:
        while process.poll() is None and not (
            len(list(run.glob("steps/*.arrays"))) > 2 and any(run.glob("steps/*.checkpoint"))
        ):
            time.sleep(0.005)
        process.kill()
    assert not (run / "predictions.tsv").exists() and "Stopped" in str(gpdask.status(run))
    resumed = gpdask.cv(config=run / "study.toml", **QUICK)
    unbroken = cv(small_herd.genotypes, small_herd.phenotypes, method=method, replicates=2)
    pd.testing.assert_frame_equal(resumed.predictions, unbroken.predictions, check_exact=True)
    assert {path.suffix for path in (run / "steps").iterdir()} == {".arrays"}


def test_a_rerun_does_only_what_is_missing(small_herd, tmp_path):
    def run(**settings):
        results = cv(small_herd.genotypes, small_herd.phenotypes, out=tmp_path, **settings)
        return results, snapshot(tmp_path / "steps")

    first, steps = run()
    assert run()[1] == steps
    more, more_steps = run(trait=["milk", "scs"], method=["gblup", "bayes-b:iterations=40"])
    assert more_steps.items() > steps.items() and len(more_steps) == len(steps) + 9
    pd.testing.assert_frame_equal(more.metrics[:1], first.metrics[:1])
    loaded = gpdask.load_results(tmp_path)
    for name in ("predictions", "metrics", "summary", "comparisons", "fits", "excluded"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(more, name), check_dtype=False)
    np.testing.assert_allclose(read(tmp_path / "predictions.tsv").predicted, more.predictions.predicted)
    for name in more.snps.variables:
        np.testing.assert_equal(loaded.snps[name].values.tolist(), more.snps[name].values.tolist())


def test_changed_input_never_reuses_a_result(small_herd, records, tmp_path):
    herd = in_memory(small_herd.genotypes)

    def predicted(**settings):
        records.to_csv(tmp_path / "records.csv", index=False)
        results = cv(files.bed(herd, tmp_path), tmp_path / "records.csv", out=tmp_path / "run", **settings)
        return tuple(results.predictions.predicted)

    seen = {predicted()}
    records.loc[5, "milk"] += 500
    seen.add(predicted())
    herd.codes[7] = herd.codes[7, ::-1].copy()
    seen |= {predicted(), predicted(maf=0.1)}
    assert len(seen) == 4


def test_the_saved_study_repeats_the_run_from_another_folder(small_herd, records, tmp_path, monkeypatch):
    home = tmp_path / "home"
    shutil.copytree(small_herd.folder, home)
    monkeypatch.chdir(home)
    files.write(
        home / "sets.tsv",
        [
            "snp\tset",
            *(f"{name}\ts{k // 9}" for k, name in enumerate(in_memory("genotypes.zarr").variants.id)),
        ],
    )
    settings = {
        "method": "bann:sets=sets.tsv,models=2",
        "reliability": {"milk": "milk_reliability"},
        "seed": 7,
    }
    first = cv("genotypes.bed", records.set_index("id"), out="run", chromosomes="1-20", **settings)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(home.rename(tmp_path / "moved") / "run")
    again = gpdask.cv(config="link/study.toml", out="again", **QUICK)
    pd.testing.assert_frame_equal(again.predictions, first.predictions, check_exact=True)
    assert "Every task is done" in gpdask.cv(config="again/study.toml", dry_run=True)


def test_a_chain_stops_at_its_first_value_that_is_not_finite(small_herd, records, monkeypatch):
    calls = []

    def diverge(rows, tables, first, data, prior, state, trace, *rest):
        calls.append(first)
        trace[:] = np.nan

    monkeypatch.setattr("gpdask.kernels.gibbs.advance", diverge)
    with pytest.raises(gpdask.GpdaskError, match="not finite at iteration"):
        cv(small_herd.genotypes, records, method="bayes-a:iterations=5000", forward="birth_year=2016")
    assert len(calls) == 2  # once without the young animals' records, and once with them


class Broken(Method):
    name = "broken"

    def fit(self, training, context):
        raise ZeroDivisionError("as planned")


def test_a_failed_fit_is_reported_while_the_others_finish(small_herd, tmp_path, command, monkeypatch):
    monkeypatch.setitem(METHODS, "broken", Broken)
    study = [
        small_herd.genotypes,
        small_herd.phenotypes,
        "--trait",
        "milk",
        "--no-report",
        "--method",
        "broken",
    ]
    outcome = command(
        "cv", *study, "--method", "gblup", "--replicates", 1, "--out", tmp_path / "a", fails=True
    )
    assert (
        "5 of the fits failed" in outcome.error and "as planned" in outcome.error and "gblup" in outcome.out
    )
    assert set(read(tmp_path / "a" / "failures.tsv").method) == {"broken"}
    assert list(read(tmp_path / "a" / "metrics.tsv").method) == ["gblup"] * 5
    assert "5 failed" in command("status", tmp_path / "a").out
    assert "Every fit failed" in command("fit", *study, "--out", tmp_path / "b", fails=True).error
    with pytest.raises(gpdask.InputError, match="no finished model"):
        gpdask.predict(tmp_path / "b", small_herd.genotypes)
