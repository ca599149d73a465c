import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import gpdask
from tests.data import genotype_files as files
from tests.study.tools import EVERY_METHOD, cv, fit, in_memory, read, snapshot

DETERMINISTIC = ["gblup", "bann:models=2", "bann-gene:models=2", "bann-gblup:models=2"]


def plink(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    subprocess.run(
        [program, "--cow", "--threads", "1", "--memory", "700", *arguments], check=True, capture_output=True
    )


@pytest.fixture(scope="module")
def model(small_herd, tmp_path_factory):
    """Every method, trained on the older bulls, then moved, with the training files gone."""
    home = tmp_path_factory.mktemp("training") / "herd"
    shutil.copytree(small_herd.folder, home)
    settings = {"method": EVERY_METHOD, "pedigree": home / "pedigree.tsv", "genes": home / "genes.gtf"}
    older = read(home / "phenotypes.tsv").query("birth_year < 2016")
    fit(
        home / "genotypes.bed",
        older,
        home / "model",
        factor="herd",
        reliability="milk_reliability",
        **settings,
    )
    moved = (home / "model").rename(home.with_name("moved"))
    shutil.rmtree(home)
    return moved


@pytest.fixture(scope="module")
def values(model, small_herd):
    return gpdask.predict(model, small_herd.genotypes)


def assert_same_values(found, values):
    expected = values.set_index(["method", "id"]).loc[pd.MultiIndex.from_frame(found[["method", "id"]])]
    np.testing.assert_allclose(found[["gebv", "predicted"]], expected[["gebv", "predicted"]], atol=0.01)
    np.testing.assert_allclose(found.reliability, expected.reliability, atol=1e-4)


def test_a_moved_model_and_genotypes_are_enough_for_every_method(model, values, records):
    assert list(values.columns[:7]) == ["id", "trait", "method", "gebv", "reliability", "rank", "predicted"]
    assert list(values.method.unique()) == EVERY_METHOD
    for method, rows in values.groupby("method"):
        assert np.corrcoef(rows.gebv, records.milk_true)[0, 1] > 0.3, method
        assert rows.sort_values("rank").gebv.is_monotonic_decreasing
        has_none = method.startswith(("rf", "bann"))
        assert rows.reliability.isna().all() if has_none else rows.reliability.between(0, 1).all(), method
    assert not {"steps", "genotypes.zarr", "phenotypes.tsv"} & {path.name for path in model.iterdir()}


def test_a_calf_scores_the_same_alone_as_among_many(model, values, small_herd, tmp_path):
    calf = in_memory(small_herd.genotypes).take(samples=[149])
    assert_same_values(gpdask.predict(model, files.bed(calf, tmp_path)), values)


@pytest.mark.parametrize(
    "write", [files.bed, files.vcf, files.pgen, files.ped, files.raw, files.vcz, files.table]
)
def test_every_format_gets_the_same_breeding_values(model, values, small_herd, tmp_path, write):
    calves = in_memory(small_herd.genotypes).take(samples=slice(110, None))
    assert_same_values(gpdask.predict(model, write(calves, tmp_path)), values)


def test_calves_whose_alleles_plink_reordered_score_the_same(model, values, small_herd, tmp_path, command):
    calves = in_memory(small_herd.genotypes).take(samples=slice(138, None))
    plink(
        "plink1.9",
        "--bfile",
        files.bed(calves, tmp_path).with_suffix(""),
        "--make-bed",
        "--out",
        tmp_path / "new",
    )
    outcome = command("predict", model, tmp_path / "new.bed", "--out", tmp_path / "calves.tsv")
    assert "with swapped alleles, mended" in outcome.err
    assert_same_values(read(tmp_path / "calves.tsv"), values)


@pytest.mark.parametrize("write", [files.bed, files.vcf])
def test_missing_calls_and_absent_snps_stand_at_the_training_mean(model, small_herd, tmp_path, write, caplog):
    calves = in_memory(small_herd.genotypes).take(slice(None, 9, -1), slice(0, 37))
    calves.codes[::7, ::2] = calves.codes[50:, 3] = 255
    effects = read(model / "effects" / "milk_gblup.tsv").set_index("id").reindex(calves.variants.id)
    expected = np.nansum((calves.dosages.T - 2 * effects.frequency.values) * effects.effect.values, axis=1)
    expected[3] = np.nan
    turned = calves.counting_the_other_allele(np.arange(390) % 3 == 0)
    found = gpdask.predict(model, write(turned, tmp_path), reliability=False).query("method == 'gblup'")
    np.testing.assert_allclose(found.gebv, expected, atol=0.01)
    assert found.reliability.isna().all() and calves.samples[3] in caplog.text


def test_plink_scores_the_effects_table(model, small_herd, tmp_path):
    calves = in_memory(small_herd.genotypes).take(samples=slice(130, None))
    calves.codes[::7, ::2] = 255
    bed, effects = (
        files.bed(calves.counting_the_other_allele(np.arange(400) % 3 == 0), tmp_path),
        model / "effects",
    )
    score = [
        "--read-freq",
        effects / "training.afreq",
        "--score",
        effects / "milk_gblup.tsv",
        "header",
        "center",
    ]
    plink(
        "plink2",
        "--bfile",
        bed.with_suffix(""),
        *score,
        "no-mean-imputation",
        "cols=scoresums",
        "--out",
        tmp_path / "out",
    )
    expected = gpdask.predict(model, bed).query("method == 'gblup'").gebv
    np.testing.assert_allclose(read(tmp_path / "out.sscore").SCORE1_SUM, expected, atol=0.02)


@pytest.mark.parametrize("count", [1, 17, 257, 700])
def test_a_bed_of_any_size_is_scored_in_place(model, values, small_herd, tmp_path, count):
    rows = np.random.default_rng(count).integers(150, size=count)
    calves = in_memory(small_herd.genotypes).take(samples=rows)
    calves.samples = np.arange(count).astype(str).astype(object)
    found = gpdask.predict(model, files.bed(calves, tmp_path), reliability=False)
    np.testing.assert_allclose(found.gebv[:count], values.gebv[rows], atol=0.01)
    assert (found.call_rate == 1).all()


def test_a_new_pedigree_carries_polygenic_effects_to_new_calves(model, values, small_herd, tmp_path, caplog):
    calf = in_memory(small_herd.genotypes).take(samples=[149])
    parents = read(small_herd.pedigree).query("id == @calf.samples[0]").assign(id="newborn")
    expected = values.gebv.iloc[-1]
    calf.samples = np.array(["newborn"], object)
    assert gpdask.predict(model, files.bed(calf, tmp_path), pedigree=parents).gebv.iloc[-1] == pytest.approx(
        expected, abs=0.01
    )
    assert gpdask.predict(model, files.bed(calf, tmp_path)).gebv.iloc[-1] != pytest.approx(expected, abs=0.1)
    assert caplog.text.count("not in the pedigree") == 1


@pytest.mark.parametrize("preselect", [False, True])
def test_fit_on_a_training_fold_predicts_what_cv_did(small_herd, records, tmp_path, preselect):
    settings = {
        "method": DETERMINISTIC,
        "genes": small_herd.genes,
        "factor": "herd",
        "weight": "scs_reliability",
    }
    if preselect:
        chip = files.write(tmp_path / "chip.txt", in_memory(small_herd.genotypes).variants.id[::4])
        settings |= {"preselect": 30, "keep_snps": chip, "standardize": True}
    records["part"] = np.resize([1, 2], 150)
    fold = cv(small_herd.genotypes, records, fold_column="part", **settings).predictions.query("fold == '1'")
    fit(small_herd.genotypes, records.query("part == 2"), tmp_path / "model", **settings)
    both = fold.merge(gpdask.predict(tmp_path / "model", small_herd.plink), on=["method", "id"])
    assert len(both) == 75 * len(DETERMINISTIC)
    np.testing.assert_allclose(both.predicted_y, both.predicted_x, atol=1e-3 * both.predicted_x.std())
    models = snapshot(tmp_path / "model" / "models")
    fit(small_herd.genotypes, records.query("part == 2"), tmp_path / "model", **settings)
    assert len(snapshot(tmp_path / "model" / "models").items() & models.items()) == len(DETERMINISTIC)


def test_gblups_reliability_is_the_squared_correlation_with_the_truth(tmp_path):
    herd = gpdask.simulate(tmp_path / "herd", animals=2000, snps=10_000, plink=False)
    records, traits = read(herd.phenotypes), ["milk", "protein", "conformation", "feet_legs", "scs"]
    calves, reliability = records.birth_year >= 2016, {name: f"{name}_reliability" for name in traits}
    fit(herd.genotypes, records[~calves], tmp_path / "model", trait=traits, reliability=reliability)
    values = gpdask.predict(tmp_path / "model", herd.genotypes).merge(records[calves], on="id")
    realised = [rows.gebv.corr(rows[f"{name}_true"]) ** 2 for name, rows in values.groupby("trait")]
    assert values.reliability.mean() == pytest.approx(np.mean(realised), abs=0.05)


def test_a_damaged_or_newer_model_is_refused(model, small_herd, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    for path in (copy / "models").iterdir():
        path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(gpdask.InputError, match="lost or damaged"):
        gpdask.predict(copy, small_herd.plink)
    (copy / "gpdask.json").write_text('{"kind": "model", "format": 99}')
    with pytest.raises(gpdask.InputError, match="newer gpdask"):
        gpdask.predict(copy, small_herd.plink)
