"""Tasks as a Dask graph."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import cloudpickle
import dask
from dask.task_spec import TaskRef
from distributed import Client, Future

from gpdask.cluster.attempts import Workload, attempt
from gpdask.cluster.tasks import Task, chain_seconds


def submit(client: Client, tasks: Sequence[Task], folder: Path, capacity: int | None) -> dict[str, Future]:
    """Send one delayed task for each of `tasks`, and return their futures by token.

    `capacity` is the ``memory`` resource of each worker, or None if they declare none.
    """
    run = uuid.uuid4().hex[:6]  # a scheduler that outlives a run must not answer with that run's results
    keys: dict[str, tuple] = {
        task.token: (_unsplit(task.group), task.name, f"{run}-{i}") for i, task in enumerate(tasks)
    }
    setup: tuple = ("setup", run)
    pickled = cloudpickle.dumps({task.token: task.run for task in tasks})
    # Tasks refer to each other by key and share one flat graph. Passing Delayed objects would copy the
    # graph of everything upstream into each of them.
    graph = dict(dask.delayed(Workload)(folder, pickled, dask_key_name=setup).dask)
    delayed = dask.delayed(attempt)
    for task in tasks:
        needs = [TaskRef(keys[need]) for need in task.needs]
        graph.update(
            delayed(TaskRef(setup), task.token, task.memory, *needs, dask_key_name=keys[task.token]).dask
        )

    priorities = {keys[token]: seconds for token, seconds in chain_seconds(tasks).items()}
    annotations: dict = {"priority": {setup: max(priorities.values()), **priorities}.get}
    if capacity:
        resources = {keys[task.token]: {"memory": min(task.memory, capacity)} for task in tasks}
        annotations["resources"] = {setup: {"memory": 0}, **resources}.get
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        futures = client.get(graph, list(keys.values()), sync=False, **annotations)
    return dict(zip(keys, futures, strict=True))


def _unsplit(group: str) -> str:
    """Dask cuts a group's name at a hyphen, so that ``bayes-b:pi=0.9`` would show as ``bayes``."""
    return group.replace("-", "\N{NON-BREAKING HYPHEN}")
