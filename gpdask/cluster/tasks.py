"""What is to be run, and where."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path


@dataclass(frozen=True)
class Task:
    """One step of a study, which becomes one Dask task.

    Attributes
    ----------
    name
        Readable, such as ``milk r1 f3``. It may hold any text.
    group
        The dashboard's group: a method's label, or ``grm``.
    token
        A digest of the content. Progress shows as changes to ``steps/<token>.checkpoint``.
    run
        Picklable. It writes its own result atomically, and returns at once if that exists.
    needs
        Tokens of other tasks in the same list.
    seconds, memory
        Estimates: the time on one core, and the peak in bytes.
    """

    name: str
    group: str
    token: str
    run: Callable[[], None]
    needs: tuple[str, ...] = ()
    seconds: float = 1.0
    memory: int = 0

    @property
    def label(self) -> str:
        return f"{self.group} {self.name}"


class TaskError(Exception):
    """Why a task failed. Its arguments are the task's token, one line, and the traceback."""

    def __str__(self) -> str:
        return str(self.args[1])


@dataclass(frozen=True)
class Placement:
    """Where tasks run: on Slurm, on a running scheduler, on the caller's client, or else in this process.

    Attributes
    ----------
    workers
        Cores of this machine, or the most jobs at once with `cluster`.
    cluster
        A dask-jobqueue configuration file.
    scheduler
        The address of a running Dask scheduler.
    performance_report
        Where to save Dask's performance report.
    memory
        Bytes that tasks may hold at once on this machine; by default, all that the process can spare.
    progress
        Whether to show progress.
    """

    workers: int | None = None
    cluster: Path | None = None
    scheduler: str | None = None
    performance_report: Path | None = None
    memory: int | None = None
    progress: bool = True


def chain_seconds(tasks: Sequence[Task]) -> dict[str, float]:
    """For each token, the time of the longest chain of work that starts with that task."""
    seconds = {task.token: task.seconds for task in tasks}
    needs = {task.token: task.needs for task in tasks}
    after: dict[str, float] = defaultdict(float)
    chains = {}
    for token in reversed(list(TopologicalSorter(needs).static_order())):
        chains[token] = seconds[token] + after[token]
        for need in needs[token]:
            after[need] = max(after[need], chains[token])
    return chains
