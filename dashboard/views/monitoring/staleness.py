"""Whether a service's status can be trusted at all."""

from datetime import datetime

from issues.freshness import scan_overdue
from truant.runs import uptime


def verdicts_are_stale(now: datetime) -> bool:
    """Whether judging has stopped, or goes on without the reports that jobs are sending."""
    return scan_overdue(now) is not None or uptime.is_stalled(now.timestamp())
