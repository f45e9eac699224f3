"""The changes to connections and timestamps. `truant.catalog.configuration` says who calls them."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction

from issues.retirement import retire_tasks
from scanner.models import Connection, Timestamp
from truant.actors import Actor
from truant.catalog.authors import SCHEDULE, Setting, record_authors
from truant.catalog.configuration import delete_rows, save_rows
from truant.catalog.models import Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.operations import unretire_tasks
from truant.catalog.registry import find_task_ids
from truant.db.bulk import in_batches
from truant.judge.facts import TaskKey

_NAMES = ("service", "environment", "name")


def save_connections(connections: Sequence[Connection], now: datetime, by: Actor) -> None:
    """An answer from the old URL says nothing about the new one, so it is forgotten."""
    for connection in connections:
        if connection.is_edited("url"):
            connection.answered = None
    save_rows(connections, now, by)


@transaction.atomic
def save_timestamps(timestamps: Sequence[Timestamp], now: datetime, by: Actor) -> None:
    """A new name, metric or schedule is judged from its next due time, even if it was retired."""
    renamed = [row for row in timestamps if row.stored and row.is_edited(*_NAMES)]
    _retire_tasks([TaskKey(*(row.stored[name] for name in _NAMES)) for row in renamed], now, by)
    restarted = [row for row in timestamps if row.is_edited(*_NAMES, "metric", *SCHEDULE_FIELDS)]
    for row in restarted:
        row.declared = now.timestamp()
    rescheduled = (row for row in restarted if row.stored)
    record_authors(
        (Setting(r.name, r.service, r.environment, SCHEDULE) for r in rescheduled), by, now
    )
    for tasks in in_batches(Task, find_task_ids([row.key for row in restarted]).values()):
        unretire_tasks(tasks, now, by)
    save_rows(timestamps, now, by)


@transaction.atomic
def delete_timestamps(timestamps: Sequence[Timestamp], now: datetime, by: Actor) -> None:
    _retire_tasks([row.key for row in timestamps], now, by)
    delete_rows(timestamps, now, by)


def _retire_tasks(keys: Sequence[TaskKey], now: datetime, by: Actor) -> None:
    """A task that another source also reports on stays live."""
    for tasks in in_batches(Task, find_task_ids(keys).values()):
        retire_tasks(tasks.filter(sources="timestamps"), now, by)
