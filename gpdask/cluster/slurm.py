"""A dask-jobqueue cluster on Slurm, closed to everyone who lacks the run's keys."""

import os
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
from distributed import Client, Security

from gpdask.cluster.jobfile import JobFile, Keys, job_options, read_job_file
from gpdask.cluster.jobqueue import SLURMCluster, WorkerJob
from gpdask.cluster.jobs import Jobs, SlurmError
from gpdask.cluster.nodes import Scheduler
from gpdask.cluster.pools import quiet_dask
from gpdask.cluster.supervisor import Supervisor, jobs_wanted
from gpdask.cluster.tasks import Task
from gpdask.errors import InputError, log
from gpdask.files import digest, remove

_SETTINGS = {
    "distributed.scheduler.worker-saturation": 1.0,  # no task waits on one worker while another is free
    "jobqueue.slurm.log-directory": None,  # `Jobs` places the logs
}


def describe_jobs(tasks: Sequence[Task], path: Path, most: int | None, folder: Path) -> str:
    """The jobs that would be submitted, with their script."""
    job = read_job_file(path)
    jobs, keys = _places(job, folder)
    return (
        f"They would run in {jobs_wanted(tasks, job, most)} Slurm job(s) of {job.cores} core(s) and "
        f"{job.memory}, each submitted by\n\n{shlex.join(jobs.sbatch)}\n\n{_draft_script(job, jobs, keys)}"
    )


@contextmanager
def slurm_pool(path: Path, most: int | None, folder: Path) -> Iterator[Supervisor]:
    """A scheduler in this process, and up to `most` jobs of workers, none of which outlives the block."""
    job = read_job_file(path)
    jobs, keys = _places(job, folder)
    jobs.logs.mkdir(parents=True, exist_ok=True)
    try:
        jobs.try_out(_draft_script(job, jobs, keys))
    except SlurmError as error:
        raise InputError(f"{path}: no job can be submitted. {error}") from None
    jobs.clear()  # those of a driver that was killed
    log.info("Slurm jobs are named %s. Their logs are in %s", jobs.name, jobs.logs)
    with quiet_dask(), ExitStack() as stack:
        security = stack.enter_context(_private_keys(keys))
        cluster = stack.enter_context(_start_cluster(path, job, jobs, keys, security))
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        stack.callback(jobs.clear)
        yield Supervisor(client, cluster.scheduler, job, cluster.job_script(), jobs, most)


def _places(job: JobFile, folder: Path) -> tuple[Jobs, Keys]:
    """The name comes from the folder, so that a restarted driver finds what a killed one left."""
    name = f"gpdask-{digest(str(folder))[:8]}"
    logs = _expanded(job.log_directory) if job.log_directory else folder / "cluster" / "logs"
    if "\\" in str(logs):
        raise InputError(f"Slurm cannot write logs under {logs}, for its backslash. Set 'log-directory'.")
    shared = job.shared_temp_directory
    return Jobs(name, logs), Keys(
        _expanded(shared) / f"{name}-keys" if shared else folder / "cluster" / "keys"
    )


def _expanded(path: str) -> Path:
    return Path(os.path.expandvars(path)).expanduser().resolve()


def _draft_script(job: JobFile, jobs: Jobs, keys: Keys) -> str:
    with dask.config.set(_SETTINGS):
        options = job_options(job, jobs.name, keys)
        return WorkerJob("tls://SCHEDULER:PORT", name="dummy-name", protocol="tls://", **options).job_script()


@contextmanager
def _private_keys(keys: Keys) -> Iterator[Security]:
    remove(keys.folder)
    keys.folder.mkdir(mode=0o700, parents=True)
    try:
        if keys.folder.stat().st_mode & 0o077:
            raise InputError(
                f"{keys.folder} cannot be made private, so other users could read the cluster's keys. "
                "Set 'shared-temp-directory' in the cluster file to a folder in your home."
            )
        made = Security.temporary()
        for file, text in ((keys.certificate, made.tls_worker_cert), (keys.key, made.tls_worker_key)):
            file.touch(mode=0o600)
            file.write_text(text)
        files = {"cert": str(keys.certificate), "key": str(keys.key)}
        roles = {f"tls_{r}_{kind}": files[kind] for r in ("client", "scheduler", "worker") for kind in files}
        yield Security(require_encryption=True, tls_ca_file=files["cert"], **roles)
    finally:
        remove(keys.folder)


def _start_cluster(path: Path, job: JobFile, jobs: Jobs, keys: Keys, security: Security) -> SLURMCluster:
    options = job.scheduler_options.model_dump(exclude_none=True)
    options["dashboard_port"] = int(options.pop("dashboard_address").lstrip(":"))
    try:
        with dask.config.set(_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use")  # the link names the one taken
            return SLURMCluster(
                job_cls=WorkerJob,  # type: ignore[arg-type]
                scheduler_cls=Scheduler,
                scheduler_options={"port": 0, **options},
                security=security,
                **job_options(job, jobs.name, keys),
            )
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{path}: the scheduler cannot listen ({error}). "
            "Check 'interface' and 'scheduler-options', and that its port is free."
        ) from None
