"""Dask's scheduler and worker, as gpdask's own clusters run them."""

from typing import Any

import distributed
from distributed.diagnostics.task_stream import TaskStreamPlugin
from distributed.scheduler import TaskState, WorkerState
from tornado.httputil import HTTPServerRequest


class Scheduler(distributed.Scheduler):
    """Hands tasks out in order of priority, and loads its dashboard on the first visit.

    Attributes
    ----------
    names_seen
        The name of every worker that has connected, however briefly.
    """

    def __init__(self, *, dashboard_port: int = 0, **options: Any) -> None:
        options |= {"dashboard": False, "dashboard_address": f"127.0.0.1:{dashboard_port}"}
        # The tasks count the deaths of their workers themselves: see attempts.py.
        super().__init__(**options, allowed_failures=10**9)
        self.names_seen: set[str] = set()
        self._newly_ready: TaskState | None = None
        self.add_plugin(TaskStreamPlugin(self))  # so that a late visitor sees the whole run
        self.http_application.add_application(_FirstVisit(self))

    def is_rootish(self, ts: TaskState) -> bool:
        """Queue every task here until a worker has room for it.

        Dask would deal out all tasks with resources at once, to whichever workers had connected by then.
        """
        self._newly_ready = ts  # Dask asks for a worker next, without saying for which task
        return True

    def decide_worker_rootish_queuing_enabled(self) -> WorkerState | None:
        """The least busy worker with a free thread and enough memory. Dask's queue minds only threads."""
        task, self._newly_ready = self._newly_ready or self.queued.peek(), None
        memory = (task.resource_restrictions or {}).get("memory", 0)
        roomy = [
            w for w in self.idle_task_count if w.used_resources["memory"] + memory <= w.resources["memory"]
        ]
        return min(roomy, key=lambda worker: len(worker.processing), default=None)

    async def check_worker_ttl(self) -> None:
        """Never drop a worker for mere silence, as during a long call that holds the GIL.

        A dead worker shows by its broken connection.
        """

    async def add_worker(self, comm: Any, **details: Any) -> None:
        self.names_seen.add(str(details["name"]))
        await super().add_worker(comm, **details)


class _FirstVisit:
    """Stands in for the dashboard until a page is asked for, since Bokeh is slow to import."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        from distributed.dashboard.scheduler import connect

        application = self.scheduler.http_application
        application.applications.remove(self)
        connect(application, self.scheduler.http_server, self.scheduler)
        return application.find_handler(request, **options)


class Worker(distributed.Worker):
    """Opens no HTTP port, and closes without waiting for a fit that may have hours to go."""

    def start_http_server(self, *args: Any, **options: Any) -> None:
        pass

    async def close(self, *args: Any, **options: Any) -> str | None:  # type: ignore[override]
        return await super().close(*args, **{**options, "executor_wait": False})
