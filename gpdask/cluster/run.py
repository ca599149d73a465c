"""Running a study's tasks wherever they are placed. Dask is imported only when there is work for it."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gpdask.cluster.machine import local_cores, local_memory
from gpdask.cluster.status import duration
from gpdask.cluster.tasks import Placement, Task, chain_seconds
from gpdask.errors import InputError


def run_tasks(
    tasks: Sequence[Task], placement: Placement, folder: Path, already_done: int = 0
) -> dict[str, str]:
    """Run every task that can be run. The caller holds `folder` with `lock.exclusive`.

    Returns
    -------
    One line by token for each task that failed or whose upstream did. Their tracebacks are in
    ``folder/cluster/failures.log``.
    """
    from gpdask.cluster.monitor import Monitor

    monitor = Monitor(tasks, folder.resolve(), already_done)
    try:
        if tasks:
            from gpdask.cluster.driver import drive

            drive(tasks, placement, monitor)
    finally:
        monitor.close()
    return monitor.failures


def check_placement(placement: Placement) -> None:
    """Raise `InputError` for a placement that cannot work, starting and writing nothing."""
    if placement.cluster and placement.scheduler:
        raise InputError("--cluster starts a cluster and --scheduler joins one. Give only one of them.")
    if placement.workers is not None and placement.workers < 1:
        raise InputError(f"--workers is {placement.workers}. Give 1 or more.")
    if placement.performance_report and placement.performance_report.is_dir():
        raise InputError(
            f"{placement.performance_report} is a folder. Name a file for the performance report."
        )
    if placement.cluster:
        from gpdask.cluster.jobfile import read_job_file

        read_job_file(placement.cluster)


def worker_memory(placement: Placement) -> int:
    """The most bytes that one task may declare."""
    if placement.cluster:
        from gpdask.cluster.jobfile import read_job_file

        return read_job_file(placement.cluster).capacity
    if _joins_running_cluster(placement):
        from gpdask.cluster.pools import joined_pool

        with joined_pool(placement.scheduler) as pool:
            workers = pool.client.scheduler_info(n_workers=-1)["workers"].values()
        if limits := [worker["memory_limit"] for worker in workers if worker["memory_limit"]]:
            return min(limits)
    return local_memory(placement)


def describe_plan(tasks: Sequence[Task], placement: Placement, folder: Path) -> str:
    """What `run_tasks` would do, and its estimated cost. Nothing is submitted or written."""
    if not tasks:
        return "Every task is done already."
    groups = defaultdict(list)
    for task in tasks:
        groups[task.group].append(task)
    rows = [*groups.items(), ("all", list(tasks))]
    width = max(len(name) for name, _ in rows)
    lines = [f"{'':{width}}    tasks  core-hours  GB for one"]
    for name, members in rows:
        hours, memory = sum(task.seconds for task in members) / 3600, max(task.memory for task in members)
        lines.append(f"{name:{width}} {len(members):8,} {hours:11,.3f} {memory / 1e9:11,.2f}")
    longest = duration(max(chain_seconds(tasks).values()))
    lines += ["", f"These are estimates. The longest chain of tasks takes about {longest}."]
    return "\n".join([*lines, _describe_workers(tasks, placement, folder)])


def _describe_workers(tasks: Sequence[Task], placement: Placement, folder: Path) -> str:
    if placement.cluster:
        from gpdask.cluster.slurm import describe_jobs

        return describe_jobs(tasks, placement.cluster, placement.workers, folder.resolve())
    if _joins_running_cluster(placement):
        return f"They would run on the Dask cluster at {placement.scheduler or 'the current client'}."
    cores, memory = local_cores(placement), local_memory(placement)
    return f"They would run here, {cores} at a time, within {memory / 1e9:.1f} GB."


def _joins_running_cluster(placement: Placement) -> bool:
    if placement.scheduler or "distributed" not in sys.modules:
        return bool(placement.scheduler)
    from gpdask.cluster.pools import callers_client

    return callers_client() is not None
