"""`gpdask cv` on a real Slurm, through the mishaps of a real cluster."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, Security

import gpdask
from gpdask.cluster.status import read_status
from gpdask.errors import InputError
from tests.cluster.toys import cluster_file, listening, queue, until

GPDASK = [sys.executable, "-m", "gpdask"]
QUICK = ["--trait", "milk", "--folds", "2", "--replicates", "1", "--method", "gblup"]
LONG = [*QUICK, "--method", "bayes-cpi:iterations=30000,burn_in=1000,chains=1"]


def succeed(*arguments, **options):
    ended = subprocess.run([*GPDASK, *arguments], capture_output=True, text=True, timeout=600, **options)
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.fixture(scope="module")
def cv(tmp_path_factory):
    herd = tmp_path_factory.mktemp("cluster") / "herd"
    succeed("simulate", "--out", herd, "--animals", "300", "--snps", "1500")
    return ["cv", herd / "genotypes.zarr", herd / "phenotypes.tsv"]


@contextmanager
def driver(out, *arguments):
    """A running command, whose output is in `said(out)`."""

    def as_in_a_terminal():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    with out.with_suffix(".log").open("w") as log:
        command = [*GPDASK, *arguments, "--out", out]
        process = subprocess.Popen(command, stdout=log, stderr=log, preexec_fn=as_in_a_terminal)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(timeout=60)


def said(out):
    return " ".join(out.with_suffix(".log").read_text().split())


def status(out):
    with suppress(InputError):
        return read_status(out)


def predictions(out):
    return pd.read_csv(out / "predictions.tsv", sep="\t", dtype=str)


def written(out, pattern):
    """When each of the steps' files of one kind was written."""
    times = {}
    for path in (out / "steps").glob(pattern):
        with suppress(FileNotFoundError):
            times[path.name] = path.stat().st_mtime_ns
    return times


def await_fresh_checkpoint(out):
    """Return once a chain is in mid-fit on a worker that was not running it before."""
    before = written(out, "*.checkpoint")
    until(lambda: written(out, "*.checkpoint").items() - before.items())


def nannies(out):
    """The first Python process of each of this run's jobs, known by the path of its key."""
    key = str(out / "cluster" / "keys" / "key.pem")
    return [p for p in psutil.process_iter(["cmdline"]) if key in (p.info["cmdline"] or [])]


def workers(out):
    return [child for nanny in nannies(out) for child in nanny.children() if listening(child.pid)]


def check_exposure(out, process):
    """Everything listens on loopback, and only the dashboard answers a client without the run's keys."""
    keys, dashboard = out / "cluster" / "keys", until(lambda: status(out).dashboard)
    assert [path.stat().st_mode & 0o077 for path in (keys, *keys.iterdir())] == [0, 0, 0]
    nanny, worker = nannies(out)[0], workers(out)[0]
    sockets = [address for p in (process, nanny, worker) for address in listening(p.pid)]
    assert [host for host, _ in sockets] == ["127.0.0.1"] * 4
    for host, port in sockets:
        with socket.create_connection((host, port), timeout=20) as plain, suppress(ConnectionResetError):
            plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            assert plain.recv(4).startswith(b"HTTP") == (f":{port}/" in dashboard)

    [address] = [word for word in nanny.cmdline() if word.startswith("tls://127")]
    certificate, other = str(keys / "certificate.pem"), Security.temporary()
    stranger = {"tls_client_cert": other.tls_client_cert, "tls_client_key": other.tls_client_key}
    owner = {"tls_client_cert": certificate, "tls_client_key": str(keys / "key.pem")}
    with pytest.raises(OSError):
        Client(address, security=Security(tls_ca_file=certificate, **stranger), timeout=1)
    with Client(address, security=Security(tls_ca_file=certificate, **owner), set_as_default=False) as client:
        assert client.nthreads()


