"""Which task a ping URL leads to: by its UUID, or by a slug within one service name."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from django.db.models.functions import Lower

from truant.catalog.models import Task
from truant.judge.facts import TaskKey
from truant.runs.ingest.writer import Writer
from truant.runs.protocols.ping_filters import FILTER_FIELDS, PingFilter, filter_of

MAX_SLUG = 100
_SHARED = "--shared"
REMEMBERED_FOR = 2.0
_NAMES_PER_QUERY = 500
_KEY = ("service__name", "service__environment", "name")
_COLUMNS = (*_KEY, "retired_at", *FILTER_FIELDS)


class Target(NamedTuple):
    task: TaskKey
    is_retired: bool = False
    filter: PingFilter | None = None


Targets = dict[str, list[Target]]


class _LookUp:
    """One query, which takes on more names until the writer gets to it."""

    def __init__(self, writer: Writer, service: str | None, name: str) -> None:
        self._service = service
        self._names = {name}
        self._is_open = True
        self._lock = threading.Lock()
        self.found = asyncio.ensure_future(writer.ask(self._run))

    def add(self, name: str) -> bool:
        """False if it is too late for that."""
        with self._lock:
            if has_room := self._is_open and len(self._names) < _NAMES_PER_QUERY:
                self._names.add(name)
        # A look-up that was refused before it ran is done, though still open.
        return has_room and not self.found.done()

    def _run(self) -> Targets:
        with self._lock:
            self._is_open = False
        if self._service is None:
            return _by_uuid(self._names)
        return _by_slug(self._service, self._names)


class TargetCache:
    """Remembers which tasks a UUID or slug leads to, for so short a time that edits act soon.

    Pings that miss at the same moment share one query.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._known: dict[tuple[str | None, str], list[Target]] = {}
        self._look_ups: dict[str | None, _LookUp] = {}
        self._expires = 0.0

    def forget(self) -> None:
        self._expires = 0.0

    async def find(self, service: str | None, name: str) -> list[Target]:
        """`name` is a slug of the service, or with no service, a UUID."""
        if (now := time.monotonic()) > self._expires:
            self._known, self._look_ups = {}, {}
            self._expires = now + REMEMBERED_FOR
        # An answer that arrives after the cache has expired goes into the old one, and is lost.
        known = self._known
        if remembered := known.get((service, name)):
            return remembered
        look_up = self._look_ups.get(service)
        if not (look_up and look_up.add(name)):
            look_up = self._look_ups[service] = _LookUp(self._writer, service, name)
        if tasks := (await look_up.found).get(name, []):
            known[service, name] = tasks
        return tasks


def _by_uuid(uuids: Collection[str]) -> Targets:
    tasks = Task.objects.filter(uuid__in=uuids, is_queue=False)
    return {str(own): [_target(row)] for own, *row in tasks.values_list("uuid", *_COLUMNS)}


def _target(row: Sequence[Any]) -> Target:
    service, environment, name, retired_at, *settings = row
    return Target(TaskKey(service, environment, name), bool(retired_at), filter_of(settings))


def mark_as_shared(slug: str) -> str:
    """What a second task stores if it is given a slug that is taken, since slugs are unique.

    Pings to the slug then find both tasks and are refused. If they went to the first task, the
    second one's job could hide that the first one's has stopped.
    """
    return slug[: MAX_SLUG - len(_SHARED)] + _SHARED


def _by_slug(service: str, slugs: Collection[str]) -> Targets:
    """Tasks by slug or name. A slug is preferred to a name, then a live task to a retired one."""
    own = Task.objects.filter(service__name=service, is_queue=False)
    shared = {mark_as_shared(slug): slug for slug in slugs}
    # Each half has an index, which for slugs leaves out the blank ones.
    by_slug = own.alias(lower=Lower("slug")).exclude(slug="").filter(lower__in=[*slugs, *shared])
    columns = ("slug", *_COLUMNS)
    rows = [*by_slug.values_list(*columns), *own.filter(name__in=slugs).values_list(*columns)]
    ranks: list[Targets] = [defaultdict(list) for _ in range(4)]
    for slug, *row in dict.fromkeys(rows):
        target = _target(row)
        live = not target.is_retired
        ranks[live][target.task.name].append(target)
        ranks[2 + live][slug.lower()].append(target)
        if slug in shared:
            ranks[2 + live][shared[slug]].append(target)
    best = ranks[0] | ranks[1] | ranks[2] | ranks[3]
    # The queries may have missed tasks that match other names, so leave those out.
    return {name: found for name, found in best.items() if name in slugs}
