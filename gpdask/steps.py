"""Steps: pieces of work whose result is a file named by a digest of what determines it.

That one rule gives sharing (equal steps are one task), resuming (a step whose file exists is done) and
safety (changed input has another name).
"""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from gpdask.files import Arrays, digest, load_arrays, save_arrays
from gpdask.version import __version__


class _FitClock(threading.local):
    """Each thread's clock. It stands still while kernels are compiled, for which no method is to blame."""

    paused = 0.0

    def __call__(self) -> float:
        return time.perf_counter() - self.paused


clock = _FitClock()


class Cost(NamedTuple):
    """Rough seconds on one core, and peak bytes."""

    seconds: float
    memory: float


@dataclass
class Checkpoint:
    """Where a long computation keeps its state. With no path, nothing is kept."""

    path: Path | None = None
    interval: float = field(default_factory=lambda: float(os.environ.get("GPDASK_CHECKPOINT_SECONDS", 60)))
    began: float = field(default_factory=clock)  # earlier by the time that earlier attempts worked
    saved: float = field(default_factory=time.monotonic)

    def load(self) -> Arrays | None:
        """The state that an earlier attempt left."""
        return load_arrays(self.path, skip=("seconds",)) if self.path and self.path.exists() else None

    def due(self) -> bool:
        """Whether it is time to save."""
        return self.path is not None and time.monotonic() - self.saved >= self.interval

    def save(self, state: Mapping[str, Any]) -> None:
        """Replace the saved state."""
        if self.path:
            save_arrays(self.path, {"seconds": clock() - self.began, **state})
        self.saved = time.monotonic()

    def resume(self, stage: str) -> Arrays | None:
        """The state that an earlier attempt kept for one stage of a computation that has several."""
        found = {k.partition("/")[2]: v for k, v in self._stages.items() if k.partition("/")[0] == stage}
        return found or None

    def keep(self, stage: str, state: Mapping[str, Any]) -> None:
        """Note a stage's state, and save all the stages if it is time."""
        if self.path:
            self._stages.update({f"{stage}/{name}": value for name, value in state.items()})
            if self.due():
                self.save(self._stages)

    @cached_property
    def _stages(self) -> Arrays:
        return self.load() or {}


class Step:
    """One task of a study. Subclasses are frozen dataclasses that carry paths, never genotypes."""

    large: ClassVar[bool] = False  # deleted once nothing needs it

    @property
    def per_fit(self) -> bool:
        """Whether its time counts towards the fits that need it, as a study-wide step's does not."""
        return True

    @property
    def folder(self) -> Path:
        """Where results are kept."""
        raise NotImplementedError

    def identity(self) -> tuple[object, ...]:
        """Everything that determines the result."""
        raise NotImplementedError

    def title(self) -> tuple[str, str]:
        """The group and the name to show."""
        raise NotImplementedError

    def needs(self) -> Sequence["Step"]:
        """The steps whose results `compute` loads."""
        return ()

    def cost(self) -> Cost:
        """What `compute` is expected to take."""
        raise NotImplementedError

    def compute(self) -> Arrays:
        """Do the work."""
        raise NotImplementedError

    @cached_property
    def key(self) -> str:
        """The name of the result."""
        return digest(__version__, type(self).__name__, *self.identity())

    @property
    def path(self) -> Path:
        """The file of the result."""
        return self.folder / f"{self.key}.arrays"

    def checkpoint(self) -> Checkpoint:
        """This step's checkpoint."""
        return Checkpoint(self._checkpoint_path, began=clock() - self._earlier_seconds())

    def run(self) -> None:
        """Compute and save the result, unless it is there."""
        if self.path.exists():
            return
        start = clock() - self._earlier_seconds()
        result = self.compute()
        seconds = clock() - start + self._upstream_seconds()
        save_arrays(self.path, {"seconds": seconds, **result})
        self._checkpoint_path.unlink(missing_ok=True)

    def load(self) -> Arrays:
        """The result, computed here and now if no task has done so."""
        if not self.path.exists():
            for step in self.needs():
                step.load()
            self.run()
        return load_arrays(self.path)

    @property
    def _checkpoint_path(self) -> Path:
        return self.folder / f"{self.key}.checkpoint"

    def _earlier_seconds(self) -> float:
        return _seconds(self._checkpoint_path) if self._checkpoint_path.exists() else 0.0

    def _upstream_seconds(self) -> float:
        return sum(_seconds(step.path) for step in self.needs() if step.per_fit)


def _seconds(path: Path) -> float:
    return float(load_arrays(path, first=1)["seconds"])
