"""Which of a task's stored lanes are expected, and how a schedule is named as a lane."""

from collections.abc import Iterable

from truant.catalog.configuration import Origin
from truant.judge.durations import format_duration
from truant.judge.hosts import AUTO
from truant.judge.lanes import LaneKind
from truant.judge.policy import TaskPolicy
from truant.runs.events import Declaration
from truant.runs.models import Lane


def expected_lanes(
    lanes: Iterable[Lane], policy: TaskPolicy, schedule_origin: str | None
) -> list[Lane]:
    """A list of hosts replaces the learned ones, as a person's schedule does the reported ones."""
    listed = set(policy.listed_hosts)

    def is_expected(lane: Lane) -> bool:
        if lane.kind == LaneKind.HOST and policy.hosts != AUTO:
            return lane.name in listed
        if lane.kind == LaneKind.SCHEDULE and schedule_origin != Origin.REPORT:
            return False
        return lane.is_learned

    return list(filter(is_expected, lanes))


def schedule_name(declared: Declaration) -> str:
    """The expression or the period, followed by its zone and dialect unless they are the usual."""
    if declared.every is not None and not declared.schedule:
        return f"every {format_duration(declared.every)}"
    unusual = [one for one in (declared.timezone, declared.dialect) if one not in ("UTC", "cron")]
    expression = declared.schedule.replace("\n", "; ")
    return f"{expression} ({', '.join(unusual)})" if unusual else expression
