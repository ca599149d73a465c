"""What happens on a worker around each task.

A task keeps a marker file while it runs. A marker that outlives its worker tells the next attempt that
this very task was cut short, which Dask's own count cannot: that also blames tasks that had not started.
"""

import pickle
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

from distributed import get_worker
from threadpoolctl import ThreadpoolController

from gpdask.cluster.markers import FINISHED, MARKERS, Marker, read_marker, write_marker
from gpdask.cluster.tasks import TaskError
from gpdask.errors import GpdaskError

# Attempts cut short with no progress. After a few, a task runs alone, so that it stops taking its
# neighbours with it, or being taken.
_ALONE_AFTER = 2
GIVE_UP_AFTER = 5


class Workload:
    """All of a run's callables, pickled together so that what they share reaches each worker once."""

    def __init__(self, folder: Path, pickled: bytes) -> None:
        self.folder, self.pickled = folder, pickled

    def __reduce__(self) -> tuple:
        return Workload, (self.folder, self.pickled)

    @cached_property
    def runs(self) -> dict[str, Callable[[], None]]:
        return pickle.loads(self.pickled)


class _Room:
    """Admits tasks in turn, while their shares of this process add up to no more than the whole."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._change = threading.Condition()
        self._shares: list[float] = []

    @contextmanager
    def take(self, share: float) -> Iterator[None]:
        with self._turn, self._change:
            self._change.wait_for(lambda: not self._shares or sum(self._shares) + share <= 1)
            self._shares.append(share)
        try:
            yield
        finally:
            with self._change:
                self._shares.remove(share)
                self._change.notify_all()


@cache
def _room(worker: str) -> _Room:
    return _Room()


@cache
def thread_pools() -> ThreadpoolController:
    """The BLAS libraries of NumPy and SciPy, loaded now so that none can escape a limit by loading later."""
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def attempt(workload: Workload, token: str, memory: int, *_needs: None) -> None:
    """Run one task with one BLAS thread, and raise `TaskError` whatever goes wrong."""
    # Dask repeats every finished task of a lost worker, and some results have been deleted on purpose.
    if (workload.folder / FINISHED / token).exists():
        return
    try:
        with _admitted(workload.folder, token, memory):
            thread_pools().limit(limits=1)
            workload.runs[token]()
    except (Exception, SystemExit) as error:
        text = str(error) if isinstance(error, GpdaskError) else f"{type(error).__name__}: {error}"
        raise TaskError(token, " ".join(text.split()), traceback.format_exc()) from None


@contextmanager
def _admitted(folder: Path, token: str, memory: int) -> Iterator[None]:
    worker, path = get_worker(), folder / MARKERS / token
    if not (folder / FINISHED).is_dir():
        raise GpdaskError(f"A worker cannot see {folder}. Put the run on a file system that all nodes share.")
    checkpoint = _checkpoint_time(folder, token)
    last = read_marker(folder, token)
    cut_short = last.attempts if last and last.checkpoint == checkpoint else 0
    if cut_short >= GIVE_UP_AFTER:
        raise GpdaskError(
            f"Its worker died {cut_short} times in a row with no progress saved. "
            "It may need more memory or a longer walltime: see the workers' logs."
        )
    # gpdask's own workers count memory as a Dask resource and have no limit; others have only a limit.
    limit = worker.memory_manager.memory_limit
    share = float("inf") if cut_short >= _ALONE_AFTER else memory / limit if limit else 0.0
    with _room(worker.address).take(share):
        write_marker(folder, token, Marker(worker.address, cut_short + 1, checkpoint))
        try:
            yield
            path.rename(folder / FINISHED / token)
        finally:
            path.unlink(missing_ok=True)


def _checkpoint_time(folder: Path, token: str) -> int:
    with suppress(FileNotFoundError):
        return (folder / "steps" / f"{token}.checkpoint").stat().st_mtime_ns
    return 0
