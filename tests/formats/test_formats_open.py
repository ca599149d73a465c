"""What each format version wrote must open, whole, in every later gpdask.

N.zip holds a simulated store, a run and a model of format N, and calves.tsv, which that model predicted
then. Add an archive for each new format; never rewrite one.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import gpdask
from gpdask.data import store
from gpdask.study import folder

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def saved(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_the_current_formats_have_an_archive():
    assert str(max(store.FORMAT_VERSION, folder.FORMAT_VERSION)) in [path.stem for path in ARCHIVES]


def test_a_store_opens(saved):
    assert gpdask.info(saved / "store.zarr")["animals"] == 60
    assert xr.open_zarr(saved / "store.zarr")["call_dosage"].shape == (120, 60)


def test_a_run_opens_and_gives_its_report(saved):
    results = gpdask.load_results(saved / "run")
    written = pd.read_csv(saved / "run" / "predictions.tsv", sep="\t")
    assert list(results.predictions["predicted"]) == pytest.approx(list(written["predicted"]))
    assert "bann-gblup" in gpdask.make_report(saved / "run").read_text(encoding="utf-8")


def test_a_model_predicts_what_it_did(saved):
    then = pd.read_csv(saved / "calves.tsv", sep="\t")
    now = gpdask.predict(saved / "model", saved / "store.zarr")
    columns = ["gebv", "reliability", "predicted"]
    pd.testing.assert_frame_equal(now[columns], then[columns], rtol=1e-3, atol=1e-5)
