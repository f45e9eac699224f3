"""What reports change in the catalog: new tasks, and what jobs declare about them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from django.db.models import Count
from django.utils import timezone

from truant.actors import CHECK_IN
from truant.catalog.configuration import Origin
from truant.catalog.models import Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.operations import save_tasks
from truant.catalog.registry import ensure_tasks, find_task_ids
from truant.catalog.schedules import is_schedule_protected, schedule_of, set_schedule
from truant.db.bulk import in_batches
from truant.judge.facts import TaskKey
from truant.runs.events import Declaration, Event, Refusal, Report, ServiceIsFull
from truant.runs.ingest.lanes import note_earlier_schedules
from truant.runs.ingest.summaries import LockedTask
from truant.runs.models import Summary
from truant.runs.sql import upsert

MAX_TASKS = 10_000

_DECLARED_COLUMNS = (
    *("id", *SCHEDULE_FIELDS, "schedule_origin", "schedule_changed"),
    *("scheduler", "own_thresholds"),
)


class TaskQuota:
    """Counts the tasks that requests would create against the limit of each one's service."""

    def __init__(self, keys: Collection[TaskKey]) -> None:
        self._new = set(keys) - find_task_ids(keys).keys()
        tasks = Task.objects.filter(
            service__name__in={key[0] for key in self._new}, retired_at=None
        )
        self._taken = Counter(dict(tasks.values_list("service__name").annotate(Count("id"))))

    def take(self, reports: Sequence[Report]) -> Refusal | None:
        """Count all the new tasks of one request, or refuse the request if they do not fit."""
        new: set[TaskKey] = set()
        for position, report in enumerate(reports):
            if report.task in self._new:
                new.add(report.task)
                if self._taken[report.task.service] + len(new) > MAX_TASKS:
                    field = "queue" if report.task.is_queue else "pipeline"
                    message = (
                        f"{field}: the key's service already has {MAX_TASKS:,} tasks. Keep dates "
                        "and ids out of task names, and retire the tasks that are gone."
                    )
                    full = ServiceIsFull(message, field, position=position if reports[1:] else None)
                    full.task = report.task.name
                    return full
        self._new -= new
        self._taken.update(key.service for key in new)
        return None


def room_in(service: str) -> int:
    """How many more tasks the service may have."""
    return max(0, MAX_TASKS - Task.objects.filter(service__name=service, retired_at=None).count())


def is_full(service: str) -> bool:
    return not room_in(service)


def register(keys: Collection[TaskKey]) -> None:
    """Give each task a row and a summary, where it has none."""
    rows = sorted((task_id,) for task_id in ensure_tasks(keys).values())
    upsert(Summary._meta.db_table, "task_id", rows, "DO NOTHING")


def declare(events: Sequence[Event], tasks: Mapping[TaskKey, LockedTask]) -> set[int]:
    """Store the schedules, scheduler flags and thresholds that these events carry.

    Most reports repeat what is stored. So they are first tried on a plain copy of a few columns,
    which takes one query, and only the tasks that they change are loaded and saved.

    Returns the tasks that have just declared their second schedule.
    """
    declaring: dict[int, list[Event]] = defaultdict(list)
    for event in events:
        if event.declaration or event.scheduler or event.thresholds is not None:
            declaring[tasks[event.task].id].append(event)
    changing, with_schedules, earlier = [], set(), []
    for part in in_batches(Task, declaring):
        for stored in part.values(*_DECLARED_COLUMNS):
            copy: Any = SimpleNamespace(**stored)
            own = declaring[copy.id]
            marks = tasks[own[0].task].marks
            if not marks.has_schedules and _declares_second_schedule(copy, own):
                with_schedules.add(copy.id)
                if copy.schedule_origin == Origin.REPORT:
                    first = Declaration(*schedule_of(copy))
                    moments = {copy.schedule_changed, marks.last_declaration} - {None}
                    earlier += [(copy.id, first, moment) for moment in moments]
            _apply_declarations(copy, own, tasks)
            if vars(copy) != stored:
                changing.append(copy.id)
    for part in in_batches(Task, changing):
        rows = list(part.select_for_update(no_key=True).order_by("pk"))
        for row in rows:
            _apply_declarations(row, declaring[row.pk], tasks)
        save_tasks(rows, timezone.now(), CHECK_IN)
    note_earlier_schedules(earlier)
    return with_schedules


def _declares_second_schedule(task: Any, events: list[Event]) -> bool:
    schedules = {event.declaration for event in events if event.declaration}
    if task.schedule_origin == Origin.REPORT:
        schedules.add(Declaration(*schedule_of(task)))
    return len(schedules) > 1 and not is_schedule_protected(task)


def _apply_declarations(
    task: Any, events: list[Event], tasks: Mapping[TaskKey, LockedTask]
) -> None:
    """The latest declaration wins, so an old event from a spool brings no old schedule back.

    A schedule is dated by the first event that declares it, as if each had arrived alone.
    """
    schedule, declared_at = None, tasks[events[0].task].marks.last_declaration
    for event in sorted(events, key=lambda event: event.at):
        if event.declaration not in (None, schedule) and event.at >= declared_at:
            schedule, declared_at = event.declaration, event.at
        if event.thresholds is not None:
            task.own_thresholds = event.thresholds or None
    if not is_schedule_protected(task):
        task.scheduler = task.scheduler or any(event.scheduler for event in events)
        if schedule and schedule != schedule_of(task):
            set_schedule(task, schedule, Origin.REPORT, declared_at)
