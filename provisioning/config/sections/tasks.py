"""The `[[tasks]]` section. Scans, reports and people also write tasks, so none is deleted."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet, prefetch_related_objects

from issues.retirement import retire_tasks
from provisioning.config import value_schemas
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Conflict, Entry, Forbidden, Identity, Values
from provisioning.config.keys import TEXT, model_keys
from provisioning.config.sections.base import Pruning, Section
from provisioning.config.sections.task_pruning import TaskPruning, raw_columns
from truant.accounts.dependencies import cycle_in_words, references_to_store, visible_references
from truant.accounts.models import Role
from truant.catalog.configuration import Origin, prepare_rows
from truant.catalog.dependencies.declaring import DependencyCycle
from truant.catalog.models import Service, Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.operations import end_retirement, save_tasks, save_unretired
from truant.catalog.ownership import Owners
from truant.catalog.ping_names import PingNameTaken
from truant.catalog.registry import ensure_services, find_services
from truant.catalog.schedules import declare_schedule, set_schedule
from truant.db.bulk import among
from truant.judge.facts import DEFAULT_ENVIRONMENT, ServiceKey, TaskKey
from truant.judge.schedules.errors import ScheduleError

_SERVICE_KEYS = ("service", "environment")
# Jobs use these in their ping URLs, so an entry that leaves one out keeps the stored value.
_PING_NAMES = ("slug", "uuid")


# The columns besides the keys that decide what an entry does to its task.
_ALSO_PLANNED_BY = (
    *("id", "origin", "schedule_origin", "retired_at", "is_restricted"),
    *("config_file", "config_file_team"),
)
# Up to this many entries, as the API writes, are looked up by name and not by service.
_FEW = 500


@dataclass(frozen=True, slots=True)
class _Plan:
    """An entry's task, edited but not saved."""

    entry: Entry
    task: Task
    change: Change | None
    is_edited: bool
    unretired: Task | None = None
    """If it is being restored, a copy with that second edit."""


