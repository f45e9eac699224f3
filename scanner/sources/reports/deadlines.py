"""When the passing of time will next change what reports say of each task."""

import math


class Deadlines(dict[int, float]):
    """By task id, the next moment at which the passing of time alone changes the task's facts."""

    def __init__(self, as_of: float) -> None:
        self._as_of = as_of

    def passed(self, task_id: int, moment: float) -> bool:
        self.note(task_id, moment)
        return self._as_of > moment

    def note(self, task_id: int, moment: float | None) -> None:
        if moment is not None and self._as_of <= moment < self.get(task_id, math.inf):
            self[task_id] = moment
