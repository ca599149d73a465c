import asyncio
import logging
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask
import pytest
from dask.system import CPU_COUNT
from distributed import Client, get_worker
from hypothesis import given
from hypothesis import strategies as st

from gpdask.cluster.machine import cgroup_limits
from gpdask.cluster.run import check_placement, describe_plan, run_tasks, worker_memory
from gpdask.cluster.status import read_status
from gpdask.cluster.tasks import Placement, Task, chain_seconds
from gpdask.errors import InputError
from tests.cluster.toys import blas_threads, hold, listening, overlap, result, throw, toy, until

two_cores = pytest.mark.skipif(CPU_COUNT < 2, reason="needs two cores")


@pytest.fixture
def client():
    """A caller's own cluster, whose worker has a memory limit but no resources."""
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"n_workers": 1, "threads_per_worker": 2, "memory_limit": 3 * 10**9, "protocol": "tcp"}
    unmanaged = {f"distributed.worker.memory.{name}": False for name in ("spill", "pause", "target")}
    with (
        dask.config.set(unmanaged),
        Client(processes=False, host="127.0.0.1", **options, **loopback) as client,
    ):
        yield client


def test_long_chains_start_first_and_needs_come_before(tmp_path):
    tasks = [
        toy(tmp_path, "short", seconds=1),
        toy(tmp_path, "fit", seconds=100, needs=("grm",)),
        toy(tmp_path, "medium", seconds=50),
        toy(tmp_path, "grm", seconds=0.1),
    ]
    assert run_tasks(tasks, Placement(workers=1), tmp_path) == {}
    order = sorted((task.name for task in tasks), key=lambda name: result(tmp_path, name)["start"])
    assert order[0] == "grm"
    assert order.index("medium") < order.index("short")


@given(st.lists(st.tuples(st.integers(0, 100), st.sets(st.integers(0, 7))), min_size=1, max_size=8))
def test_chain_seconds_match_a_search_of_every_path(rows):
    tasks = [
        Task("", "", str(i), print, tuple(str(j) for j in needs if j < i), seconds)
        for i, (seconds, needs) in enumerate(rows)
    ]

    def longest(task):
        return task.seconds + max((longest(t) for t in tasks if task.token in t.needs), default=0)

    assert chain_seconds(tasks) == {task.token: longest(task) for task in tasks}


def test_a_failure_is_reported_while_the_others_finish(tmp_path, caplog):
    tasks = [
        toy(tmp_path, "bad", throw, ZeroDivisionError("two\nlines")),
        toy(tmp_path, "after", needs=("bad",)),
        toy(tmp_path, "explained", throw, InputError("No records.")),
        toy(tmp_path, "good"),
    ]
    assert run_tasks(tasks, Placement(), tmp_path, already_done=5) == {
        "bad": "ZeroDivisionError: two lines",
        "after": "It needs toy bad, which failed: ZeroDivisionError: two lines",
        "explained": "No records.",
    }
    assert (tmp_path / "good.json").exists()
    assert "in throw" in (tmp_path / "cluster" / "failures.log").read_text()
    status = read_status(tmp_path)
    assert (status.done, status.running, status.failed, status.waiting) == (6, 0, 3, 0)
    assert "Finished, with failures." in str(status)
    assert not [record for record in caplog.records if record.name != "gpdask"]


@two_cores
@pytest.mark.parametrize(("memory", "together"), [(400, True), (600, False)])
def test_a_worker_starts_no_more_than_it_can_hold(tmp_path, memory, together):
    tasks = [toy(tmp_path, name, time.sleep, 0.4, memory=memory) for name in "ab"]
    run_tasks(tasks, Placement(workers=2, memory=1000), tmp_path)
    assert overlap(tmp_path, "a", "b") == together


def test_tasks_have_one_blas_thread_and_the_caller_keeps_its_own(tmp_path):
    before = blas_threads()
    run_tasks([toy(tmp_path, "a", blas_threads)], Placement(), tmp_path)
    assert set(result(tmp_path, "a")["value"]) == {1}
    assert blas_threads() == before


def test_only_the_dashboard_listens_and_only_on_loopback(tmp_path, caplog):
    caplog.set_level(logging.INFO, "gpdask")
    before, gate = listening(), tmp_path / "gate"
    tasks = [
        toy(tmp_path, "milk r1 f3", hold, gate, group="bayes-b:pi=0.9"),
        toy(tmp_path, "next", needs=("milk r1 f3",)),
    ]
    with ThreadPoolExecutor() as thread:
        run = thread.submit(run_tasks, tasks, Placement(), tmp_path)
        try:
            until(lambda: (tmp_path / "cluster" / "status.json").exists())
            link = until(
                lambda: (tmp_path / "cluster" / "running" / "milk r1 f3").exists() and caplog.text
            ).split()
            [(host, port)] = set(listening()) - set(before)
            assert host == "127.0.0.1"
            assert {f"http://127.0.0.1:{port}/status", f"{port}:127.0.0.1:{port}"} <= set(link)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = direct.open(f"http://127.0.0.1:{port}/status").read().decode()
            assert "bokeh" in page
        finally:
            gate.touch()
        assert run.result() == {}
    assert listening() == before


