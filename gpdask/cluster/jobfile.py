"""A dask-jobqueue configuration file, checked, and the job script that it describes."""

import difflib
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import dask
import yaml
from dask.utils import parse_bytes
from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveInt, ValidationError

from gpdask.cluster.machine import for_tasks
from gpdask.errors import InputError

_WORKER_NAME = '--name "job-$SLURM_JOB_ID"'
_EXAMPLE = "jobqueue:\n  slurm:\n    cores: 8\n    memory: 16GB\n    walltime: '04:00:00'"


def _size(text: str) -> str:
    if parse_bytes(text) < 100_000_000:
        raise ValueError("too little to run Python; give a unit, as in 16GB")
    return text


class _SchedulerOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))
    host: str | None = None
    interface: str | None = None
    port: int | None = None
    contact_address: str | None = None
    dashboard_address: Annotated[str, AfterValidator(lambda text: f":{int(text.rpartition(':')[2])}")] = ":0"


class JobFile(BaseModel):
    """The settings under ``jobqueue: slurm:``, with dask-jobqueue's names and meanings."""

    model_config = _SchedulerOptions.model_config
    cores: PositiveInt
    memory: Annotated[str, AfterValidator(_size)]
    processes: PositiveInt = (
        1  # dask-jobqueue would split the cores, and each process would load the genotypes
    )
    name: str | None = None
    queue: str | None = None
    account: str | None = None
    walltime: str | None = (
        None  # never a number: YAML reads 4:00:00 as 14400, and Slurm takes that for minutes
    )
    job_cpu: PositiveInt | None = None
    job_mem: str | None = None
    job_extra_directives: list[str] = []
    job_directives_skip: list[str] = []
    job_script_prologue: list[str] = []
    shebang: str | None = None
    python: str | None = None
    worker_command: str | None = None
    worker_extra_args: list[str | int] = []
    death_timeout: PositiveInt | None = None
    interface: str | None = None
    local_directory: str | None = None
    log_directory: str | None = None
    shared_temp_directory: str | None = None
    scheduler_options: _SchedulerOptions = _SchedulerOptions()

    @property
    def threads(self) -> int:
        """Of each worker process."""
        return self.cores // self.processes

    @property
    def capacity(self) -> int:
        """The bytes that the tasks of one worker process may hold."""
        return for_tasks(parse_bytes(self.memory) // self.processes)


def read_job_file(path: Path) -> JobFile:
    """Read `path` over whatever Dask's own configuration files say under ``jobqueue: slurm:``."""
    try:
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. --cluster takes a dask-jobqueue YAML file.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    try:
        settings = _given(dask.config.get("jobqueue.slurm", {})) | _given(content["jobqueue"]["slurm"])
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} has no 'jobqueue: slurm:' section. It should look like\n{_EXAMPLE}"
        ) from None
    try:
        job = JobFile.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_explain, error.errors()))}.") from None
    if job.processes > job.cores:
        raise InputError(f"{path}: 'processes' is more than 'cores'. Leave it out: one process is best.")
    return job


def _given(section: dict) -> dict:
    """The settings that have a value, under Dask's hyphenated names."""
    return {
        str(name).replace("_", "-"): _given(value) if isinstance(value, dict) else value
        for name, value in section.items()
        if value is not None
    }


def _explain(problem: Any) -> str:
    name = ": ".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = [str(field.alias) for field in JobFile.model_fields.values()]
        near = ["queue"] if name == "partition" else difflib.get_close_matches(name, known, n=1)
        return f"'{name}' is not a setting that gpdask takes" + (f" (try '{near[0]}')" if near else "")
    if problem["type"] == "missing":
        return f"'{name}' of each job is missing"
    if problem["type"] == "string_type" and name in ("memory", "job-mem"):
        return f"'{name}' needs a unit, as in 16GB"
    if problem["type"] == "string_type":
        return f"put the value of '{name}' in quotes"
    return f"'{name}' is {problem['input']!r}: {problem['msg']}"


@dataclass(frozen=True)
class Keys:
    """Where the TLS certificate and private key of a run lie."""

    folder: Path

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"


def job_options(job: JobFile, name: str, keys: Keys) -> dict[str, Any]:
    """The keywords of a `WorkerJob`. Every path in them is quoted for the shell."""
    arguments = [
        *("--worker-class", "gpdask.cluster.nodes.Worker", "--no-dashboard"),
        # Dask's own limit would pause a worker for good over the genotypes that it keeps between fits.
        *("--memory-limit", "0", "--resources", f"memory={job.capacity}"),
        *("--tls-ca-file", keys.certificate, "--tls-cert", keys.certificate, "--tls-key", keys.key),
    ]
    host = job.scheduler_options.host or ""
    if host == "localhost" or host.startswith("127."):
        arguments += ["--host", host]  # or a worker would listen on the machine's outward address
    python = job.python or sys.executable
    ours = {
        "job_name": name,
        "python": shlex.quote(python)
        if Path(python).exists()
        else python,  # or a command, as for a container
        "local_directory": '"$TMPDIR"',
        "job_script_prologue": [*job.job_script_prologue, *_scratch(job)],
        # Where an option is repeated the last one counts, so these override what dask-jobqueue puts first.
        "worker_extra_args": [*job.worker_extra_args, shlex.join(map(str, arguments)), _WORKER_NAME],
    }
    elsewhere = {"name", "log_directory", "shared_temp_directory", "scheduler_options"}
    return job.model_dump(exclude=elsewhere) | ours


def _scratch(job: JobFile) -> list[str]:
    """Shell lines that give a job its own folder on its node, and kernels a cache there if home has none."""
    # Variables such as $SCRATCH are expanded on the node; all else stays text.
    escaped = re.sub(r'["`\\]|\$(?![A-Za-z_]|\{\w+\})', r"\\\g<0>", job.local_directory or "")
    root = re.sub(r"^~(?=/|$)", "$HOME", escaped) or "${TMPDIR:-/tmp}"
    return [
        f'mkdir -p "{root}" && scratch=$(mktemp -d "{root}/gpdask.XXXXXX") || exit 1',
        """trap 'rm -rf "$scratch"' EXIT""",
        'export TMPDIR="$scratch"',
        'cache="${NUMBA_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/gpdask}"',
        'mkdir -p "$cache" 2>/dev/null && [ -w "$cache" ] || export NUMBA_CACHE_DIR="$scratch/numba"',
    ]
