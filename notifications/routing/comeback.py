"""The time that a task gets to come back after it was stopped for a maintenance window."""

import math

from issues.models import Issue
from truant.catalog.models import Task
from truant.catalog.schedules import schedule_of
from truant.judge.kinds import Kind
from truant.judge.schedules.schedule import readable_schedule
from truant.judge.times import HOUR

CAUSED_BY_STOPPING = frozenset({Kind.MISSED, Kind.SCHEDULER_STOPPED})
"""The problems that stopping a task, or its whole scheduler, is bound to cause."""


def comeback_deadline(issue: Issue, window_end: float) -> float:
    """When a problem that a window held back may be announced.

    A task that is started again as the window closes cannot show it until it is next due. If that
    is within the hour, it gets that due time and its usual allowance for starting late.
    """
    if issue.kind not in CAUSED_BY_STOPPING:
        return window_end
    allowance = issue.details["allowed_seconds"]
    if issue.task is None:
        # A scheduler's allowance already spans the time from one tick to the next.
        return window_end + min(allowance, HOUR)
    due = due_within_the_hour(issue.task, window_end)
    return window_end if due is None else due + allowance


def due_within_the_hour(task: Task, moment: float) -> float | None:
    """The task's next due time, if that is near enough for an alert to wait for it."""
    due = next_due(task, moment)
    return due if due is not None and due - moment <= HOUR else None


def next_due(task: Task, moment: float) -> float | None:
    """The first due time at or after the moment. A period starts again from it."""
    if task.schedule or task.every:
        if (schedule := readable_schedule(*schedule_of(task))) is None:
            return None
        return moment if schedule.latest_at(moment) == moment else schedule.next_after(moment)
    # A task that is known only from metrics has no schedule, but its source shows its rhythm.
    if not task.interval:
        return None
    if task.last_due is None:
        return moment + task.interval
    return task.last_due + math.ceil((moment - task.last_due) / task.interval) * task.interval
