"""Supervision, on a real Slurm, with tasks that misbehave to order."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from gpdask.cluster import attempts
from gpdask.cluster.run import run_tasks
from gpdask.cluster.status import STATUS
from gpdask.cluster.tasks import Placement, Task
from gpdask.errors import GpdaskError, InputError
from tests.cluster.toys import (
    advance_and_die,
    cluster_file,
    die,
    environment,
    hold,
    meet,
    queue,
    result,
    toy,
    until,
)

pytestmark = pytest.mark.usefixtures("slurm")


def test_a_bad_partition_fails_within_seconds_in_slurms_words(tmp_path):
    placement, start = Placement(cluster=cluster_file(tmp_path, queue="nowhere")), time.monotonic()
    with pytest.raises(InputError, match=r"slurm\.yaml.*invalid partition specified: nowhere"):
        run_tasks([toy(tmp_path, "a")], placement, tmp_path)
    assert time.monotonic() - start < 10


def test_jobs_that_die_before_connecting_end_the_run_with_their_log(tmp_path):
    placement = Placement(cluster=cluster_file(tmp_path, python="/no/such/python"))
    with pytest.raises(GpdaskError, match=r"(?s)before their workers connect.*/no/such/python: No such file"):
        run_tasks([toy(tmp_path, "a")], placement, tmp_path)
    assert not (tmp_path / "cluster" / "keys").exists()


def test_odd_paths_stay_text_and_workers_get_scratch_of_their_own(tmp_path, monkeypatch):
    folder = tmp_path / 'it\'s "a" $(touch leak) `touch leak` 100%j; é'
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PLACE", "node")
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/dev/null/unwritable")
    path = cluster_file(folder, local_directory=f"{folder}/$PLACE")
    assert run_tasks([toy(folder, "a", environment)], Placement(cluster=path), folder) == {}
    seen = result(folder, "a")["value"]
    assert Path(seen["TMPDIR"]).parent == folder / "node"
    assert Path(seen["NUMBA_CACHE_DIR"]).parent == Path(seen["TMPDIR"])
    until(lambda: not Path(seen["TMPDIR"]).exists(), 15)
    assert list(tmp_path.iterdir()) == [folder]
    assert not list(tmp_path.rglob("leak"))
    assert "Start worker" in (folder / "cluster" / "logs" / f"{seen['SLURM_JOB_ID']}.log").read_text()


def test_the_cluster_fits_the_tasks_left_and_bears_a_silent_controller(tmp_path, monkeypatch, caplog):
    tasks = [toy(tmp_path, name, hold, tmp_path / f"{name}.gate") for name in "abc"]
    placement = Placement(cluster=cluster_file(tmp_path, cores=2, processes=2), workers=5)
    with ThreadPoolExecutor() as thread:
        run = thread.submit(run_tasks, tasks, placement, tmp_path)
        try:
            until(lambda: (tmp_path / STATUS).exists() and '"running": 3' in (tmp_path / STATUS).read_text())
            jobs = queue()
            assert len(jobs) == 2
            (tmp_path / "empty.conf").touch()
            with monkeypatch.context() as outage:
                outage.setenv("SLURM_CONF", str(tmp_path / "empty.conf"))
                (tmp_path / "a.gate").touch()
                (tmp_path / "b.gate").touch()
                until(lambda: "Trying again" in caplog.text)
            [last] = until(lambda: len(queue()) == 1 and queue())
            assert last in jobs
        finally:
            for name in "abc":
                (tmp_path / f"{name}.gate").touch()
        assert run.result() == {}
    assert result(tmp_path, "c")["job"] == last


def test_large_tasks_spread_over_jobs_though_one_has_the_cores_for_all(tmp_path):
    tasks = [
        toy(tmp_path, a, meet, tmp_path / f"{a}.here", tmp_path / f"{b}.here", memory=10**9)
        for a, b in ("ab", "ba")
    ]
    assert run_tasks(tasks, Placement(cluster=cluster_file(tmp_path, cores=4)), tmp_path) == {}
    assert result(tmp_path, "a")["job"] != result(tmp_path, "b")["job"]


def test_a_task_that_kills_workers_fails_alone_unless_it_makes_progress(tmp_path):
    tasks = [
        Task("block", "grm", "block", partial(advance_and_die, tmp_path / "block.runs", 1), seconds=4),
        toy(tmp_path, "poison", die, 0.3, seconds=3, needs=("block",)),
        toy(tmp_path, "neighbour", time.sleep, 1, seconds=2),
        toy(
            tmp_path,
            "long",
            advance_and_die,
            tmp_path / "steps" / "long.checkpoint",
            attempts.GIVE_UP_AFTER + 2,
            needs=("block",),
        ),
    ]
    failures = run_tasks(tasks, Placement(cluster=cluster_file(tmp_path, cores=3)), tmp_path)
    assert list(failures) == ["poison"]
    assert "died 5 times in a row with no progress" in failures["poison"]
    assert (tmp_path / "block.runs").read_text() == "x"  # a finished task is not repeated with its worker
