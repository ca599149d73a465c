"""Slurm's commands, for the jobs of one run."""

import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpdask.errors import GpdaskError, log

_LOG_LINES = 20


class SlurmError(GpdaskError):
    """A Slurm command failed. The message is Slurm's own."""


@dataclass(frozen=True)
class Jobs:
    """The jobs that bear one name and write their logs to one folder."""

    name: str
    logs: Path

    @property
    def sbatch(self) -> list[str]:
        """The command. Its options outrank the script's, and no shell reads them."""
        pattern = str(self.logs).replace("%", "%%") + "/%j.log"
        return ["sbatch", f"--job-name={self.name}", f"--output={pattern}", f"--error={pattern}"]

    def try_out(self, script: str) -> None:
        """Raise `SlurmError` if sbatch would refuse `script`."""
        _call([*self.sbatch, "--test-only"], script)

    def submit(self, script: str) -> str:
        """Submit `script` and return the job's ID."""
        return _call([*self.sbatch, "--parsable"], script).split()[-1].split(";")[0]

    def queue(self) -> dict[str, str]:
        """The jobs that have not ended, each with the reason why it is pending, or with '' if it runs."""
        rows = _call(["squeue", *self._ours, "--all", "--noheader", "--format=%i|%T|%r"]).splitlines()
        jobs = [row.split("|", 2) for row in rows if row.count("|") >= 2]
        return {job: reason * (state == "PENDING") for job, state, reason in jobs if state != "COMPLETING"}

    def cancel(self, *jobs: str) -> None:
        """Cancel these jobs, or all of them if none is named."""
        _call(["scancel", *(jobs or self._ours)])

    def clear(self) -> None:
        """Cancel every job, including one that an interrupted sbatch was still handing in."""
        try:
            for _ in range(10):
                self.cancel()
                if not self.queue():
                    return
                time.sleep(0.2)
        except SlurmError as error:
            log.warning("%s", error)
        log.warning("Jobs may be left in the queue. End them with: scancel -n %s", self.name)

    def log_end(self, job: str) -> str:
        """The last lines of a job's log, for a message."""
        path = self.logs / f"{job}.log"
        with suppress(OSError):
            lines = path.read_text(errors="replace").splitlines()[-_LOG_LINES:]
            return "\n  ".join([f"The end of {path}:", *lines])
        return (
            f"Job {job} left no log: it was cancelled in the queue, or its node cannot write to {self.logs}."
        )

    @property
    def _ours(self) -> list[str]:
        return [f"--name={self.name}", f"--user={os.getuid()}"]


def _call(command: list[str], script: str = "") -> str:
    # Preferences such as SQUEUE_STATES or SCANCEL_PARTITION would hide jobs from us.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        result = subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            env=environment,
            timeout=120,
            start_new_session=True,  # out of the reach of a second Ctrl-C
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]} was not found: --cluster works on a Slurm login node") from None
    except subprocess.TimeoutExpired as error:
        raise SlurmError(f"{command[0]} did not answer within {error.timeout:.0f} s") from None
    if result.returncode:
        raise SlurmError("; ".join(result.stderr.strip().splitlines()) or f"{command[0]} failed")
    return result.stdout
