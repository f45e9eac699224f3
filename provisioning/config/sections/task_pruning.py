"""Pruning a file's tasks. There may be thousands, so most of it is done before the transaction."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

from provisioning.config import claims
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Entry
from provisioning.config.sections.base import Pruning, Section
from truant.catalog.configuration import Origin, prepare_rows
from truant.catalog.models import Service, Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.operations import save_tasks
from truant.catalog.schedules import declare_schedule
from truant.db.bulk import among

# The columns that decide what pruning does to a task.
_PLANNED_BY = (
    *("id", "service__team", "origin", "config_file_team", "retired_at", "scheduler", "after"),
    *(*SCHEDULE_FIELDS, "schedule_origin", "schedule_changed"),
)


class _Plan(NamedTuple):
    edited: Task
    change: Change


def raw_columns(tasks: QuerySet[Task], *names: str) -> set[tuple[Any, ...]]:
    """To tell whether a plan still holds. Converting the values would take far longer."""
    with connection.cursor() as cursor:
        cursor.execute(*tasks.order_by().values_list(*names).query.sql_with_params())
        return set(cursor.fetchall())


class TaskPruning(Pruning):
    """The transaction reads and plans again only the tasks that have changed meanwhile."""

    def __init__(
        self, section: Section, entries: Sequence[Entry], caller: Caller, will_prune: bool
    ) -> None:
        super().__init__(section, entries, caller)
        self._declared = {entry.identity for entry in entries}
        self._seen: set[tuple[Any, ...]] = set()
        self._tasks: dict[int, Task] = {}
        self._plans: dict[int, _Plan] = {}
        dropped = self.dropped()
        if will_prune:
            self._plans = {task.pk: self._plan(task) for task in dropped}
            prepare_rows([plan.edited for plan in self._plans.values()], caller.by)

    def dropped(self) -> list[Any]:
        """Builds a row only for each task that was dropped, since a file may own many."""
        source = self.caller.source
        own = self.section.managed(self.caller).filter(config_file=source and source.name)
        names = own.values_list("pk", "name", "service__name", "service__environment")
        ids = [row[0] for row in names if row[1:] not in self._declared]
        if not ids:
            return []
        seen, self._seen = self._seen, raw_columns(own.filter(among("pk", ids)), *_PLANNED_BY)
        if unread := {pk for pk, *_ in self._seen - seen}:
            self._read(unread)
        tasks = (self._tasks[pk] for pk in ids if pk in self._tasks)
        return [task for task in tasks if claims.owns(self.caller, task)]

    def _read(self, ids: set[int]) -> None:
        """Any plan for these tasks is out of date."""
        read = list(Task.objects.filter(among("pk", ids)))
        of_tasks = among("pk", {task.service_id for task in read})
        services = Service.objects.filter(of_tasks).select_related("team").in_bulk()
        for task in read:
            task.service = services[task.service_id]
            self._tasks[task.pk] = task
            self._plans.pop(task.pk, None)

    def prune(self, rows: Sequence[Any]) -> list[Change]:
        """Retires the tasks that a file created. Any other loses only the file's schedule."""
        self.section.remove([task for task in rows if task.origin == Origin.FILE], self.caller)
        plans = [self._plans.get(task.pk) or self._plan(task) for task in rows]
        save_tasks([plan.edited for plan in plans], self.caller.now, self.caller.by)
        return [plan.change for plan in plans]

    def _plan(self, stored: Task) -> _Plan:
        section, task = self.section, copy(stored)
        claims.release(task)
        # Remove the schedule, or a late report could revive the task and make it missed.
        declare_schedule(task, by=Origin.FILE, now=self.caller.now.timestamp())
        if task.origin == Origin.FILE:
            # If a report revives it, the job is still live, and the next prune must spare it.
            task.origin, task.scheduler, task.after = Origin.NONE, False, []
            return _Plan(task, Change("retire", section.name, section.label(task)))
        details = section.differences(section.values_of(stored), section.values_of(task))
        return _Plan(task, Change("change", section.name, section.label(task), details))
