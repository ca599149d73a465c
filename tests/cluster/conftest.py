import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.cluster.toys import queue

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="package")
def slurm_folder():
    """A one-machine Slurm: the one already started in GPDASK_SLURM_DIR, or else a new one. Never a site's."""
    if started := os.environ.get("GPDASK_SLURM_DIR"):
        yield Path(started)
        return
    script, folder = ROOT / "deploy" / "local-slurm.sh", tempfile.mkdtemp(prefix="slurm", dir="/tmp")
    try:
        start = subprocess.run([script, "start", folder], capture_output=True, text=True)
        if start.returncode:
            pytest.skip(f"no Slurm to test on: {start.stderr.strip()}")
        yield Path(folder)
        subprocess.run([script, "stop", folder], check=True)
    finally:
        shutil.rmtree(folder)


@pytest.fixture
def slurm(slurm_folder, monkeypatch):
    """Point Slurm's commands at the tests' own, and check that the test leaves its queue empty."""
    monkeypatch.setenv("SLURM_CONF", str(slurm_folder / "slurm.conf"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    with (slurm_folder / "slurm.conf").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # tests count the jobs in the queue, so parallel ones take turns
        yield
        if left := queue():
            subprocess.run(["scancel", *left], check=True)
    assert not left
