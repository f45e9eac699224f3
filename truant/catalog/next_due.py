"""When a task is next due after some moment, going by its row alone.

This says when a task has its next chance to run. Which run it owes, given its reports and Truant's
outages, is for `truant.runs.evidence.owed` to say.
"""

from truant.catalog.models import Task
from truant.catalog.schedules import schedule_of
from truant.judge.schedules.schedule import readable_schedule, step_to
from truant.judge.times import HOUR


def due_within_the_hour(task: Task, moment: float) -> float | None:
    """The task's next due time, if that is near enough for an alert to wait for it."""
    due = next_due(task, moment)
    return due if due is not None and due - moment <= HOUR else None


def next_due(task: Task, moment: float) -> float | None:
    """The first due time at or after the moment. A period starts again from it."""
    if task.schedule or task.every:
        if (schedule := readable_schedule(*schedule_of(task))) is None:
            return None
        return schedule.first_from(moment)
    # A task that is known only from metrics has no schedule, but its source shows its rhythm.
    if not task.interval:
        return None
    if task.last_due is None:
        return moment + task.interval
    return step_to(moment, task.last_due, task.interval)
