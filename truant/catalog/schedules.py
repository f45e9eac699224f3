"""Declaring a task's schedule, and whose declaration wins. Nothing here saves the task."""

from collections.abc import Sequence
from typing import Any

from truant.catalog.configuration import Origin
from truant.catalog.models import Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.judge.schedules.schedule import check_schedule, parse_schedule

NO_SCHEDULE = ("", None, "UTC", "cron")


def declare_schedule(
    task: Task,
    *,
    schedule: str = "",
    every: float | None = None,
    timezone: str = "UTC",
    dialect: str = "cron",
    by: Origin,
    now: float,
) -> None:
    """Check a schedule and set it on `task`. Raises ScheduleError.

    With neither `schedule` nor `every`, the schedule is removed and reports may set one again.
    A config file removes only a schedule that a file declared.
    """
    if schedule.strip() or every is not None:
        read = check_schedule(schedule, timezone, dialect, every, now=now)
        set_schedule(task, (read.expression, every, read.timezone, read.dialect), by, now)
        return
    # The zone and dialect go unused, but a mistake in either is still worth reporting.
    parse_schedule("", timezone, dialect, every=1)
    if by != Origin.FILE or task.schedule_origin == Origin.FILE:
        set_schedule(task, NO_SCHEDULE, Origin.NONE, now)


def set_schedule(task: Task, values: Sequence[Any], by: Origin, now: float) -> None:
    """Set a schedule that is already checked. `values` are in the order of SCHEDULE_FIELDS.

    Only a different schedule is dated, because no run is expected before `schedule_changed`.
    """
    if schedule_of(task) != tuple(values):
        task.schedule, task.every, task.timezone, task.dialect = values
        task.schedule_changed = now
    task.schedule_origin = by


def schedule_of(task: Task) -> tuple[Any, ...]:
    return tuple(getattr(task, name) for name in SCHEDULE_FIELDS)


def is_schedule_protected(task: Task) -> bool:
    """Reports and imports never replace a schedule that a person or a config file declared."""
    return task.schedule_origin in (Origin.PERSON, Origin.FILE)
