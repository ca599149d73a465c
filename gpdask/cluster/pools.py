"""Workers to run tasks on: threads of this process, or a Dask cluster that is already running."""

import logging
import socket
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, SpecCluster
from distributed.comm.inproc import global_manager

from gpdask.cluster.machine import local_cores, local_memory
from gpdask.cluster.nodes import Scheduler, Worker
from gpdask.cluster.stopping import abandon
from gpdask.cluster.tasks import Placement, Task
from gpdask.errors import InputError


class Pool:
    """A client and its workers.

    Attributes
    ----------
    capacity
        Each worker's ``memory`` resource, or None if they declare none.
    dashboard, tunnel
        The dashboard's link, and the command that reaches it from another machine.
    """

    def __init__(self, client: Client, scheduler: Scheduler | None = None, capacity: int | None = None):
        self.client, self.capacity = client, capacity
        if scheduler is None:
            self.dashboard, self.tunnel = client.dashboard_link, ""
        else:
            port = scheduler.http_server.port
            self.dashboard = f"http://127.0.0.1:{port}/status"
            self.tunnel = f"ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}"

    def supervise(self, left: Collection[Task]) -> str:
        """Look after the workers, given the unfinished tasks, and say how they are if there is news."""
        return ""


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Silence Dask's own log in this process: the driver reports what matters, once."""
    with ExitStack() as stack:
        for name in ("distributed", "distributed.client", "bokeh", "tornado.access"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


@contextmanager
def local_pool(placement: Placement) -> Iterator[Pool]:
    """One worker with a thread for each core, which talks to its scheduler through no port."""
    capacity = local_memory(placement)
    options = {"nthreads": local_cores(placement), "memory_limit": 0, "resources": {"memory": capacity}}
    # In-process addresses hold an IP address as a mere label; Dask warns if it finds no network to ask.
    global_manager._ip = global_manager._ip or "127.0.0.1"
    settings: dict[str, Any] = {"distributed.worker.profile.enabled": bool(placement.performance_report)}
    with quiet_dask(), ExitStack() as stack:
        with dask.config.set(settings):
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": {"protocol": "inproc://"}},
                workers={"local": {"cls": Worker, "options": options}},
            )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        busy = cluster.workers["local"].active_threads
        try:
            yield Pool(client, cluster.scheduler, capacity)
        except BaseException as cause:
            stack.close()  # first, so that no thread takes up another task
            abandon(busy, cause)
            raise


def callers_client() -> Client | None:
    """The client that the caller has opened, if there is one that ordinary code can wait on."""
    try:
        client = Client.current()
    except ValueError:
        return None
    return None if client.asynchronous else client


@contextmanager
def joined_pool(address: str | None) -> Iterator[Pool]:
    """The running cluster at `address`, or else the caller's. It is left running."""
    if address is None:
        yield Pool(Client.current())
        return
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the Dask scheduler at {address!r}: {error}. "
            "Check that it is running, and that Dask's configuration names its TLS keys if it has any."
        ) from None
    with quiet_dask(), client:
        yield Pool(client)