def test_lost_jobs_workers_and_drivers_lose_no_fit_and_change_no_result(slurm, cv, tmp_path, monkeypatch):
    succeed(*cv, *LONG, "--out", tmp_path / "local")
    monkeypatch.setenv("GPDASK_CHECKPOINT_SECONDS", "0.1")
    out, study = tmp_path / "on slurm", [*cv, *LONG, "--cluster", cluster_file(tmp_path), "--workers", "1"]

    with driver(out, *study) as first:
        await_fresh_checkpoint(out)
        subprocess.run(["scancel", *queue()], check=True)
        until(lambda: "Slurm ended job" in said(out))

        await_fresh_checkpoint(out)
        [worker] = workers(out)
        worker.kill()
        worker.wait(30)

        await_fresh_checkpoint(out)
        chains = written(out, "*.checkpoint").keys()
        until(
            lambda: written(out, "*.checkpoint").keys() - chains
        )  # one chain has ended and the next is going
        first.kill()
    assert "Stopped" in succeed("status", out).stdout
    finished = written(out, "*.arrays")
    assert any(name.replace(".checkpoint", ".arrays") in finished for name in chains)

    with driver(out, *study) as second:
        assert second.wait(timeout=300) == 0, said(out)
    assert all(finished.get(name, time) == time for name, time in written(out, "*.arrays").items())
    assert not (out / "cluster" / "keys").exists()
    pd.testing.assert_frame_equal(predictions(out), predictions(tmp_path / "local"))


def test_a_running_study_is_closed_to_strangers_and_to_a_second_driver(slurm, cv, tmp_path):
    endless = [*QUICK[:-1], "bayes-cpi:iterations=10000000,thin=1000"]
    out, study = tmp_path / "run", [*cv, *endless, "--cluster", cluster_file(tmp_path), "--workers", "1"]
    with driver(out, *study) as process:
        until(lambda: status(out) and status(out).running)
        check_exposure(out, process)
        second = subprocess.run([*GPDASK, *study, "--out", out], capture_output=True, text=True, timeout=60)
        assert second.returncode != 0
        assert "in use by another gpdask" in " ".join(second.stderr.split())
        assert re.search(r"(?s)Running on .*1 running.*Dashboard: http", succeed("status", out).stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 128 + signal.SIGINT
    assert "Traceback" not in said(out)
    assert not (out / "cluster" / "keys").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_pending_jobs_show_their_reason_and_a_signal_clears_them(slurm, cv, tmp_path, number):
    out = tmp_path / "run"
    with driver(out, *cv, *QUICK, "--cluster", cluster_file(tmp_path, queue="stuck")) as process:
        until(lambda: "PartitionDown" in said(out))
        assert queue()
        process.send_signal(number)
        assert process.wait(timeout=20) == 128 + number
    assert not (out / "cluster" / "keys").exists()


def test_a_dry_run_submits_nothing_and_a_bad_partition_is_one_message(slurm, cv, tmp_path):
    out, study = tmp_path / "run", [*cv, *QUICK, "--cluster", cluster_file(tmp_path, queue="nowhere")]
    assert "#SBATCH -p nowhere" in succeed(*study, "--out", out, "--dry-run").stdout
    with driver(out, *study) as process:
        assert process.wait(timeout=30) != 0
    assert "invalid partition specified: nowhere" in said(out)
    assert "Traceback" not in said(out)


def test_a_read_only_install_with_no_writable_home_runs(slurm, cv, tmp_path):
    # Modes do not bind root, so a file stands wherever Python or numba would make a folder.
    package = tmp_path / "install" / "gpdask"
    shutil.copytree(Path(gpdask.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    before = sorted(package.rglob("*"))
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_CACHE", "MPLCONFIG"))
    }
    environment |= {"HOME": "/dev/null/home", "PYTHONPATH": str(package.parent)}
    study = [*cv, *QUICK, "--cluster", cluster_file(tmp_path), "--workers", "1", "--out", tmp_path / "run"]
    ended = succeed(*study, env=environment, cwd=tmp_path)
    assert len(predictions(tmp_path / "run")) > 100
    assert sorted(package.rglob("*")) == before
    assert "/dev/null/home" not in ended.stderr
