"""Keeping as many Slurm jobs as the unfinished tasks can use."""

import math
import time
from collections.abc import Collection

from distributed import Client

from gpdask.cluster.jobfile import JobFile
from gpdask.cluster.jobs import Jobs, SlurmError
from gpdask.cluster.nodes import Scheduler
from gpdask.cluster.pools import Pool
from gpdask.cluster.tasks import Task
from gpdask.errors import GpdaskError, log

DEFAULT_JOBS = 10
_FALSE_STARTS = 3
_REFUSALS = 10
_LONGEST_PAUSE = 30.0


def jobs_wanted(tasks: Collection[Task], job: JobFile, most: int | None) -> int:
    """How many jobs would run all of `tasks` at once, as cores and memory allow, up to `most`."""
    threads, capacity = job.threads, job.capacity
    processes = sum(1 / max(min(threads, capacity // max(task.memory, 1)), 1) for task in tasks)
    return min(math.ceil(round(processes / job.processes, 6)), most or DEFAULT_JOBS)


class Supervisor(Pool):
    """A pool of Slurm jobs. It submits them itself, since dask-jobqueue notices no job that fails."""

    def __init__(
        self, client: Client, scheduler: Scheduler, job: JobFile, script: str, jobs: Jobs, most: int | None
    ) -> None:
        super().__init__(client, scheduler, job.capacity)
        self._scheduler, self._job, self._script, self._jobs, self._most = scheduler, job, script, jobs, most
        self._live: dict[str, str] = {}  # job -> why it is pending, or ''
        self._false_starts = self._refusals = 0
        self._last_log = self._reasons = ""
        self._situation: object = None
        self._pause = self._next_look = 0.0

    def supervise(self, left: Collection[Task]) -> str:
        wanted = jobs_wanted(left, self._job, self._most)
        if self._time_to_look(wanted):
            try:
                self._forget_ended_jobs()
                self._grow(wanted)
                self._shrink(wanted)
                self._refusals = 0
            except SlurmError as error:
                self._bear(error)
        return self._news()

    def _workers(self) -> dict[str, list]:
        """The scheduler's record of each connected worker, by job."""
        workers: dict[str, list] = {}
        for worker in list(self._scheduler.workers.values()):
            workers.setdefault(_job_of(str(worker.name)), []).append(worker)
        return workers

    def _time_to_look(self, wanted: int) -> bool:
        """Ask Slurm at once when something changes and ever more rarely after, to spare its controller."""
        situation, now = (wanted, set(self._workers())), time.monotonic()
        if situation != self._situation:
            self._situation, self._pause = situation, 0.5
        elif now < self._next_look:
            return False
        self._pause = min(self._pause * 1.4, _LONGEST_PAUSE)
        self._next_look = now + self._pause
        return True

    def _forget_ended_jobs(self) -> None:
        queue = self._jobs.queue()
        ended = self._live.keys() - queue.keys()
        self._live = queue
        connected = ended & {_job_of(name) for name in self._scheduler.names_seen.copy()}
        if connected:
            self._false_starts = 0
            log.info("Slurm ended job %s. Its tasks carry on in another.", ", ".join(sorted(connected)))
        elif ended:
            self._false_starts += 1
            self._last_log = self._jobs.log_end(min(ended))
            log.info("Job %s ended before its worker connected.", ", ".join(sorted(ended)))

    def _grow(self, wanted: int) -> None:
        if self._false_starts < _FALSE_STARTS:
            while len(self._live) < wanted:
                self._live[self._jobs.submit(self._script)] = "None"
        elif not self._live:
            raise GpdaskError(f"Slurm jobs keep ending before their workers connect. {self._last_log}")

    def _shrink(self, wanted: int) -> None:
        """Cancel jobs that are not needed: first those with no worker yet, and never one at work."""
        workers = self._workers()
        idle = [job for job in self._live if not any(worker.processing for worker in workers.get(job, []))]
        idle.sort(key=lambda job: (job in workers, not self._live[job]))
        if surplus := idle[: max(len(self._live) - wanted, 0)]:
            if addresses := [worker.address for job in surplus for worker in workers.get(job, [])]:
                self.client.retire_workers(addresses)
            self._jobs.cancel(*surplus)
            self._live = {job: reason for job, reason in self._live.items() if job not in surplus}

    def _bear(self, error: SlurmError) -> None:
        """A busy controller or a limit on queued jobs is no reason to stop while any job may be alive."""
        self._refusals += 1
        if self._refusals >= _REFUSALS and not self._live:
            raise error
        if self._refusals == 1:
            log.warning("Slurm said: %s. Trying again.", error)

    def _news(self) -> str:
        pending = [reason for reason in self._live.values() if reason]
        reasons = ", ".join(sorted(set(pending) - {"None"}))  # Slurm's word before it has looked at a job
        news = f"Slurm jobs: {len(self._live) - len(pending)} running, {len(pending)} pending"
        news += f" ({reasons})" if reasons else ""
        if reasons and reasons != self._reasons:
            log.info("%s", news)
        self._reasons = reasons
        return news


def _job_of(worker_name: str) -> str:
    """``job-17``, or ``job-17-0`` for one of several processes, belongs to job 17."""
    return worker_name.removeprefix("job-").partition("-")[0]
