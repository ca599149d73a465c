"""Following a run: its failures, its status file and its progress bar."""

import json
import shutil
import socket
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from gpdask.cluster.forecast import Forecast
from gpdask.cluster.markers import FINISHED, MARKERS, read_marker
from gpdask.cluster.status import STATUS, Status
from gpdask.cluster.tasks import Task, TaskError
from gpdask.errors import log
from gpdask.files import atomic, remove

FAILURES = Path("cluster", "failures.log")
_LOG_SECONDS = 60


class Monitor:
    """The driver's account of a run.

    Attributes
    ----------
    left
        The tasks that have not ended, by token.
    failures
        One line for each task that failed or whose upstream did, by token.
    """

    def __init__(self, tasks: Sequence[Task], folder: Path, already_done: int) -> None:
        self.folder, self.done = folder, already_done
        self.tasks = {task.token: task for task in tasks}
        self.left = dict(self.tasks)
        self.failures: dict[str, str] = {}
        self._forecast = Forecast()
        self._sampled = time.monotonic()
        remove(folder / FAILURES)
        remove(folder / MARKERS)
        (folder / FINISHED).mkdir(parents=True)

    def close(self) -> None:
        """Save the last status, and drop the markers, which a worker that is ending may still touch."""
        self.save(threads={})
        shutil.rmtree(self.folder / MARKERS, ignore_errors=True)

    def finish(self, token: str) -> None:
        self.done += 1
        self._forecast.finished(self.left.pop(token))

    def fail(self, token: str, error: BaseException) -> None:
        task = self.left.pop(token)
        if isinstance(error, TaskError):
            culprit, line, details = error.args
        else:
            culprit, details = token, "".join(traceback.format_exception(error))
            line = " ".join(f"{type(error).__name__}: {error}".split())
        if culprit != token:
            self.failures[token] = f"It needs {self.tasks[culprit].label}, which failed: {line}"
            return
        self.failures[token] = line
        with (self.folder / FAILURES).open("a", encoding="utf-8") as file:
            file.write(f"== {task.label}\n{details}\n")

    def save(self, threads: Mapping[str, int], dashboard: str = "", cluster: str = "") -> Status:
        """Write and return the status, given the threads of each live worker."""
        running = self._running(threads)
        now = time.monotonic()
        self._forecast.ran(running, now - self._sampled)
        self._sampled = now
        left = self._forecast.seconds_left(self.left.values(), sum(threads.values())) if running else None
        status = Status(
            done=self.done,
            running=len(running),
            failed=len(self.failures),
            waiting=len(self.left) - len(running),
            seconds_left=left,
            driver_alive=bool(dashboard),
            dashboard=dashboard,
            host=socket.gethostname(),
            cluster=cluster,
            updated=time.time(),
            running_tasks=[self.tasks[token].label for token in running],
            failures=[f"{self.tasks[token].label}: {line}" for token, line in self.failures.items()],
        )
        with atomic(self.folder / STATUS) as draft:
            draft.write_text(json.dumps(asdict(status)))
        return status

    def _running(self, workers: Mapping[str, int]) -> list[str]:
        """The tokens whose markers belong to live workers."""
        tokens = [path.name for path in (self.folder / MARKERS).glob("*") if path.name in self.left]
        return [t for t in tokens if (marker := read_marker(self.folder, t)) and marker.worker in workers]


@contextmanager
def progress_display(shown: bool) -> Iterator[Callable[[Status], None]]:
    """Yield a function that shows a status: as a bar on a terminal, otherwise now and then in the log."""
    console = Console(stderr=True, force_jupyter=False)
    if shown and console.is_terminal:
        columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=console, auto_refresh=False, transient=True) as bar:
            row = bar.add_task("Starting", total=None)
            yield lambda status: bar.update(
                row, description=status.counts, completed=status.done, total=status.total, refresh=True
            )
        return
    logged = time.monotonic()

    def write_line(status: Status) -> None:
        nonlocal logged
        if shown and time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            log.info("%s", status.counts)

    yield write_line
