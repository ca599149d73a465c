import pytest
from distributed import Client

from gpdask.data import conversion, writing
from gpdask.data.importing import describe, import_genotypes, open_genotypes
from gpdask.data.readers import vcf
from gpdask.data.store import write_store
from gpdask.errors import InputError
from tests.data import genotype_files as files


@pytest.fixture
def herd(monkeypatch):
    monkeypatch.setattr(writing, "SLAB_BYTES", 1)
    return files.simulate(m=1000)


def digest_of(herd, folder):
    return write_store(folder / "expected", herd.samples, herd.variants, [herd.codes]).digest


def test_an_interrupted_import_leaves_no_store_and_resumes(tmp_path, herd, monkeypatch):
    source, out = files.vcf(herd, tmp_path), tmp_path / "out" / "herd.zarr"
    write_run, written = conversion._write_run, []

    def fail_at_the_third(genotypes, starts, *rest):
        if len(written) == 2:
            raise OSError("disk full")
        written.append(starts[0])
        write_run(genotypes, starts, *rest)

    monkeypatch.setattr(conversion, "_write_run", fail_at_the_third)
    with pytest.raises(OSError, match="disk full"):
        import_genotypes([source], out, workers=1)
    assert not out.exists()
    monkeypatch.setattr(vcf, "_codes", None)  # the VCF is not parsed again
    monkeypatch.setattr(conversion, "_write_run", lambda *a: (written.append(a[1][0]), write_run(*a)))
    store = import_genotypes([source], out)
    assert sorted(written) == [0, 256, 512, 768]
    assert store.digest == digest_of(herd, tmp_path)
    assert list(out.parent.iterdir()) == [out]


def test_an_import_interrupted_at_the_very_end_resumes(tmp_path, herd, monkeypatch):
    source, out = files.bed(herd, tmp_path), tmp_path / "herd.zarr"
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(conversion, "atomic", None)
        import_genotypes([source], out)
    assert not out.exists()
    monkeypatch.setattr(conversion, "_write_run", None)
    assert (import_genotypes([source], out).read(0, 1000) == herd.codes).all()


def test_the_same_content_is_not_imported_again_but_changed_content_is(tmp_path, herd, monkeypatch):
    source, out = files.bed(herd, tmp_path), tmp_path / "herd.zarr"
    first = import_genotypes([source], out)
    with monkeypatch.context() as patch:
        patch.setattr(conversion, "convert_files", None)
        source.touch()
        assert import_genotypes([source], out).digest == first.digest
    herd.codes[5, 5] = 1 if herd.codes[5, 5] != 1 else 0
    assert (
        import_genotypes([files.bed(herd, tmp_path)], out).digest == digest_of(herd, tmp_path) != first.digest
    )


def test_an_output_holding_something_else_is_untouched(tmp_path, herd):
    source = files.bed(herd, tmp_path)
    before = sorted(tmp_path.iterdir()), source.read_bytes()
    for out in (tmp_path, source):
        with pytest.raises(InputError, match="is not a genotype store"):
            import_genotypes([source], out)
    assert (sorted(tmp_path.iterdir()), source.read_bytes()) == before
    other = import_genotypes([files.vcf(herd.take(slice(9)), tmp_path)], tmp_path / "other.zarr")
    with pytest.raises(InputError, match="store of other genotypes"):
        import_genotypes([source], other.path)
    assert open_genotypes([other.path], tmp_path / "unused").n_variants == 9


def test_a_run_folder_takes_the_newest_genotypes(tmp_path, herd):
    open_genotypes([files.bed(herd, tmp_path)], tmp_path / "run")
    found = describe(open_genotypes([files.vcf(herd.take(slice(500)), tmp_path)], tmp_path / "run"))
    assert (found["animals"], found["variants"], found["chromosomes"]) == (31, 500, ["1", "23"])
    assert found["call_rate"] == pytest.approx((herd.codes[:500] != 255).mean())


def test_the_callers_client_does_the_work(tmp_path, herd):
    sources = [files.bed(herd.take(slice(300)), tmp_path), files.vcf(herd.take(slice(300, None)), tmp_path)]
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **loopback) as client:
        store = import_genotypes(sources, tmp_path / "herd.zarr")
        assert client.cluster.workers[0].state.executed_count == 1 + 4
    assert store.digest == digest_of(herd, tmp_path)
