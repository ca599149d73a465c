"""Small tasks and other aids for the cluster tests. Workers import this module."""

import json
import os
import signal
import subprocess
import time
from functools import partial

import psutil
import yaml

from gpdask.cluster.tasks import Task


def toy(folder, name, action=None, *arguments, group="toy", **fields):
    """A task that calls `action`, and records when and where it ran and what came back."""
    return Task(name, group, name, partial(_run, folder / f"{name}.json", action, arguments), **fields)


def _run(path, action, arguments):
    if not path.exists():
        start = time.time()
        value = action(*arguments) if action else None
        job = os.environ.get("SLURM_JOB_ID")
        path.write_text(json.dumps({"start": start, "end": time.time(), "job": job, "value": value}))


def result(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def overlap(folder, first, second):
    a, b = result(folder, first), result(folder, second)
    return a["start"] < b["end"] and b["start"] < a["end"]


def throw(error):
    raise error


def die(after=0.0):
    time.sleep(after)
    os.kill(os.getpid(), signal.SIGKILL)


def advance_and_die(checkpoint, lives):
    checkpoint.parent.mkdir(exist_ok=True)
    with checkpoint.open("a") as file:
        file.write("x")
    if len(checkpoint.read_text()) < lives:
        die()


def hold(gate):
    until(gate.exists)


def meet(mine, other):
    mine.touch()
    hold(other)


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def environment():
    return dict(os.environ)


def blas_threads():
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_info

    return [pool["num_threads"] for pool in threadpool_info()]


def listening(pid=None):
    """The addresses on which a process listens."""
    connections = psutil.Process(pid).net_connections()
    return sorted(tuple(c.laddr) for c in connections if c.status == psutil.CONN_LISTEN)


def cluster_file(folder, **settings):
    usual = {"cores": 1, "memory": "2GB", "walltime": "00:10:00", "scheduler-options": {"host": "127.0.0.1"}}
    path = folder / "slurm.yaml"
    path.write_text(yaml.safe_dump({"jobqueue": {"slurm": usual | settings}}))
    return path


def queue():
    """The IDs of the jobs on the tests' own Slurm."""
    command = ["squeue", "--noheader", "--format=%i", "--states=PENDING,RUNNING"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
