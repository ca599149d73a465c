"""What this process may use of its machine."""

from pathlib import Path

import psutil

from gpdask.cluster.tasks import Placement


def local_cores(placement: Placement) -> int:
    """The threads to run: as many as asked for, up to the cores that affinity and cgroups allow."""
    from dask.system import CPU_COUNT

    return min(placement.workers or CPU_COUNT, CPU_COUNT)


def local_memory(placement: Placement) -> int:
    """The bytes that tasks may hold at once in this process."""
    return placement.memory or for_tasks(min(psutil.virtual_memory().total, *cgroup_limits(), 2**63))


def for_tasks(memory: int) -> int:
    """What is left of a process's memory once Python and its libraries are loaded."""
    return max(memory - 400_000_000, memory // 2)


def cgroup_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> list[int]:
    """The memory limits of this process's cgroup and of those above it, where Slurm sets a job's."""
    files = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        groups = [Path(name.lstrip("/")), *Path(name.lstrip("/")).parents]
        if not controllers:
            files += [root / group / "memory.max" for group in groups]
        elif "memory" in controllers.split(","):
            files += [root / "memory" / group / "memory.limit_in_bytes" for group in groups]
    limits = [file.read_text().strip() for file in files if file.exists()]
    return [int(limit) for limit in limits if limit != "max"]
