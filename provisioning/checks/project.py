"""What one key may see and change: the tasks of its service, as the checks of a project.

A paused check is a retired task. A deleted check is a retired task that has lost its UUID.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Q, QuerySet

from issues.retirement import retire_tasks
from notifications.models import Channel
from provisioning.checks import settings
from provisioning.checks.identity import channel_uuid, give_uuids, unique_key_of, uuid_of
from provisioning.checks.settings import Settings
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.actors import Actor, Via
from truant.catalog.audit.recording import Edit, record
from truant.catalog.configuration import Origin
from truant.catalog.models import KeyAccess, ReportKey, Task
from truant.catalog.operations import save_tasks, unretire_tasks
from truant.catalog.ownership import Owners
from truant.catalog.registry import ensure_services
from truant.catalog.schedules import declare_schedule
from truant.db.locks import lock_until_commit
from truant.judge.facts import DEFAULT_ENVIRONMENT, ServiceKey
from truant.judge.schedules.errors import ScheduleError
from truant.runs.ingest.registration import MAX_TASKS, is_full
from truant.runs.models import Summary
from truant.runs.protocols.ping_targets import mark_as_shared

_DELETED = Q(retired_at__isnull=False, uuid=None)


class Refused(Exception):
    """Nothing was changed. `status` is that of the HTTP answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Project:
    def __init__(self, key: ReportKey, now: datetime) -> None:
        self.now, self.may_manage = now, key.access == KeyAccess.MANAGE
        self._service = key.service
        role = Role.ADMIN if self.may_manage else Role.VIEWER
        self._access = Access(team_roles={key.team_id: role}) if key.team_id else Access(role)
        self._by = Actor(f"key {key.prefix}…", Via.API, f"Healthchecks API, key {key.pk}")

    @cached_property
    def channels(self) -> list[Channel]:
        """Those that the key may assign."""
        team = Owners.load().team_of(self._service)
        reaching = Channel.objects.filter(Q(team=None) | Q(team=team))
        return list(self._access.visible(reaching).order_by("name", "pk"))

    def checks(self) -> list[Task]:
        """A key that manages them is shown each one's ping URL, so each gets a UUID."""
        if self.may_manage and self._checks().filter(uuid=None).exists():
            with self._changing():
                unnamed = list(self._checks().filter(uuid=None))
                give_uuids(unnamed)
                save_tasks(unnamed, self.now, self._by)
        return list(self._checks())

    def find(self, uuid: UUID) -> Task:
        if task := self._checks().filter(uuid=uuid).first():
            return task
        if self._access.visible(Task.objects.filter(uuid=uuid)).exists():
            raise Refused(403, "This check belongs to another service than the key.")
        raise Refused(404, "There is no such check.")

    def find_by_unique_key(self, unique_key: str) -> Task:
        for pk, uuid in self._checks().values_list("pk", "uuid"):
            if unique_key_of(uuid or uuid_of(Task(pk=pk))) == unique_key:
                return self._checks().get(pk=pk)
        raise Refused(404, "There is no such check.")

    def create(
        self, given: Settings, channels: str | None, unique: Collection[str]
    ) -> tuple[Task, bool]:
        """Or update the first check that is alike in all of `unique`. True if it is new."""
        with self._changing():
            if task := self._first_alike(given, unique):
                give_uuids([] if task.uuid else [task])
                return self._save(task, given, channels), False
            if is_full(self._service):
                raise Refused(403, f"The service already has {MAX_TASKS:,} tasks.")
            values = {**settings.DEFAULTS, **given}
            return self._save(self._new_task(values), values, channels or ""), True

    def update(self, uuid: UUID, given: Settings, channels: str | None) -> Task:
        with self._changing():
            return self._save(self.find(uuid), given, channels)

    def pause(self, uuid: UUID) -> Task:
        with self._changing():
            retire_tasks(_only(self.find(uuid)), self.now, self._by)
            return self.find(uuid)

    def resume(self, uuid: UUID) -> Task:
        with self._changing():
            if not unretire_tasks(_only(self.find(uuid)), self.now, self._by):
                raise Refused(409, "The check is not paused.")
            return self.find(uuid)

    def delete(self, uuid: UUID) -> Task:
        """Returns the check as it was."""
        with self._changing():
            before, task = self.find(uuid), self.find(uuid)
            retire_tasks(_only(task), self.now, self._by)
            task.uuid, task.slug, task.as_written, task.channel_ids = None, "", None, None
            # With its schedule, a late report could revive the task and make it missed.
            declare_schedule(task, by=Origin.PERSON, now=self.now.timestamp())
            save_tasks([task], self.now, self._by)
            self._pass_on_slug(settings.read(before)["slug"])
            return before

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """One change to a service at a time, or two requests with `unique` could both create."""
        with transaction.atomic():
            lock_until_commit(f"checks of {self._service}")
            yield

    def _tasks(self) -> QuerySet[Task]:
        own = Task.objects.filter(service__name=self._service, is_queue=False)
        return self._access.visible(own).select_related("service").order_by("pk")

    def _checks(self) -> QuerySet[Task]:
        return self._tasks().exclude(_DELETED)

    def _first_alike(self, given: Settings, unique: Collection[str]) -> Task | None:
        if not unique or any(name not in given for name in unique):
            return None
        tasks = self._checks()
        for name in {"name", "slug"}.intersection(unique):
            tasks = tasks.filter(Q(**{name: given[name]}) | Q(as_written__has_key=name))
        for task in tasks:
            values = settings.read(task)
            # In Healthchecks, a check with a schedule still has the default timeout.
            if all((values[name] or settings.DEFAULTS[name]) == given[name] for name in unique):
                return task
        return None

    def _new_task(self, values: Settings) -> Task:
        """A deleted check's task is used again, so that its name is free and its history stays."""
        [home] = ensure_services([ServiceKey(self._service, DEFAULT_ENVIRONMENT)]).values()
        deleted = self._tasks().filter(_DELETED, service=home, name=_task_name(values))
        if task := deleted.first():
            unretire_tasks(_only(task), self.now, self._by)
            task = self._tasks().get(pk=task.pk)
        else:
            task = Task(service=home, origin=Origin.PERSON)
        task.uuid, task.check_created = uuid4(), self.now.timestamp()
        return task

    def _save(self, task: Task, given: Settings, channels: str | None) -> Task:
        before, was = self._audited(task), settings.read(task)
        try:
            wanted = settings.write(task, given, self.now.timestamp())
        except ScheduleError as error:
            field = {"timezone": "tz", "every": "timeout"}.get(error.field, "schedule")
            raise Refused(400, f"{field}: {error}") from None
        if task.pk is None or (wanted["name"] != was["name"] and _may_be_renamed(task)):
            task.name = _task_name(wanted)
            if self._tasks().filter(service=task.service, name=task.name).exclude(pk=task.pk):
                task.name = settings.told_apart(task.name, unique_key_of(uuid_of(task)))
        if wanted["slug"] != was["slug"]:
            task.slug = wanted["slug"] and self._slug_to_store(task, wanted["slug"])
        if channels is not None:
            self._assign(task, channels)
        settings.remember(task, wanted)
        save_tasks([task], self.now, self._by)
        record([Edit(task, before, self._audited(task))], self.now, self._by)
        if wanted["slug"] != was["slug"]:
            self._pass_on_slug(was["slug"])
        return task

    def _audited(self, task: Task) -> dict[str, object]:
        """What `save_tasks` does not record. What was written is named as in "check_name"."""
        values: dict[str, object] = {f"check_{name}": None for name in settings.DEFAULTS}
        for pair in (task.as_written or {}).values():
            values |= {f"check_{name}": one or None for name, one in pair["written"].items()}
        assigned = [one.name for one in self.channels if one.pk in (task.channel_ids or ())]
        return values | {"channels": assigned}

    def _assign(self, task: Task, names: str) -> None:
        """`names` is "*", or ids and names with commas between them."""
        chosen = self.channels if names == "*" else map(self._channel, names and names.split(","))
        # A team's key leaves alone what a key of the instance has assigned.
        unseen = set(task.channel_ids or ()) - {channel.pk for channel in self.channels}
        task.channel_ids = sorted(unseen | {channel.pk for channel in chosen}) or None

    def _channel(self, name: str) -> Channel:
        found = [one for one in self.channels if name in (channel_uuid(one), one.name)]
        if len(found) != 1:
            count = "Several channels have" if found else "No channel has"
            raise Refused(400, f'channels: {count} the id or name "{name[:100]}".')
        return found[0]

    def _slug_to_store(self, task: Task, slug: str) -> str:
        """Of the checks that share a slug, the first has it, and the second marks it as shared."""
        others = self._checks().exclude(pk=task.pk)
        free = (one for one in (slug, mark_as_shared(slug)) if not others.filter(slug__iexact=one))
        return next(free, "")

    def _pass_on_slug(self, slug: str) -> None:
        """A check has given up this slug, so those that shared it move up."""
        for task in self._checks().filter(as_written__has_key="slug") if slug else ():
            if (wanted := settings.read(task))["slug"] == slug:
                task.slug = self._slug_to_store(task, slug)
                settings.remember(task, wanted)
                save_tasks([task], self.now, self._by)


def _only(task: Task) -> QuerySet[Task]:
    return Task.objects.filter(pk=task.pk)


def _task_name(values: Settings) -> str:
    return settings.task_name(values["name"], values["slug"])


def _may_be_renamed(task: Task) -> bool:
    """Reports, issues' fingerprints and config files know a task by its name, once it has any."""
    has_past = Summary.objects.filter(task=task).exists() or task.issues.exists()
    return task.check_created is not None and task.origin == Origin.PERSON and not has_past
