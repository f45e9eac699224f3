"""The time that a task gets to come back after it was stopped for a maintenance window."""

from issues.models import Issue
from truant.catalog.next_due import due_within_the_hour
from truant.judge.kinds import Kind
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
