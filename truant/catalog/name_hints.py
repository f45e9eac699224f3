"""Points out the names in rules, windows and overrides that match nothing: they may be mistyped.

Such a name is never refused, because its service or task may simply not have reported yet.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from truant.catalog.keys import working_keys
from truant.catalog.models import Service, Task
from truant.db.bulk import among
from truant.judge.patterns import fits, matches

# A longer list would not be read.
MOST_HINTS = 20
# How many names on either side of a mistyped one, in sorted order, are compared with it.
_NEIGHBOURS = 100


class ScopedRow(Protocol):
    """Each field is a name or a pattern, or blank for all."""

    service: str
    environment: str
    task: str
    team_id: int | None
    """If set, only this team's services are looked at, or suggested."""


class NameIndex:
    """Known names, indexed so that thousands can be searched for each of many patterns."""

    def __init__(self, names: Iterable[str]) -> None:
        self._sorted = sorted(set(names))

    def any_fits(self, pattern: str) -> bool:
        pieces = pattern.split("*")
        first = bisect_left(self._sorted, pieces[0])
        end = bisect_right(self._sorted, pieces[0], first, key=lambda n: n[: len(pieces[0])])
        names = self._sorted[first:end]
        # Looking for a piece is far quicker than matching, and rules most names out.
        for piece in filter(None, pieces[1:]):
            names = [name for name in names if piece in name]
        return any(matches(pattern, name) for name in names)

    def nearest(self, pattern: str) -> str:
        typed = pattern.replace("*", "").lower()[:100]
        # A slip leaves the start or the end of a name intact, so the right one sorts close by.
        alike = _around(typed, self._forwards)
        alike += [name[::-1] for name in _around(typed[::-1], self._backwards)]
        near = get_close_matches(typed, set(alike), 1)
        # An abbreviation, as "prod" is of "production", is too short to count as close.
        near = near or [name for name in alike if typed and name.startswith(typed)]
        return self._by_lower_case[near[0]] if near else ""

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        return {name.lower(): name for name in self._sorted}

    @cached_property
    def _forwards(self) -> list[str]:
        return sorted(self._by_lower_case)

    @cached_property
    def _backwards(self) -> list[str]:
        return sorted(name[::-1] for name in self._by_lower_case)


def _around(name: str, sorted_names: list[str]) -> list[str]:
    place = bisect_left(sorted_names, name)
    return sorted_names[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]


class _Mismatch(NamedTuple):
    field: str
    pattern: str
    known: NameIndex
    within: str = ""
    """The service among whose environments or tasks it was looked for."""


def unmatched_names(rows: Iterable[tuple[str, ScopedRow]]) -> list[str]:
    """A sentence for each row that matches nothing. A row comes with what to call it."""
    return hints_for(find_mismatches(rows))


def find_mismatches(rows: Iterable[tuple[str, ScopedRow]]) -> list[tuple[str, _Mismatch]]:
    rows = list(rows)
    # For several rows, one reading of all the names takes the place of a statement for each.
    names_one_task = sum(row.task not in ("", "*") for _, row in rows) == 1
    known_to = cache(lambda team_id: _KnownNames(team_id, names_one_task))
    return [
        (label, one) for label, row in rows if (one := known_to(row.team_id).first_mismatch(row))
    ]


def hints_for(found: list[tuple[str, _Mismatch]]) -> list[str]:
    """The slow half, which needs no database and so can follow a transaction."""
    hints = [_in_words(label, mismatch) for label, mismatch in found[:MOST_HINTS]]
    if more := len(found) - len(hints):
        hints.append(f"Names that match nothing yet and are not listed: {more:,}.")
    return hints


class _KnownNames:
    """Reads the services and the tasks at most once each, and only if a row names one."""

    def __init__(self, team_id: int | None, looks_up_by_name: bool) -> None:
        self._looks_up_by_name = looks_up_by_name
        self._own = {"team": team_id} if team_id else {}
        self._tasks_in_scope: dict[tuple[str, str], NameIndex] = {}

    def first_mismatch(self, row: ScopedRow) -> _Mismatch | None:
        """An environment is looked for only in the row's services, and a task only in those."""
        service, environment, task = (
            "" if name == "*" else name for name in (row.service, row.environment, row.task)
        )
        if service and not self._service_names.any_fits(service):
            return _Mismatch("service", service, self._service_names)
        if environment:
            known = NameIndex(env for _, name, env in self._services if fits(service, name))
            if not known.any_fits(environment):
                return _Mismatch("environment", environment, known, service)
        if not task or self._is_found_by_name(service, environment, task):
            return None
        if not (known := self._task_names(service, environment)).any_fits(task):
            return _Mismatch("task", task, known, service)
        return None

    def _is_found_by_name(self, service: str, environment: str, task: str) -> bool:
        """One lookup by index, which spares reading every task's name if this one exists."""
        if not self._looks_up_by_name or "*" in task:
            return False
        in_scope = among("service", self._service_ids(service, environment))
        return Task.objects.filter(in_scope, name=task).exists()

    def _service_ids(self, service: str, environment: str) -> list[int]:
        return [
            pk for pk, name, env in self._services if fits(service, name) and fits(environment, env)
        ]

    @cached_property
    def _services(self) -> list[tuple[int, str, str]]:
        return list(Service.objects.filter(**self._own).values_list("pk", "name", "environment"))

    @cached_property
    def _service_names(self) -> NameIndex:
        with_key = working_keys().filter(**self._own).values_list("service", flat=True)
        return NameIndex([*with_key, *(name for _, name, _ in self._services)])

    @cached_property
    def _tasks(self) -> dict[int, list[str]]:
        by_service = defaultdict(list)
        tasks = Task.objects.filter(service__team=self._own["team"]) if self._own else Task.objects
        for service_id, name in tasks.values_list("service", "name"):
            by_service[service_id].append(name)
        return by_service

    def _task_names(self, service: str, environment: str) -> NameIndex:
        if (scope := (service, environment)) not in self._tasks_in_scope:
            self._tasks_in_scope[scope] = NameIndex(
                task for pk in self._service_ids(service, environment) for task in self._tasks[pk]
            )
        return self._tasks_in_scope[scope]


def _in_words(label: str, mismatch: _Mismatch) -> str:
    within = f' of "{mismatch.within}"' if mismatch.within else ""
    text = f'{label}: no {mismatch.field}{within} matches "{mismatch.pattern}" yet.'
    nearest = mismatch.known.nearest(mismatch.pattern)
    return f'{text} Did you mean "{nearest}"?' if nearest else text
