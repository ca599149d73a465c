"""The one import of dask-jobqueue."""

from typing import Any
from unittest import mock

# On import it makes Ctrl-C exit with the status of success, in the whole process, and off the main thread
# the attempt raises an error. Only its batch runner needs that.
with mock.patch("signal.signal"):
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob

__all__ = ["SLURMCluster", "WorkerJob"]


class WorkerJob(SLURMJob):
    """A job that is given its keys among its arguments, quoted, which dask-jobqueue would not do."""

    def __init__(self, *args: Any, security: object = None, **options: Any) -> None:
        super().__init__(*args, **options)
