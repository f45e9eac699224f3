"""The changes to services and tasks. `truant.catalog.configuration` says who calls them."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import F, QuerySet

from truant.actors import Actor
from truant.catalog.configuration import save_rows
from truant.catalog.dependencies.declaring import (
    index_references,
    refuse_cycles,
    with_new_references,
)
from truant.catalog.models import Health, Service, Task
from truant.catalog.ownership import steady_owners
from truant.catalog.ping_names import claim_ping_names
from truant.db.bulk import among, in_batches


def save_services(services: Sequence[Service], now: datetime, by: Actor) -> None:
    with steady_owners() as owners:
        for service in services:
            service.team = owners.team_of(service.name)
        save_rows(services, now, by)


@transaction.atomic
def save_tasks(tasks: Sequence[Task], now: datetime, by: Actor) -> None:
    """Raises PingNameTaken or DependencyCycle. A new task brings its service out of retirement."""
    refuse_cycles(tasks)
    relinked = with_new_references(tasks)
    save_rows(claim_ping_names(tasks), now, by)
    _unretire_service_ids({task.service_id for task in tasks if task.pk is None}, now, by)
    save_rows(tasks, now, by)
    index_references(relinked)


@transaction.atomic
def unretire_tasks(
    tasks: QuerySet[Task], now: datetime, by: Actor, judged_from: Mapping[int, float] | None = None
) -> int:
    """Judge retired tasks again, from their next due time. Returns how many were retired.

    What went wrong before a task was retired no longer counts. `judged_from` puts another moment
    in the place of the retirement, by task id.
    """
    retired = list(tasks.exclude(retired_at=None))
    for task in retired:
        end_retirement(task, now, judged_from[task.pk] if judged_from else None)
    save_unretired(retired, now, by)
    return len(retired)


def end_retirement(task: Task, now: datetime, judged_from: float | None = None) -> None:
    """Edits the task. `save_unretired` saves it."""
    task.retired_at, task.health, task.schedule_changed = None, Health.WAITING, now.timestamp()
    moment = (task.judged_from or 0) if judged_from is None else judged_from
    task.retired_by, task.judged_from = "", min(moment, now.timestamp())


def save_unretired(tasks: Sequence[Task], now: datetime, by: Actor) -> None:
    _unretire_service_ids({task.service_id for task in tasks}, now, by)
    save_rows(tasks, now, by)


@transaction.atomic
def unretire_services(services: QuerySet[Service], now: datetime, by: Actor) -> int:
    """Each comes back with the tasks that were retired with it. Returns how many were retired."""
    retired = list(services.exclude(retired_at=None))
    tasks = Task.objects.filter(among("service", [service.pk for service in retired]))
    unretire_tasks(tasks.filter(retired_at__gte=F("service__retired_at")), now, by)
    _unretire_service_ids({service.pk for service in retired}, now, by)
    return len(retired)


def _unretire_service_ids(ids: set[int], now: datetime, by: Actor) -> None:
    batches = in_batches(Service, ids)
    retired = [service for batch in batches for service in batch.exclude(retired_at=None)]
    for service in retired:
        service.retired_at = None
    save_rows(retired, now, by)