def prefix_and_key():
    from distributed.worker import thread_state

    return [dask.utils.key_split(thread_state.key), thread_state.key[1], get_worker().address]


def test_the_callers_client_is_used_and_left_open(tmp_path, client):
    tasks = [toy(tmp_path, "milk r1 f3", prefix_and_key, group="bayes-b:pi=0.9")]
    assert run_tasks(tasks, Placement(), tmp_path) == {}
    [address] = client.nthreads()
    assert result(tmp_path, "milk r1 f3")["value"] == ["bayes‑b:pi=0.9", "milk r1 f3", address]
    assert worker_memory(Placement()) == 3 * 10**9
    until(lambda: not client.cluster.scheduler.tasks)


def test_a_joined_cluster_without_resources_still_keeps_to_its_memory(tmp_path, client):
    tasks = [toy(tmp_path, name, time.sleep, 0.3, memory=2 * 10**9) for name in "ab"]
    assert run_tasks(tasks, Placement(scheduler=client.scheduler.address), tmp_path) == {}
    assert not overlap(tmp_path, "a", "b")
    assert client.submit(abs, -1).result() == 1


def test_it_runs_inside_an_event_loop_as_in_jupyter(tmp_path):
    async def cell():
        return run_tasks([toy(tmp_path, "a")], Placement(), tmp_path)

    assert asyncio.run(cell()) == {}
    assert (tmp_path / "a.json").exists()


class Records:
    pickled = 0

    def __reduce__(self):
        Records.pickled += 1
        return Records, ()


def test_what_tasks_share_is_pickled_once(tmp_path):
    records = Records()
    tasks = [Task(str(i), "fit", str(i), partial(id, records)) for i in range(200)]
    assert run_tasks(tasks, Placement(), tmp_path) == {}
    assert Records.pickled == 1


def test_performance_report(tmp_path):
    report = tmp_path / "a [folder]" / "dask.html"
    run_tasks([toy(tmp_path, "a", group="gblup")], Placement(performance_report=report), tmp_path)
    assert "gblup" in report.read_text()


LONG_KERNEL = """
import sys, numpy, pathlib
from gpdask.cluster.run import Placement, Task, run_tasks
folder = pathlib.Path(sys.argv[1])
def fit():
    matrix = numpy.eye(5000)
    (folder / "started").touch()
    while True:
        matrix @ matrix
run_tasks([Task("a", "b", "c", fit)], Placement(), folder)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_promptly_in_mid_kernel(tmp_path, number):
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [sys.executable, "-c", LONG_KERNEL, tmp_path], preexec_fn=as_in_a_terminal
    ) as driver:
        try:
            until((tmp_path / "started").exists)
            driver.send_signal(number)
            assert driver.wait(timeout=10) == 128 + number
        finally:
            driver.kill()
    assert "Stopped" in str(read_status(tmp_path))


def test_an_interrupted_notebook_leaves_no_fit_running(tmp_path):
    def fit():
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            hold(tmp_path / "never")
        finally:
            (tmp_path / "ended").touch()

    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run_tasks([Task("a", "b", "c", fit)], Placement(), tmp_path)
    signal.signal(signal.SIGUSR1, usual)
    until((tmp_path / "ended").exists, 5)


def test_the_plan_adds_up_and_writes_nothing(tmp_path):
    tasks = [toy(tmp_path, str(i), group="gblup", seconds=1800, memory=i * 10**9) for i in (1, 2, 3)]
    rows = [line.split() for line in describe_plan(tasks, Placement(), tmp_path / "run").splitlines()]
    assert ["gblup", "3", "1.500", "3.00"] in rows
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "placement", [Placement(workers=0), Placement(cluster=Path("a.yaml"), scheduler="tcp://127.0.0.1:1")]
)
def test_impossible_placements_are_refused(placement):
    with pytest.raises(InputError, match="Give"):
        check_placement(placement)


def test_a_jobs_memory_limit_is_found_above_its_own_cgroup(tmp_path):
    files = {
        "membership": "0::/slurm/job_7/step_0\n4:memory:/old\n3:cpu:/other",
        "slurm/job_7/step_0/memory.max": "max",
        "slurm/job_7/memory.max": "8000\n",
        "memory/old/memory.limit_in_bytes": "9000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_limits(tmp_path / "membership", tmp_path) == [8000, 9000]
