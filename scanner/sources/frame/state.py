"""Storing, as JSON, a source's last facts and what it remembers of each task and service.

`as_of` moves at every poll. So that a quiet poll need not rewrite every task's row, a service's
row lists the distinct `as_of` of its tasks, and a task's row holds an index into that list.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db.models import QuerySet

from scanner.models import SourceState
from scanner.sources.catalog import CatalogSnapshot
from scanner.sources.frame.due_times import follow
from scanner.sources.frame.services import ServiceMemory
from scanner.sources.reading import Reading
from truant.db.bulk import among, chunks
from truant.db.leases import HeldLease
from truant.db.writes import insert_rows, update_rows
from truant.judge import reasons
from truant.judge.facts import UNSEEN, ServiceFacts, ServiceKey, TaskFacts, TaskKey, nothing_seen
from truant.runs.models import PolledOutcome

M = TypeVar("M", bound=msgspec.Struct)
_ROWS_PER_TRANSACTION = 2000
_TEXTS = ("memory", "facts", "due_times")
_Row = tuple[int, str, str, str]
"""A row's id, and then its texts."""
_OTHER_FIELDS = [one for one in fields(TaskFacts) if one.name != "as_of"]
_other_facts = attrgetter(*(one.name for one in _OTHER_FIELDS))
_TaskRecord: Any = msgspec.defstruct(
    "_TaskRecord",
    [("as_of_index", int), *((one.name, one.type, one.default) for one in _OTHER_FIELDS)],
    omit_defaults=True,
    gc=False,
)
_encode = msgspec.json.Encoder().encode


class _ServiceRecord(msgspec.Struct):
    tasks_as_of: list[float]
    facts: ServiceFacts | None


@dataclass
class _Changes:
    new: list[SourceState] = field(default_factory=list)
    changed: list[tuple[str, str, str, int]] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)
    outcomes: list[tuple[int, int, int]] = field(default_factory=list)
    """Rows of `PolledOutcome`."""

    def save(self, lease: HeldLease) -> None:
        if self.new or self.changed or self.gone:
            with lease.transaction():
                SourceState.objects.bulk_create(self.new, batch_size=2000, ignore_conflicts=True)
                update_rows(SourceState, _TEXTS, self.changed)
                insert_rows(PolledOutcome, ["task_id", "due", "outcome"], self.outcomes)
                for ids in chunks(self.gone, 500):
                    SourceState.objects.filter(pk__in=ids).delete()


class SourceStateTable(Generic[M]):
    """One source's rows about `services` and their tasks, or all of its rows if that is None."""

    def __init__(
        self,
        source: str,
        task_memory: type[M],
        catalog: CatalogSnapshot,
        services: Collection[ServiceKey] | None,
    ) -> None:
        self._source, self._task_memory, self._catalog = source, task_memory, catalog
        self._tasks: dict[TaskKey, _Row] = {}
        self._services: dict[ServiceKey, _Row] = {}
        task_keys, service_keys = catalog.task_keys, catalog.service_keys
        for rows in _rows_of(source, catalog, services):
            for row in rows.values_list("task", "service", "id", *_TEXTS):
                if row[0] in task_keys:
                    self._tasks[task_keys[row[0]]] = row[2:]
                elif row[1] in service_keys:
                    self._services[service_keys[row[1]]] = row[2:]

    def load(self) -> tuple[dict[ServiceKey, ServiceMemory], dict[TaskKey, M]]:
        return _memories(self._services, ServiceMemory), _memories(self._tasks, self._task_memory)

    def save(
        self,
        reading: Reading,
        services: Mapping[ServiceKey, ServiceMemory],
        tasks: Mapping[TaskKey, M],
        leave_alone: Collection[ServiceKey],
        lease: HeldLease,
    ) -> None:
        """Writes only the rows that changed, and deletes those with neither memory nor facts.

        A service and its tasks share a transaction, so a reader never sees half of a poll.
        """
        by_service: dict[Any, dict[TaskKey, TaskFacts]] = defaultdict(dict)
        for key, facts in reading.tasks.items():
            by_service[key[:2]][key] = facts
        gone: dict[Any, list[int]] = defaultdict(list)
        for key in self._tasks.keys() - reading.tasks.keys():
            gone[key[:2]].append(self._tasks[key][0])
        mentioned = {*by_service, *reading.services, *services}
        for service in self._services.keys() - mentioned:
            gone[service].append(self._services[service][0])
        changes = _Changes()
        for service in {*mentioned, *gone}.difference(leave_alone):
            changes.gone += gone[service]
            times = _distinct_times(by_service[service])
            stored, previous_poll = self._services.get(service), self._previous_poll(service)
            for key, facts in by_service[service].items():
                text = _as_text(_TaskRecord(times[facts.as_of], *_other_facts(facts)))
                followed = self._follow_due_times(changes, key, reading, text, previous_poll)
                texts = _as_text(tasks.get(key)), text, followed
                self._note(changes, key, self._tasks.get(key), texts)
            if service in mentioned:
                record = _ServiceRecord(list(times), reading.services.get(service))
                texts = _as_text(services.get(service)), _as_text(record), ""
                self._note(changes, ServiceKey(*service), stored, texts)
            if len(changes.new) + len(changes.changed) + len(changes.gone) >= _ROWS_PER_TRANSACTION:
                changes.save(lease)
                changes = _Changes()
        changes.save(lease)

    def _previous_poll(self, service: ServiceKey) -> float:
        if (stored := self._services.get(service)) and stored[2]:
            return max(msgspec.json.decode(stored[2], type=_ServiceRecord).tasks_as_of, default=0)
        return 0

    def _follow_due_times(
        self, changes: _Changes, key: TaskKey, reading: Reading, text: str, previous_poll: float
    ) -> str:
        """`text` is the task's facts as they will be stored. Returns its new `due_times`."""
        if (task := self._catalog.tasks.get(key)) is None:
            return ""
        _, _, old_text, memory = self._tasks.get(key, (0, "", "", ""))
        facts, schedule = reading.tasks[key], reading.schedules.get(key)
        memory, marks = follow(memory, task, facts, schedule, previous_poll, text != old_text)
        changes.outcomes += [(task.id, due, int(outcome)) for due, outcome in marks]
        return memory

    def _note(self, changes: _Changes, key: Any, stored: Any, texts: tuple[str, str, str]) -> None:
        if stored is not None:
            if texts != stored[1:]:
                changes.changed.append((*texts, stored[0]))
            return
        task, service = self._catalog.tasks.get(key), self._catalog.services.get(key)
        if task or service:
            ids = {"task_id": task and task.id, "service_id": service and service.id}
            columns = dict(zip(_TEXTS, texts, strict=True))
            changes.new.append(SourceState(source=self._source, **columns, **ids))


