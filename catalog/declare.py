"""How a person or a file sets a task's schedule."""

from catalog.models import SetBy, Task
from judge.schedules import check_schedule

SCHEDULE_FIELDS = ("schedule", "every", "timezone", "dialect")
# What `declare_schedule` may write: save these columns and no others.
DECLARED_FIELDS = (*SCHEDULE_FIELDS, "schedule_set_by", "schedule_changed")


def declare_schedule(
    task: Task,
    *,
    schedule: str = "",
    every: float | None = None,
    timezone: str = "UTC",
    dialect: str = "cron",
    by: SetBy,
    now: float,
) -> list[str]:
    """Sets the schedule on `task`, which holds the stored one, and returns the changed fields.

    Nothing is saved. Raises ScheduleError. With neither `schedule` nor `every`, the task's
    reports decide its schedule again.
    """
    wanted: tuple[str, float | None, str, str]
    if schedule.strip() or every is not None:
        read = check_schedule(schedule, timezone, dialect, every, now=now)
        wanted = (read.expression, every, read.timezone, read.dialect)
    elif task.schedule_set_by == SetBy.REPORT and by == SetBy.FILE:
        # A file that names no schedule has no quarrel with the one that the job reports.
        return []
    else:
        wanted, by = ("", None, "UTC", "cron"), SetBy.NOBODY
    values = dict(zip(SCHEDULE_FIELDS, wanted, strict=True))
    changed = {name: value for name, value in values.items() if getattr(task, name) != value}
    if changed:
        changed["schedule_changed"] = now
    if task.schedule_set_by != by:
        changed["schedule_set_by"] = by
    for name, value in changed.items():
        setattr(task, name, value)
    return list(changed)
