import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client

import gpdask
from gpdask.files import write_table
from tests.data import genotype_files as files
from tests.study.tools import cv, in_memory, read

COLUMNS = {
    "predictions": "trait method replicate fold id observed predicted",
    "metrics": "trait method replicate fold n_train n_test "
    "correlation accuracy slope bias mse log_mse seconds",
    "summary": "trait method correlation correlation_se",
    "comparisons": "trait method_a method_b difference gain_percent ci_low ci_high p_corrected bonferroni_p",
    "excluded": "kind id reason",
}


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "error::FutureWarning")
def test_a_week_from_simulation_to_calves(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("simulate", "--out", "herd", "--animals", 80, "--snps", 200)
    command("import", "herd/genotypes.bed", "--out", "herd.zarr")
    assert command("info", "herd.zarr").out.split()[:4] == ["animals", "80", "variants", "200"]
    study = ["herd.zarr", "herd/phenotypes.tsv", "--trait", "milk", "--method", "gblup"]
    study += ["--method", "bann:models=2", "--method", "bann-gblup:models=2"]
    outcome = command("cv", *study, "--folds", 2, "--replicates", 1, "--out", "run", "--no-report")
    assert outcome.err.count("SNP sets:") == 1 and "correlation" in outcome.out
    for name, columns in COLUMNS.items():
        assert set(columns.split()) <= set(read(f"run/{name}.tsv").columns)
    assert xr.open_zarr("run/results.zarr").effect.dims == ("trait", "method", "variant")
    assert "Finished." in command("status", "run").out
    command("report", "run")
    assert "bann-gblup" in (tmp_path / "run" / "report.html").read_text()
    assert "h²" in command("fit", "--config", "run/study.toml", "--out", "model").out
    assert "milk: gblup" in command("info", "model").out
    for _ in range(2):  # its own table may be written again
        command("predict", "model", "herd/genotypes.bed", "--out", "calves.tsv")
    assert len(read("calves.tsv")) == 240


def test_help_loads_no_heavy_library():
    script = "import sys, gpdask.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pandas", "dask", "numba"} & set(loaded.split())


@pytest.mark.parametrize(
    "name", ["demo", "import", "info", "simulate", "grm", "cv", "fit", "predict", "deregress"]
)
def test_every_command_has_help(command, name):
    assert f"gpdask {name}" in command(name, "--help").out


def test_flags_override_the_config_and_a_dry_run_fits_nothing(command, small_herd, tmp_path):
    lines = [
        f"genotypes = '{small_herd.genotypes}'",
        f"phenotypes = '{small_herd.phenotypes}'",
        "out = 'run'",
    ]
    config = files.write(tmp_path / "study.toml", [*lines, "trait = 'milk'", "method = 'rf'", "folds = 4"])
    plan = command("cv", "--config", config, "--replicates", 3, "--dry-run").out
    assert plan.splitlines()[1].split()[:2] == ["rf", "12"]
    assert not (tmp_path / "run" / "metrics.tsv").exists()


def test_deregressed_proofs_feed_a_study(command, small_herd, records, tmp_path):
    write_table(records.assign(ebv=records.milk_published), tmp_path / "proofs.tsv")
    options = ["--heritability", 0.3, "--reliability", "milk_reliability", "--pedigree", small_herd.pedigree]
    assert (
        "150 deregressed"
        in command("deregress", tmp_path / "proofs.tsv", *options, "--out", tmp_path / "drp.tsv").out
    )
    proofs = read(tmp_path / "drp.tsv")
    np.testing.assert_allclose(proofs.reliability, records.milk_reliability)
    assert proofs.drp.std() > records.milk_published.std()
    results = cv(small_herd.genotypes, tmp_path / "drp.tsv", trait="drp", reliability="reliability")
    np.testing.assert_allclose(results.predictions.set_index("id").observed[proofs.id], proofs.drp)
    assert results.metrics.accuracy.notna().all()


def test_formulas_stay_text_in_every_table(small_herd, records, tmp_path):
    herd = in_memory(small_herd.genotypes)
    herd.samples[:3] = records.loc[:2, "id"] = ["=1+1", "@SUM(A1)", "-007"]
    records = records.rename(columns={"milk": "+cmd"})
    cv(files.bed(herd, tmp_path), records, trait="+cmd", out=tmp_path / "run")
    predictions = read(tmp_path / "run" / "predictions.tsv")
    assert {"'=1+1", "'@SUM(A1)", "-007"} <= set(predictions.id) and set(predictions.trait) == {"'+cmd"}
    assert "=1+1" in set(gpdask.load_results(tmp_path / "run").predictions.id)


def test_python_takes_datasets_and_frames_and_uses_the_callers_client(small_herd, records, tmp_path, caplog):
    expected = cv(small_herd.genotypes, small_herd.phenotypes).predictions
    dataset = gpdask.import_genotypes(small_herd.plink, tmp_path / "herd.zarr")
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **addresses) as client:
        assert "current client" in cv(small_herd.genotypes, records, dry_run=True)
        found = cv(dataset, records).predictions
        assert client.status == "running"
    np.testing.assert_allclose(found.predicted, expected.predicted)


def test_python_takes_a_frame_of_counts_and_a_series_of_records(small_herd, records):
    herd = in_memory(small_herd.genotypes)
    counts, milk = pd.DataFrame(herd.dosages.T, herd.samples, herd.variants.id), records.set_index("id").milk
    expected = cv(small_herd.genotypes, records, chromosomes=range(1, 30)).predictions
    for table in (milk, milk.to_xarray()):
        np.testing.assert_allclose(cv(counts, table).predictions.predicted, expected.predicted, atol=0.01)
    with pytest.raises(gpdask.InputError, match="IDs as its index"):
        cv(counts.reset_index(drop=True), records)
    with pytest.raises(gpdask.InputError, match="no setting 'traits'"):
        gpdask.cv(counts, records, traits="milk")
