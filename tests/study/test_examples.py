"""The papers' studies and the notebooks, at a small size."""

import re
import shutil
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import gpdask

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.fixture
def studies(tmp_path, small_herd):
    (tmp_path / "studies").mkdir()
    for config in (ROOT / "studies").glob("*.toml"):
        shutil.copy(config, tmp_path / "studies")
    (tmp_path / "studies" / "herd").symlink_to(small_herd.folder)
    return tmp_path / "studies"


def shortened(command, config, *options):
    """Run a study whose own plan is sound, with short chains and small forests."""
    command("cv", "--config", config, "--dry-run")
    for label in tomllib.loads(config.read_text())["method"]:
        label = re.sub(r"(iterations|burn_in)=(\d)0000", r"\1=\g<2>0", label).replace("thin=50", "thin=2")
        options += ("--method", label.replace("tune=cv", "tune=cv,trees=4"))
    command("cv", "--config", config, "--no-report", *options)
    return gpdask.load_results(config.parent / "runs" / config.stem)


def test_the_study_of_banns(command, studies):
    results = shortened(command, studies / "banns.toml", "--trait", "milk", "--folds", 2, "--replicates", 1)
    assert len(results.summary) == 6 and results.summary.accuracy.notna().all()
    assert results.predictions.observed.std() == pytest.approx(1, abs=0.1)


def test_the_study_of_ssvs(command, studies, records):
    results = shortened(command, studies / "ssvs.toml")
    assert len(results.summary) == 12 and set(results.years.year) == {2017, 2018, 2019}
    rows = results.predictions.query("trait == 'protein'").merge(records, on="id")
    np.testing.assert_allclose(rows.observed, rows.protein_published)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_without_errors_or_stray_warnings(path, studies):
    notebook, folder = nbformat.read(path, 4), studies.with_name("notebooks")
    assert not any(cell.get("outputs") for cell in notebook.cells)
    folder.mkdir()
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    printed = [output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not re.search(r"\w+Warning", "".join(printed))