def _as_text(value: object) -> str:
    return "" if value is None else _encode(value).decode()


def forget_facts(
    source: str, catalog: CatalogSnapshot, services: Collection[ServiceKey] | None, lease: HeldLease
) -> None:
    """Makes these services and their tasks read as unseen until their next poll."""
    with lease.transaction():
        for rows in _rows_of(source, catalog, services):
            rows.filter(task=None).update(facts="")


def all_service_memories(source: str) -> dict[ServiceKey, ServiceMemory]:
    """What a source remembers of every service, whichever poll covers it."""
    rows = SourceState.objects.filter(source=source, service__isnull=False).exclude(memory="")
    return {
        ServiceKey(*key): msgspec.json.decode(memory, type=ServiceMemory)
        for *key, memory in rows.values_list("service__name", "service__environment", "memory")
    }


def load_readings(sources: Iterable[str], catalog: CatalogSnapshot) -> list[Reading]:
    """The stored facts of the catalog's services and tasks. Those with none are unseen."""
    readings, now = {name: Reading(name) for name in sources}, catalog.now
    query = SourceState.objects.filter(source__in=readings)
    if not catalog.whole:
        query = query.filter(
            among("task", catalog.task_keys) | among("service", catalog.service_keys)
        )
    # One query, so that no poll can commit between the services' rows and the tasks'.
    rows = list(query.values_list("source", "service", "task", "facts"))
    times: dict[Any, list[float]] = {}
    for source, service_id, _, text in rows:
        if service := catalog.service_keys.get(service_id):
            unseen = _ServiceRecord([], ServiceFacts(now, last_tick=UNSEEN, silent_for=UNSEEN))
            record = msgspec.json.decode(text, type=_ServiceRecord) if text else unseen
            times[source, service] = record.tasks_as_of
            if record.facts:
                readings[source].services[service] = record.facts
    decode = msgspec.json.Decoder(_TaskRecord).decode
    for source, _, task_id, text in rows:
        if key := catalog.task_keys.get(task_id):
            index, *others = msgspec.structs.astuple(decode(text)) if text else (0,)
            as_of = times.get((source, key[:2]), ())
            readings[source].tasks[key] = (
                TaskFacts(as_of[index], *others)
                if text and index < len(as_of)
                else nothing_seen(now, reasons.METRICS_UNREAD)
            )
    return list(readings.values())


def _rows_of(
    source: str, catalog: CatalogSnapshot, services: Collection[ServiceKey] | None
) -> Iterator[QuerySet[SourceState]]:
    rows = SourceState.objects.filter(source=source)
    if services is None:
        yield rows
        return
    for ids in chunks([catalog.services[k].id for k in services if k in catalog.services], 500):
        yield rows.filter(service__in=ids)
        yield rows.filter(task__service__in=ids)


def _memories(rows: Mapping[Any, _Row], shape: type[Any]) -> dict[Any, Any]:
    decode = msgspec.json.Decoder(shape).decode
    return {key: decode(memory) for key, (_, memory, *_) in rows.items() if memory}


def _distinct_times(tasks: Mapping[TaskKey, TaskFacts]) -> dict[float, int]:
    """An index for each `as_of`. Going by task name keeps the indexes alike from poll to poll."""
    times: Collection[float] = {facts.as_of for facts in tasks.values()}
    if len(times) > 1:
        times = dict.fromkeys(tasks[key].as_of for key in sorted(tasks))
    return {as_of: index for index, as_of in enumerate(times)}
