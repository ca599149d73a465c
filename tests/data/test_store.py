import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from gpdask.data import writing
from gpdask.data.store import MISSING, Store, write_store
from gpdask.errors import InputError
from tests.data.genotype_files import simulate


def save(herd, path, cuts=()):
    return write_store(path, herd.samples, herd.variants, np.split(herd.codes, cuts), herd.unit)


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    """A store with several chunks in both directions."""
    herd = simulate(n=45, m=700)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "SLAB_BYTES", 1)
        patch.setattr(writing, "SAMPLE_CHUNK", 16)
        store = save(herd, tmp_path_factory.mktemp("tiled") / "herd.zarr", [3, 3, 600])
    assert (store.chunk, store.sample_chunk) == (256, 16)
    return herd, store


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 700), st.integers(0, 800), st.slices(45))
def test_any_block_reads_as_written(tiled, start, stop, samples):
    herd, store = tiled
    codes = store.read(start, stop, samples)
    assert codes.flags.c_contiguous
    np.testing.assert_array_equal(codes, herd.codes[start:stop, samples])


@pytest.mark.filterwarnings("error")
def test_xarray_reads_calls_with_no_help(tiled):
    herd, store = tiled
    dataset = xr.open_zarr(store.path)
    np.testing.assert_array_equal(dataset.call_dosage, herd.codes.view(np.int8))
    assert dataset.sample_id.values.tolist() == herd.samples.tolist()
    assert dataset.contig_id.values[dataset.variant_contig.values].tolist() == list(herd.variants.chromosome)
    assert store.variants.equals(herd.variants)


@pytest.mark.filterwarnings("error")
def test_xarray_scales_dosages(tmp_path):
    herd = simulate(unit=100)
    np.testing.assert_allclose(xr.open_zarr(save(herd, tmp_path / "s").path).call_dosage, herd.dosages)


@pytest.mark.parametrize("unit", [1, 100])
def test_counts_agree_with_numpy(tmp_path, unit):
    herd = simulate(n=2100, m=40, unit=unit)
    herd.codes[0] = MISSING
    store, dosages = save(herd, tmp_path / "s"), herd.dosages
    counts = [(np.floor(dosages + 0.5) == copies).sum(axis=1) for copies in range(3)]
    np.testing.assert_array_equal(store.genotype_counts.T, counts)
    np.testing.assert_allclose(store.means, [0, *np.nanmean(dosages[1:], axis=1)])
    np.testing.assert_allclose(store.sample_call_rate, np.isfinite(dosages).mean(axis=0))
    weights = np.random.PCG64(0).random_raw(40) | np.uint64(1)
    np.testing.assert_array_equal(store.array("sample_hash"), (weights[:, None] * herd.codes).sum(axis=0))


def test_identical_genotypes_are_twins_but_not_on_little_evidence(tmp_path):
    herd = simulate(n=7)
    herd.codes[:, [2, 3]] = herd.codes[:, [0]]
    herd.codes[-1, [0, 2, 3]] = 0, 0, 1
    herd.codes[:, 5:] = MISSING
    assert save(herd, tmp_path / "a").twins.tolist() == [0, 1, 0, 3, 4, 5, 6]
    assert save(herd.take(slice(10)), tmp_path / "b").twins.tolist() == list(range(7))


def test_digest_follows_the_content_alone(tmp_path):
    herd = simulate()
    first = save(herd, tmp_path / "a").digest
    assert save(herd, tmp_path / "b", [7, 300]).digest == first
    assert save(herd.having(position=5), tmp_path / "b").digest != first
    herd.codes[9, 9] = 1 if herd.codes[9, 9] != 1 else 0
    assert save(herd, tmp_path / "b").digest != first


def test_slabs_stay_within_the_budget():
    assert writing.chunk_shape(2_000_000, 6558) == (4096, 6558)
    assert writing.chunk_shape(50_000, 100_000) == (256, 8192)


def test_a_store_travels_as_its_path_and_reads_without_heavy_libraries(tiled):
    _, store = tiled
    assert len(store.variants) and len(pickle.dumps(store)) < 500
    script = f"import sys; from gpdask.data.store import Store; s = Store({str(store.path)!r}); s.read(0, 9)"
    script += "; s.variants; assert not {'xarray', 'dask', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_newer_format_is_refused(tmp_path):
    store = save(simulate(), tmp_path / "s")
    (store.path / ".zattrs").write_text(json.dumps(store.attrs | {"gpdask_store": 99}))
    with pytest.raises(InputError, match="Upgrade gpdask"):
        Store(store.path)


def test_a_damaged_chunk_is_named(tmp_path):
    store = save(simulate(), tmp_path / "s")
    chunk = store.path / "call_dosage" / "0.0"
    chunk.write_bytes(chunk.read_bytes()[:-5])
    with pytest.raises(InputError, match=r"0\.0 is lost or damaged"):
        store.read(0, 5)
