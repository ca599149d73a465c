"""The time that a run has left."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from gpdask.cluster.tasks import Task

_TRUST_SECONDS = 3.0  # the weight of the estimates themselves, so that a few quick tasks do not set the scale
_OVERRUN = 1.25  # an overdue task is taken to need a quarter as long again


class Forecast:
    """Corrects the estimates of each group of tasks by how long its tasks have really taken."""

    def __init__(self) -> None:
        self._ran: dict[str, float] = defaultdict(float)  # by token, over all attempts
        self._taken: dict[str, float] = defaultdict(lambda: _TRUST_SECONDS)  # by group, of finished tasks
        self._estimated: dict[str, float] = defaultdict(lambda: _TRUST_SECONDS)

    def ran(self, tokens: Iterable[str], seconds: float) -> None:
        for token in tokens:
            self._ran[token] += seconds

    def finished(self, task: Task) -> None:
        self._taken[task.group] += self._ran.pop(task.token, 0)
        self._estimated[task.group] += task.seconds

    def seconds_left(self, tasks: Collection[Task], threads: int) -> float:
        """For the unfinished `tasks`, spread over `threads`."""
        taken, estimated = self._taken.copy(), self._estimated.copy()
        ran = [(task, self._ran.get(task.token, 0)) for task in tasks]
        for task, seconds in ran:
            if _OVERRUN * seconds * estimated[task.group] > task.seconds * taken[task.group]:
                taken[task.group] += _OVERRUN * seconds
                estimated[task.group] += task.seconds
        left = [
            max(task.seconds * taken[task.group] / estimated[task.group], _OVERRUN * seconds) - seconds
            for task, seconds in ran
        ]
        return max(sum(left) / threads, *left)