class Tasks(Section):
    is_open_to_teams = True

    def implied(self, caller: Caller) -> Values:
        return {"environment": DEFAULT_ENVIRONMENT}

    def clean(self, given: Values, now: datetime) -> Values:
        service = {name: given[name] for name in _SERVICE_KEYS}
        own = {name: value for name, value in given.items() if name not in _SERVICE_KEYS}
        task = Task(**own)
        task.clean_fields(exclude=_TASK_FIELDS - own.keys())
        task.clean()
        try:
            declare_schedule(task, **_schedule_in(vars(task)), by=Origin.FILE, now=now.timestamp())
        except ScheduleError as error:
            raise ValidationError({error.field: str(error)}) from None
        return self.values_of(task) | service

    def values_of(self, row: Any) -> Values:
        return {name: getattr(row, name) for name in self.keys if name not in _SERVICE_KEYS}

    def table_of(self, row: Any) -> Values:
        return dict(zip(_SERVICE_KEYS, row.service.key, strict=True)) | self.values_of(row)

    def hide_from(self, caller: Caller, row: Any) -> None:
        row.after = visible_references(caller.access, row.key, row.after)

    def is_exported(self, row: Any) -> bool:
        """Not one that Truant only learned of, nor a retired one, which applying would revive."""
        values = self.exported_values(row)
        is_set_up = row.origin or any(values[name] != one for name, one in self._defaults.items())
        return bool(is_set_up) and not row.retired_at

    def exported_values(self, row: Any) -> Values:
        """Without a schedule that reports set, so that they may go on changing it."""
        reported = _schedule_in(self._defaults) if row.schedule_origin == Origin.REPORT else {}
        return self.table_of(row) | reported

    @cached_property
    def _defaults(self) -> Values:
        return {name: value for name, value in self.values_of(Task()).items() if name != "name"}

    def rows(self) -> QuerySet[Task]:
        return Task.objects.filter(is_queue=False).select_related("service").order_by("pk")

    def find(self, identity: Identity, caller: Caller) -> Task | None:
        name, service, environment = identity
        tasks = self.managed(caller).filter(service__name=service, service__environment=environment)
        return tasks.filter(name=name).first()

    def identity_of(self, row: Any) -> Identity:
        return (row.name, row.service.name, row.service.environment)

    def label(self, row: Any) -> str:
        return f"{row} in {row.service}"

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        return self.prepare(entries, caller)()

    def prepare(self, entries: Sequence[Entry], caller: Caller) -> Callable[[], list[Change]]:
        """Work out every change now. The transaction repeats that only for tasks that changed."""
        for entry in entries:
            if entry.replaces not in (None, entry.identity):
                raise entry.error("", "a task keeps its name, service and environment.")
            _require_service(caller, entry, entry.values["service"])
        services = find_services({_service_of(entry) for entry in entries})
        seen = self._columns(entries, services.values())
        plans = self._plan(entries, services, caller)
        prepare_rows([plan.task for plan in plans if plan.is_edited], caller.by)
        prepare_rows([plan.unretired for plan in plans if plan.unretired], caller.by)
        return partial(self._save, plans, seen, caller)

    def _save(self, plans: list[_Plan], seen: set[tuple[Any, ...]], caller: Caller) -> list[Change]:
        entries = [plan.entry for plan in plans]
        services = ensure_services({_service_of(entry) for entry in entries})
        prefetch_related_objects(list(services.values()), "team")
        keys = {service.pk: key for key, service in services.items()}
        differing = seen ^ self._columns(entries, services.values())
        stale = {(name, *keys.get(service, ())) for name, service, *_ in differing}
        again = self._plan([one for one in entries if one.identity in stale], services, caller)
        fresh = {plan.entry.identity: plan for plan in again}
        plans = [fresh.get(plan.entry.identity, plan) for plan in plans]
        edited = [plan for plan in plans if plan.is_edited]
        allowed = {key for key, one in services.items() if caller.access.may(Role.ADMIN, one)}
        for plan in edited:
            if (key := _service_of(plan.entry)) not in allowed:
                _require_service(caller, plan.entry, services[key])
            plan.task.service = services[key]
            if plan.unretired:
                plan.unretired.service = services[key]
        try:
            save_tasks([plan.task for plan in edited], caller.now, caller.by)
        except PingNameTaken as error:
            entry = next(plan.entry for plan in edited if plan.task is error.task)
            is_seen = caller.access.may(Role.VIEWER, error.holder.service)
            why = str(error) if is_seen else "another task has this one."
            raise entry.error(error.field, why, Conflict) from None
        except DependencyCycle as cycle:
            entry = next(plan.entry for plan in edited if plan.task is cycle.task)
            raise entry.error("after", cycle_in_words(caller.access, cycle)) from None
        restored = [plan.unretired for plan in edited if plan.unretired]
        save_unretired(sorted(restored, key=lambda task: task.pk), caller.now, caller.by)
        return [plan.change for plan in plans if plan.change]

    def _near(self, entries: Sequence[Entry], services: Collection[Service]) -> QuerySet[Task]:
        """The entries' stored tasks, and perhaps others of the same services."""
        tasks = self.rows().filter(among("service", [service.pk for service in services]))
        if len(entries) > _FEW:
            return tasks
        return tasks.filter(name__in={entry.identity[0] for entry in entries})

    def _columns(
        self, entries: Sequence[Entry], services: Collection[Service]
    ) -> set[tuple[Any, ...]]:
        """All that a plan rests on."""
        own = [name for name in self.keys if name not in self.identity]
        return raw_columns(
            self._near(entries, services), "name", "service", *own, *_ALSO_PLANNED_BY
        )

    def _plan(
        self, entries: Sequence[Entry], known: Mapping[ServiceKey, Service], caller: Caller
    ) -> list[_Plan]:
        if not entries:
            return []
        wanted, declared = set(map(_service_of, entries)), set(map(key_of, entries))
        services, owners = dict(known), Owners.load()
        stored = {self.identity_of(task): task for task in self._near(entries, services.values())}
        for key in wanted - services.keys():
            team = owners.team_of(key.name)
            services[key] = Service(name=key.name, environment=key.environment, team=team)
        return [
            self._plan_one(
                stored.get(entry.identity)
                or Task(service=services[_service_of(entry)], name=entry.identity[0]),
                entry,
                caller,
                declared,
            )
            for entry in entries
        ]

    def _plan_one(
        self, task: Task, entry: Entry, caller: Caller, declared: Collection[TaskKey]
    ) -> _Plan:
        before, is_new = self._values_for(caller, task, declared), task.pk is None
        # Editing a retired task leaves it retired, but declaring it brings it back.
        is_restored = bool(task.retired_at and not entry.replaces)
        if is_new or is_restored:
            task.origin = caller.origin
        self._fill(task, entry, caller)
        try:
            if task.after != task.stored.get("after", []) or "after" in entry.given:
                task.after = references_to_store(caller.access, task, task.after, declared)
        except ValidationError as error:
            raise entry.error("after", error.messages[0]) from None
        details = self.differences(before, self._values_for(caller, task, declared), new=is_new)
        details += self.authorize(task, entry, caller, bool(details or is_new or is_restored))
        if not (details or is_new or is_restored):
            return _Plan(entry, task, None, task.is_edited(*_ALSO_PLANNED_BY))
        action: Any = "restore" if is_restored else "add" if is_new else "change"
        change, unretired = Change(action, self.name, self.label(task), details), None
        if is_restored:
            end_retirement(unretired := task.copy_as_saved(), caller.now)
        return _Plan(entry, task, change, True, unretired)

    def _values_for(self, caller: Caller, task: Task, declared: Collection[TaskKey]) -> Values:
        after = task.after and visible_references(caller.access, task.key, task.after, declared)
        return self.values_of(task) | {"after": after}

    def _fill(self, task: Task, entry: Entry, caller: Caller) -> None:
        """A key that the entry omits is reset only by a file, on a task that a file created."""
        self._fill_schedule(task, entry, caller)
        resets = caller.origin == task.origin == Origin.FILE
        for name in self.keys.keys() - {*_SERVICE_KEYS, *SCHEDULE_FIELDS}:
            if name in entry.given or (resets and name not in _PING_NAMES):
                setattr(task, name, entry.values[name])

    def _fill_schedule(self, task: Task, entry: Entry, caller: Caller) -> None:
        """`clean` has checked it. Without one, a file removes only the schedule that a file set."""
        values, at = _schedule_in(entry.values), caller.now.timestamp()
        if not (caller.source or entry.given.intersection(SCHEDULE_FIELDS)):
            return
        if not (values["schedule"] or values["every"]):
            declare_schedule(task, by=caller.origin, now=at)
        elif values != _schedule_in(vars(task)) or not caller.applies_snapshot:
            set_schedule(task, list(values.values()), caller.origin, at)

    def prepare_pruning(
        self, entries: Sequence[Entry], caller: Caller, will_prune: bool
    ) -> Pruning:
        return TaskPruning(self, entries, caller, will_prune)

    def is_prunable(self, row: Any, caller: Caller) -> bool:
        return Origin.FILE in (row.origin, row.schedule_origin)

    def remove(self, rows: Sequence[Any], caller: Caller) -> None:
        if rows:
            tasks = Task.objects.filter(among("pk", [task.pk for task in rows]))
            retire_tasks(tasks, caller.now, caller.by)


