"""The state of a run, as its driver last saved it, for reading from another shell."""

import json
import socket
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpdask.cluster.lock import is_held
from gpdask.errors import InputError

STATUS = Path("cluster", "status.json")
_FRESH_SECONDS = 60
_MOST_LISTED = 10


@dataclass(frozen=True)
class Status:
    """Counts of a run's tasks, and where to watch them."""

    done: int = 0
    running: int = 0
    failed: int = 0
    waiting: int = 0
    seconds_left: float | None = None
    driver_alive: bool = False
    dashboard: str = ""
    host: str = ""
    cluster: str = ""
    updated: float = 0.0
    running_tasks: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return self.done + self.running + self.failed + self.waiting

    @property
    def counts(self) -> str:
        text = f"{self.done:,} of {self.total:,} tasks done, {self.running:,} running, "
        text += f"{self.failed:,} failed, {self.waiting:,} waiting"
        return text if self.seconds_left is None else f"{text}; about {duration(self.seconds_left)} left"

    def __str__(self) -> str:
        if self.driver_alive:
            state = f"Running on {self.host}."
        elif self.waiting:
            state = "Stopped. Run the same command again to carry on."
        else:
            state = "Finished, with failures." if self.failed else "Finished."
        lines = [state, self.counts, self.cluster, self.dashboard and f"Dashboard: {self.dashboard}"]
        for word, items in (("running", self.running_tasks), ("failed", self.failures)):
            lines += [f"  {word}: {item}" for item in items[:_MOST_LISTED]]
            if len(items) > _MOST_LISTED:
                lines.append(f"  {word}: {len(items) - _MOST_LISTED:,} more")
        return "\n".join(filter(None, lines))


def duration(seconds: float) -> str:
    """``40 s``, ``12 min`` or ``3.5 h``."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def read_status(folder: Path) -> Status:
    """The state of the run in `folder`. Nothing counts as running once its driver is gone."""
    folder = Path(folder)
    held = is_held(folder)
    try:
        saved = Status(**json.loads((folder / STATUS).read_text()))
    except (OSError, ValueError, TypeError):
        if held:
            return Status(driver_alive=True, host="a machine that is still reading the input")
        raise InputError(f"{folder} holds no run. Name the folder that was given to --out.") from None
    # Some shared file systems keep locks within each machine, so a fresh file from elsewhere also counts.
    fresh = saved.driver_alive and time.time() - saved.updated < _FRESH_SECONDS
    if held or (fresh and saved.host != socket.gethostname()):
        return replace(saved, driver_alive=True)
    return Status(
        done=saved.done,
        failed=saved.failed,
        waiting=saved.waiting + saved.running,
        host=saved.host,
        updated=saved.updated,
        failures=saved.failures,
    )
