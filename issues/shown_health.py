"""The health that a task is shown with, which is unknown while the scan is overdue."""

from truant.catalog.models import Health
from truant.judge.reasons import SCAN_OVERDUE

JUDGED = [Health.PROBLEM, Health.UNKNOWN, Health.WAITING, Health.OK]


def shown_health(health: str, unknown_because: str, overdue: bool) -> tuple[str, str]:
    """A task's health, and why if it is unknown. An overdue scan's verdicts are worth nothing."""
    if overdue and health in JUDGED:
        return Health.UNKNOWN.value, SCAN_OVERDUE
    return health, unknown_because


def stored_as(shown: str, overdue: bool) -> list[str]:
    """The stored healths that are shown as this one."""
    return [health for health in Health.values if shown_health(health, "", overdue)[0] == shown]
