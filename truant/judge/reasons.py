"""The reasons for which a task is unknown, where the evaluation must tell one from another.

Each is worded to follow "Cannot judge this task: ", and is stored as the task's `unknown_because`.
"""

from collections.abc import Sequence

from truant.judge.needs import Need

SCHEDULER_STOPPED = "the scheduler is stopped"
SCHEDULER_JUST_BACK = "the scheduler has only just come back"
METRICS_JUST_BACK = "the metrics store has a recent gap, so it is too soon to call it missed"
CONNECTION_JUST_BACK = "its connection has only just come back"
SERVICE_SILENT = "the service is silent"
EXPORTER_SILENT = "kube-state-metrics is silent"
LISTS_NO_TASK = "the service lists no task"
DUE_IN_AN_OUTAGE = "Truant could not take reports when one was expected"

SCAN_OVERDUE = "the scan is overdue"
UNKNOWN_UPSTREAM = "its `after` names a task that Truant does not know, which may be a typo"
NO_SOURCE = "no source reports on it"
CONNECTION_REMOVED = "its connection was removed"
SERIES_GONE = "the series are gone"
METRICS_UNREAD = "its metrics have yet to be read"
HISTORY_UNREAD = "reading history takes more than one pass"
LISTS_AWAITED = "it is new, and a slow connection has yet to say whether it shows it too"
COMPLETION_NOT_ASKED = "its completion URL has not been asked yet"

_TOLD_ELSEWHERE = frozenset(
    [
        *(SCHEDULER_STOPPED, SCHEDULER_JUST_BACK, SERVICE_SILENT, EXPORTER_SILENT),
        *(METRICS_JUST_BACK, CONNECTION_JUST_BACK, LISTS_NO_TASK, DUE_IN_AN_OUTAGE),
    ]
)
_PASSING = frozenset([METRICS_UNREAD, HISTORY_UNREAD, LISTS_AWAITED, COMPLETION_NOT_ASKED])
_UNMET = " set, but nothing tells Truant "


def connection_down(name: str) -> str:
    return f"connection {name} is down"


def is_connection_down(reason: str) -> bool:
    return reason.startswith("connection ") and reason.endswith(" is down")


def bad_schedule(error: Exception) -> str:
    return f"its schedule has gone bad. {str(error).rstrip('.')}"


def unmet_thresholds(needs: Sequence[Need]) -> str:
    names = " and ".join(need.threshold for need in needs)
    return f"{names} {'are' if needs[1:] else 'is'}{_UNMET}{' or '.join(n.fact for n in needs)}"


def is_unmet_threshold(reason: str) -> bool:
    return _UNMET in reason


def is_told_elsewhere(reason: str) -> bool:
    """Whether it follows from a fault that has an issue or a notice of its own."""
    return reason in _TOLD_ELSEWHERE or is_connection_down(reason)


def is_told_to_its_team(reason: str) -> bool:
    """The same for a team, which hears only of the issues and notices of its own services."""
    return reason in _TOLD_ELSEWHERE and reason != EXPORTER_SILENT


def is_passing(reason: str) -> bool:
    """Whether Truant's next look should end it."""
    return reason in _PASSING
