"""The driver: it opens a pool of workers, submits the tasks and follows them to their end."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker, performance_report

from gpdask.cluster.attempts import thread_pools
from gpdask.cluster.graph import submit
from gpdask.cluster.monitor import Monitor, progress_display
from gpdask.cluster.pools import Pool, callers_client, joined_pool, local_pool
from gpdask.cluster.stopping import exit_on_signals
from gpdask.cluster.tasks import Placement, Task, TaskError
from gpdask.errors import GpdaskError, log
from gpdask.files import atomic

_TICK_SECONDS = 1.0
_KILLED = "Workers died more often than this scheduler allows. Run the same command to carry on."
_LOST = (
    "The Dask scheduler was lost or cancelled the tasks. Finished fits are kept: run the same command again."
)


def drive(tasks: Sequence[Task], placement: Placement, monitor: Monitor) -> None:
    """Run `tasks` until each has finished or failed, and record that in `monitor`."""
    with ExitStack() as stack:
        stack.enter_context(exit_on_signals())
        stack.enter_context(thread_pools().limit(limits=1))  # gives the caller's BLAS its threads back
        pool = stack.enter_context(_open_pool(placement, monitor.folder))
        log.info("Dashboard: %s%s", pool.dashboard, pool.tunnel and f" (from elsewhere: {pool.tunnel})")
        if not placement.cluster and not pool.client.nthreads():
            log.warning("The Dask cluster has no workers yet. The tasks will wait for some.")
        if placement.performance_report:
            stack.enter_context(_reporting(pool.client, placement.performance_report))
        futures = submit(pool.client, tasks, monitor.folder, pool.capacity)
        stack.callback(_release, futures)
        _follow(pool, futures, monitor, placement.progress)


def _open_pool(placement: Placement, folder: Path) -> AbstractContextManager[Pool]:
    if placement.cluster:
        from gpdask.cluster.slurm import slurm_pool

        return slurm_pool(placement.cluster, placement.workers, folder)
    if placement.scheduler or callers_client():
        return joined_pool(placement.scheduler)
    return local_pool(placement)


def _follow(pool: Pool, futures: dict[str, Future], monitor: Monitor, progress: bool) -> None:
    tokens = {future.key: token for token, future in futures.items()}
    ended: SimpleQueue[Future] = SimpleQueue()
    for future in futures.values():
        future.add_done_callback(ended.put)
    with progress_display(progress) as show:
        while monitor.left:
            news = pool.supervise(monitor.left.values())
            try:
                threads = pool.client.nthreads()
            except (OSError, RuntimeError) as error:
                raise GpdaskError(_LOST) from error
            show(monitor.save(threads, pool.dashboard, news))
            tick = time.monotonic() + _TICK_SECONDS
            with suppress(Empty):
                while monitor.left and (wait := tick - time.monotonic()) > 0:
                    future = ended.get(timeout=wait)
                    _record(future, tokens[future.key], monitor)


def _record(future: Future, token: str, monitor: Monitor) -> None:
    if future.cancelled():
        raise GpdaskError(_LOST)
    if future.status == "error":
        error = future.exception()
        monitor.fail(
            token, TaskError(token, _KILLED, str(error)) if isinstance(error, KilledWorker) else error
        )
    else:  # even if its worker has been lost since: the result is on disk
        monitor.finish(token)


def _release(futures: dict[str, Future]) -> None:
    """Leave nothing to run on a cluster that outlives us, though a traceback may keep the futures."""
    for future in futures.values():
        future.release()


@contextmanager
def _reporting(client: Client, path: Path) -> Iterator[None]:
    with atomic(path) as draft, client.as_current():
        report = performance_report(filename=str(draft))
        report.__enter__()
        yield
        report.__exit__(None, None, None)  # not after Ctrl-C, which should not wait for it
    log.info("Dask's performance report: %s", path)
