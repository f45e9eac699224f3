"""What a schedule in a form would mean, before it is saved."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from dashboard.forms.catalog import TaskForm
from dashboard.templatetags.formats import zone_abbreviation
from dashboard.views.tasks.task_facts import task_status
from scanner.upcoming.next_runs import next_due_if_saved
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.judge.schedules.zones import parse_zone
from truant.judge.times import LATEST, as_datetime

RUNS_SHOWN = 5


class DueTime(NamedTuple):
    at: float
    in_its_zone: str
    in_viewers_zone: str
    """Blank if that reads the same."""


@dataclass(frozen=True, slots=True)
class SchedulePreview:
    errors: tuple[str, ...] = ()
    words: str = ""
    """Blank if there is no schedule."""
    is_period: bool = False
    due_times: tuple[DueTime, ...] = ()


def preview_schedule(form: TaskForm, now: float) -> SchedulePreview:
    """Only the schedule's fields need be valid. Validating puts them on the form's task."""
    if errors := [str(error) for name in SCHEDULE_FIELDS for error in form.errors.get(name, ())]:
        return SchedulePreview(errors=tuple(errors))
    status = task_status(form.instance, scan_is_overdue=False)
    if (schedule := status.schedule) is None:
        return SchedulePreview(errors=(status.schedule_error,) if status.schedule_error else ())
    first = next_due_if_saved(form.instance, schedule, now)
    times = [first, *schedule.between(first, LATEST, RUNS_SHOWN - 1)] if first else []
    # A period is the same in every zone.
    is_period = schedule.every is not None
    zone = timezone.get_current_timezone() if is_period else parse_zone(schedule.timezone)
    due_times = []
    for at in times:
        moment = as_datetime(at)
        own, viewers = _in_words(moment.astimezone(zone)), _in_words(timezone.localtime(moment))
        due_times.append(DueTime(at, own, "" if viewers == own else viewers))
    return SchedulePreview((), schedule.words(), is_period, tuple(due_times))


def _in_words(local: datetime) -> str:
    clock = f"{local:%H:%M:%S}".removesuffix(":00")
    return f"{local:%a} {local.day} {local:%b %Y}, {clock} {zone_abbreviation(local)}"
