import json
import subprocess
import sys
import time

import pytest

from gpdask.cluster.forecast import Forecast
from gpdask.cluster.lock import exclusive
from gpdask.cluster.markers import MARKERS
from gpdask.cluster.monitor import Monitor
from gpdask.cluster.status import STATUS, read_status
from gpdask.cluster.tasks import TaskError
from gpdask.errors import GpdaskError, InputError
from tests.cluster.toys import toy

HOLDER = """
import pathlib, sys
from gpdask.cluster.forecast import Forecast
from gpdask.cluster.lock import exclusive
import gpdask.cluster.status
with exclusive(pathlib.Path(sys.argv[1])):
    print({"numpy", "dask"} & set(sys.modules) or "light", flush=True)
    input()
"""


def test_a_second_driver_is_refused_until_the_first_is_dead(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "light\n"
        with pytest.raises(GpdaskError, match=f"in use.*process {first.pid} on"), exclusive(tmp_path):
            pass
        assert read_status(tmp_path).driver_alive
        first.kill()
    with exclusive(tmp_path), pytest.raises(GpdaskError, match="in use"), exclusive(tmp_path):
        pass


@pytest.fixture
def saved(tmp_path):
    """Six tasks of 100 s: one failed, one on a live worker, one on a dead worker."""
    monitor = Monitor([toy(tmp_path, name, seconds=100) for name in "abcdef"], tmp_path, already_done=3)
    monitor.fail("f", TaskError("f", "It broke.", ""))
    for token, worker in (("a", "live"), ("b", "dead")):
        marker = {"worker": worker, "attempts": 1, "checkpoint": 0}
        (tmp_path / MARKERS / token).write_text(json.dumps(marker))
    monitor.save({"live": 2}, "http://127.0.0.1:1/status")
    return tmp_path


def test_status_of_a_live_run(saved):
    with exclusive(saved):
        status = read_status(saved)
    assert (status.done, status.running, status.failed, status.waiting) == (3, 1, 1, 4)
    assert status.seconds_left == pytest.approx(5 * 100 / 2, abs=2)
    for text in (
        "about 4 min left",
        "running: toy a",
        "failed: toy f: It broke.",
        "http://127.0.0.1:1/status",
    ):
        assert text in str(status)


def test_time_left_learns_each_methods_pace(tmp_path):
    slow = [toy(tmp_path, f"slow{i}", group="slow", seconds=100) for i in range(5)]
    other, forecast = toy(tmp_path, "other", seconds=100), Forecast()
    forecast.ran(["slow0"], 800)
    assert forecast.seconds_left(slow[:1], 1) == 200  # overdue, yet not about to end
    forecast.ran(["slow0"], 200)
    forecast.finished(slow[0])
    forecast.ran(["slow1"], 300)
    assert forecast.seconds_left([*slow[1:], other], 2) == pytest.approx((4000 - 300 + 100) / 2, rel=0.05)


def test_nothing_runs_once_the_driver_is_dead(saved):
    status = read_status(saved)
    assert (status.driver_alive, status.running, status.waiting, status.dashboard) == (False, 0, 5, "")
    assert "Run the same command again" in str(status)


@pytest.mark.parametrize(("age", "alive"), [(5, True), (500, False)])
def test_a_driver_whose_lock_is_not_visible_here_lives_while_it_writes(saved, age, alive):
    content = json.loads((saved / STATUS).read_text()) | {"host": "elsewhere", "updated": time.time() - age}
    (saved / STATUS).write_text(json.dumps(content))
    assert read_status(saved).driver_alive == alive


def test_a_folder_with_no_run(tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        read_status(tmp_path)
    assert not list(tmp_path.iterdir())
