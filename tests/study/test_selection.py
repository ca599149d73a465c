import numpy as np
import pandas as pd
import pytest

import gpdask
from gpdask.data.coded import Coded
from tests.data import genotype_files as files
from tests.study.tools import cv, in_memory, vanraden


def test_keep_snps_is_the_same_as_a_file_of_those_snps(small_herd, records, tmp_path):
    bed = files.bed(in_memory(small_herd.genotypes).take(slice(0, None, 3)), tmp_path)
    listed = cv(small_herd.genotypes, records, keep_snps=bed.with_suffix(".bim"))
    np.testing.assert_allclose(
        listed.predictions.predicted, cv(bed, records).predictions.predicted, atol=0.01
    )
    assert "not in --keep-snps" in set(listed.excluded.reason)


def test_pruning_drops_copies_unless_they_are_kept_by_name(tmp_path):
    herd = files.simulate(n=120, m=300)
    herd.codes[1::2] = herd.codes[::2]
    records = pd.DataFrame({"id": herd.samples, "milk": np.random.default_rng(0).normal(size=120)})
    keep = files.write(tmp_path / "keep.txt", ["rs_0", "rs_1"])
    results = cv(files.bed(herd, tmp_path), records, prune=0.8, keep_snps=keep, maf=0, call_rate=0)
    pairs = [int(name.removeprefix("rs_")) // 2 for name in results.snps.variant_id.values]
    assert pairs == [0, *range(150)]
    assert results.excluded.reason.tolist() == ["pruned at r² 0.8"] * 149


def test_preselection_finds_a_qtl_and_nothing_in_noise(tmp_path):
    herd, rng = files.simulate(n=400, m=4000), np.random.default_rng(0)
    qtl = 1000 + np.nanvar(herd.dosages[1000:], axis=1).argmax()
    records = pd.DataFrame({"id": herd.samples, "noise": rng.normal(size=400)})
    records["major"] = records.noise + 2 * np.nan_to_num(herd.dosages[qtl], nan=1)
    settings = {"preselect": 50, "keep_snps": files.write(tmp_path / "chip.txt", herd.variants.id[:50])}
    results = cv(files.bed(herd, tmp_path), records, trait=["noise", "major"], **settings)
    correlation = results.summary.set_index("trait").correlation
    assert abs(correlation["noise"]) < 3 / np.sqrt(400) and correlation["major"] > 0.6
    effects = results.snps.effect.sel({"trait": "major", "method": "gblup"}).values
    assert results.snps.variant_id.values[effects.argmax()] == f"rs_{qtl}"


def test_too_little_memory_is_refused_before_the_start(small_herd, tmp_path):
    with pytest.raises(gpdask.InputError, match=r"needs about .* GB.*--memory"):
        cv(small_herd.genotypes, small_herd.phenotypes, memory="2MB", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_genotypes_that_outgrow_the_memory_stream_to_the_same_predictions(small_herd, records, monkeypatch):
    resident, build = set(), Coded.__init__

    def watched(self, *arguments, **options):
        build(self, *arguments, **options)
        resident.add(self.resident)

    monkeypatch.setattr(Coded, "__init__", watched)
    methods = ["gblup:solver=iterative", "bayes-cpi:iterations=40"]
    roomy = cv(small_herd.genotypes, records, method=methods)
    assert resident == {True}
    tight = cv(small_herd.genotypes, records, method=methods, memory="160MB")
    assert False in resident
    np.testing.assert_allclose(tight.predictions.predicted, roomy.predictions.predicted, atol=0.01)


def test_grm_is_vanradens_with_missing_calls_at_the_mean(tmp_path, command):
    import xarray as xr

    herd = files.simulate(n=70)
    bed, frequency = files.bed(herd, tmp_path), np.nanmean(herd.dosages, axis=1) / 2
    command("grm", bed, "--out", tmp_path / "G.zarr", "--maf", 0.101, "--call-rate", 0)
    saved = xr.open_zarr(tmp_path / "G.zarr")
    np.testing.assert_allclose(saved.grm, vanraden(herd.codes[np.abs(frequency - 0.5) <= 0.399]), atol=1e-5)
    assert list(saved.sample_id.values) == list(herd.samples)
    np.testing.assert_allclose(gpdask.grm(bed, maf=0, call_rate=0).grm, vanraden(herd.codes), atol=1e-5)
    assert not list(tmp_path.glob(".*"))
