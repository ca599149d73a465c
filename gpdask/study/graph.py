"""From the steps that a study wants to the tasks that are left. No method is named here."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpdask.cluster.run import describe_plan, run_tasks
from gpdask.cluster.tasks import Placement, Task
from gpdask.errors import InputError
from gpdask.files import remove
from gpdask.steps import Step


@dataclass(frozen=True)
class Runner:
    """Runs steps for the driver that holds `folder`. One task may take `memory` bytes."""

    placement: Placement
    folder: Path
    memory: float

    def check(self, wanted: Iterable[Step]) -> None:
        """Refuse a study with a step that cannot fit in a worker."""
        for step in _unfinished(wanted).values():
            if (memory := step.cost().memory) > self.memory:
                raise InputError(
                    f"{' '.join(step.title())} needs about {memory / 1e9:.2g} GB, and a task may use "
                    f"{self.memory / 1e9:.2g} GB. Give more with --memory or in the cluster's file, use "
                    "fewer SNPs with --prune or --preselect, or choose a lean method such as gblup."
                )

    def describe(self, wanted: Collection[Step]) -> str:
        """What `run` would do."""
        self.check(wanted)
        return describe_plan(self._tasks(_unfinished(wanted), set()), self.placement, self.folder)

    def run(self, wanted: Iterable[Step], keep: bool = False) -> dict[str, str]:
        """Run what is missing, and return the failures by key. With `keep`, no wanted step is deleted."""
        steps = {step.key: step for step in wanted}
        todo = _unfinished(steps.values())
        tasks = self._tasks(todo, set(steps) if keep else set())
        failures = run_tasks(tasks, self.placement, self.folder, len(steps.keys() - todo.keys()))
        if not failures:  # what a killed run did not live to delete
            for step in _everything(steps.values()):
                if step.large and not (keep and step.key in steps):
                    remove(step.path)
        return failures

    def _tasks(self, todo: dict[str, Step], kept: set[str]) -> list[Task]:
        """One task for each step, and one to delete each large result after its last user."""
        tasks, users = [], defaultdict(list)
        for key, step in todo.items():
            (group, name), cost = step.title(), step.cost()
            needs = tuple({need.key: None for need in step.needs() if need.key in todo})
            tasks.append(Task(name, group, key, step.run, needs, cost.seconds, int(cost.memory)))
            for need in needs:
                users[need].append(key)
        for key, after in users.items():
            if todo[key].large and key not in kept:
                name, delete = " ".join(todo[key].title()), partial(remove, todo[key].path)
                tasks.append(Task(name, "tidy", f"{key}-tidy", delete, tuple(after), 0.01))
        return tasks


def _walk(wanted: Iterable[Step], past_finished: bool) -> dict[str, Step]:
    seen: set[str] = set()
    found, waiting = {}, list(wanted)[::-1]
    while waiting:
        step = waiting.pop()
        if step.key not in seen and (past_finished or not step.path.exists()):
            found[step.key] = step
            waiting.extend(step.needs())
        seen.add(step.key)
    return found


def _unfinished(wanted: Iterable[Step]) -> dict[str, Step]:
    """The steps that have no result and that a wanted one depends on; equal steps appear once."""
    return _walk(wanted, past_finished=False)


def _everything(wanted: Iterable[Step]) -> Iterable[Step]:
    return _walk(wanted, past_finished=True).values()
