"""One pass: read every source, judge, and bring the ledger up to date."""

import logging
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db import Error

from catalog.models import Service, Task
from issues import ledger
from issues.blindness import Spot, record_blind_spots
from issues.models import Action
from scanner.clock import read_clock
from scanner.gauges.source import read_gauges
from scanner.judging import Judgement
from scanner.kubernetes.source import read_cronjobs
from scanner.models import Connection
from scanner.reports import read_reports
from scanner.source import Observed, Reading, Scope, Source
from scanner.stores import read_connections
from scanner.timestamps.source import read_timestamps
from store.bulk import chunks, update_rows
from store.leases import Holder

# Timestamps go first: theirs are the only facts that can be taken back if a store fails later.
SOURCES: dict[str, Source] = {
    "timestamps": read_timestamps,
    "gauges": read_gauges,
    "kubernetes": read_cronjobs,
    "connections": read_connections,
    "reports": read_reports,
    "clock": read_clock,
}
_ROWS_PER_TRANSACTION = 2000
logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ScanResult:
    tasks: int
    opened: int
    reopened: int
    resolved: int
    queries: int
    errors: list[str]


def run_pass(holder: Holder, now: datetime) -> ScanResult:
    scope = Scope(now.timestamp())
    readings = [_read(name, source, scope) for name, source in SOURCES.items()]
    _register(scope, readings, holder)
    judgement = Judgement(scope, readings)
    outcome = ledger.record(judgement.events, holder, now)
    _save(judgement, outcome.tasks_with_problems, holder, now)
    for reading in readings:
        if reading.remember:
            reading.remember(holder)
    spots = [spot for reading in readings for spot in reading.blind]
    with holder.transaction():
        record_blind_spots(
            spots + judgement.blind_spots(),
            set(Connection.objects.values_list("name", flat=True)),
            scope.policy.defaults.silent_after,
            holder.token,
            now,
        )
    actions = Counter(entry.action for entry in outcome.entries)
    return ScanResult(
        tasks=judgement.tasks_judged,
        opened=actions[Action.OPENED],
        reopened=actions[Action.REOPENED],
        resolved=actions[Action.RESOLVED],
        queries=sum(reading.queries for reading in readings),
        errors=[spot.text for spot in spots if spot.store],
    )


def _read(name: str, source: Source, scope: Scope) -> Reading:
    try:
        return source(scope)
    except Error:
        raise
    except Exception as error:
        logger.exception("Reading %s failed", name)
        text = f"Reading {name} failed with {type(error).__name__}; the log has the details."
        return Reading(name, blind=[Spot(f"source:{name}", text, store=name)])


def _register(scope: Scope, readings: list[Reading], holder: Holder) -> None:
    """Add the services and tasks that are seen for the first time."""
    tasks = sorted({key for r in readings for key in r.tasks.keys() - scope.tasks.keys()})
    services = {key for r in readings for key in r.services} | {key.service_key for key in tasks}
    if new := sorted(services - scope.services.keys()):
        with holder.transaction():
            Service.objects.bulk_create(
                [Service(name=key.name, environment=key.environment) for key in new],
                ignore_conflicts=True,
            )
        scope.load()
    for chunk in chunks(tasks, ledger.CHUNK):
        rows = [
            Task(service_id=scope.services[k.service_key].id, name=k.name, is_queue=k.is_queue)
            for k in chunk
        ]
        with holder.transaction():
            Task.objects.bulk_create(rows, ignore_conflicts=True)
    if tasks:
        scope.load()


def _save(judgement: Judgement, problems: set[int | None], holder: Holder, now: datetime) -> None:
    retirements = [
        (Task, judgement.retiring, now),
        (Task, judgement.returning, None),
        (Service, judgement.returning_services, None),
    ]
    for model, ids, retired_at in retirements:
        for part in chunks(sorted(ids), ledger.CHUNK):
            with holder.transaction():
                model._default_manager.filter(pk__in=part).update(retired_at=retired_at)
    for rows in chunks(judgement.changed_tasks(problems), _ROWS_PER_TRANSACTION):
        with holder.transaction():
            update_rows(Task, Observed._fields, rows)
    if judgement.ticks:
        with holder.transaction():
            update_rows(Service, ["last_tick"], sorted(judgement.ticks, key=lambda row: row[1]))