def key_of(entry: Entry) -> TaskKey:
    name, service, environment = entry.identity
    return TaskKey(service, environment, name)


def _service_of(entry: Entry) -> ServiceKey:
    return ServiceKey(*entry.identity[1:])


def _require_service(caller: Caller, entry: Entry, service: Service | str) -> None:
    if not caller.access.may(Role.ADMIN, service):
        why = f'no team of yours owns "{entry.values["service"]}".'
        raise entry.error("service", why, Forbidden)


def _schedule_in(values: Values) -> Values:
    return {name: values[name] for name in SCHEDULE_FIELDS}


def _as_service_field(name: str) -> Any:
    """A key that is validated as this field of the Service model."""
    field: Any = Service._meta.get_field(name)
    schema = value_schemas.of_field(field, TEXT.schema)
    return replace(TEXT, read=lambda value: field.clean(TEXT.read(value), None), schema=schema)


_TASK_FIELDS = {field.name for field in Task._meta.fields}
# A task's service is named by two keys, which stand for the fields of Service.
_KEYS = {"service": _as_service_field("name"), "environment": _as_service_field("environment")}
_KEYS |= model_keys(Task, without=["service"])
TASKS = Tasks("tasks", Task, _KEYS, identity=("name", *_SERVICE_KEYS))
