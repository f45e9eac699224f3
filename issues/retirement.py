"""Retiring tasks and services: they stop being judged, and their history stays."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from issues.events import Unwatched
from issues.ledger import apply_to
from issues.models import BlindSpot, Issue
from truant.actors import Actor
from truant.catalog.audit.recording import stamp
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Health, Service, Task
from truant.db.bulk import among
from truant.db.wakeups import wake_worker
from truant.judge.endings import retired_by


@transaction.atomic
def retire_tasks(tasks: QuerySet[Task], now: datetime, by: Actor) -> int:
    # Rows are locked in the order in which the evaluation locks them: services, tasks, issues.
    ids = list(tasks.values_list("pk", flat=True))
    count = stamp(
        Task.objects.filter(among("pk", ids)),
        "retired_at",
        now,
        by,
        retired_by=str(by),
        judged_from=now.timestamp(),
        health=Health.RETIRED,
        unknown_since=None,
        unknown_because="",
    )
    apply_to(Issue.objects.filter(among("task", ids)), Unwatched(retired_by(str(by))), now)
    request_judgement(ids)
    return count


@transaction.atomic
def retire_services(services: QuerySet[Service], now: datetime, by: Actor) -> int:
    ids = list(services.values_list("pk", flat=True))
    count = stamp(Service.objects.filter(among("pk", ids)), "retired_at", now, by)
    of_services = among("service", ids)
    retire_tasks(Task.objects.filter(of_services), now, by)
    apply_to(Issue.objects.filter(of_services, task=None), Unwatched(retired_by(str(by))), now)
    BlindSpot.objects.filter(of_services).delete()
    wake_worker()
    return count
