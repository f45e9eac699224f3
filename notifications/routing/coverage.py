"""The holes that rules leave: services whose problems would reach no channel, or only in part."""

from collections import Counter, defaultdict
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Any

from notifications.models import Channel, Rule
from notifications.routing.policy import admits, rules_by_channel
from truant.accounts.access import Access
from truant.catalog.models import Service, Severity, Task
from truant.db.bulk import among
from truant.judge.kinds import Kind


@dataclass(frozen=True, slots=True)
class Coverage:
    unreached: tuple[Service, ...] = ()
    """No rule covers any of their problems."""
    critical_only: tuple[Service, ...] = ()
    """Rules cover only their critical problems, which a first failure or a miss is not."""
    in_part: tuple[Service, ...] = ()
    """Rules cover only some of their tasks, or some kinds of issue."""


def service_coverage(access: Access) -> Coverage:
    """For the whole instance, empty while it has no channel, which `setup_gaps` says instead."""
    by_channel = rules_by_channel()
    rules = [_as_used_by(channel, rule) for channel, some in by_channel.items() for rule in some]
    unscoped = [
        r for r in rules if not (r.service or r.environment or r.task or r.tags or r.team_id)
    ]
    if (access.sees_everything and not by_channel) or _take_every_problem(unscoped):
        return Coverage()

    @cache
    def reaching(team: int | None) -> list[Rule]:
        """Without the other teams' rules, or the work would grow with the square of the teams."""
        return [rule for rule in rules if rule.team_id in (None, team)]

    def rules_of(service: Service, task: str, tags: Collection[str] = ()) -> list[Rule]:
        return [
            rule
            for rule in reaching(service.team_id)
            if rule.covers_task(service, task) and rule.covers_tags(tags)
        ]

    # A rule that covers a service's own issues, which have no task, covers all its tasks too.
    services = access.visible(Service.objects.filter(retired_at=None))
    doubtful = [one for one in services if not _take_every_problem(rules_of(one, ""))]
    tasks = _live_tasks(doubtful, only_assigned=not any(rule.task or rule.tags for rule in rules))
    unreached, critical_only, in_part = [], [], []
    for service in doubtful:
        covering = rules_of(service, "")
        assigned: set[int] = set()
        for name, tags, channel_ids in tasks[service.pk]:
            covering += rules_of(service, name, tags)
            assigned.update(channel_ids or ())
        if assigned and any(
            one.pk in assigned and one.reaches_services_of(service.team_id) for one in by_channel
        ):
            in_part.append(service)
        elif not covering:
            unreached.append(service)
        elif not any(map(_takes_warnings, covering)):
            critical_only.append(service)
        else:
            in_part.append(service)
    return Coverage(tuple(unreached), tuple(critical_only), tuple(in_part))


def assigned_task_counts() -> Counter[int]:
    """How many live tasks each channel is assigned to, by its id."""
    tasks = Task.objects.filter(retired_at=None, channel_ids__isnull=False)
    return Counter(pk for ids in tasks.values_list("channel_ids", flat=True) for pk in ids or ())


def _as_used_by(channel: Channel, rule: Rule) -> Rule:
    """Through a team's channel, even a rule of the instance reaches only that team's services."""
    narrowed = copy(rule)
    narrowed.team_id = channel.team_id
    return narrowed


def _take_every_problem(rules: list[Rule]) -> bool:
    kinds = {rule.kind for rule in rules if _takes_warnings(rule)}
    return "" in kinds or kinds.issuperset(Kind)


def _takes_warnings(rule: Rule) -> bool:
    return admits(rule, Severity.WARNING)


def _live_tasks(services: list[Service], only_assigned: bool) -> dict[int, list[Any]]:
    """By service id, each task's name, its tags, and the ids of the channels assigned to it."""
    found = defaultdict(list)
    if services:
        tasks = Task.objects.filter(among("service", [s.pk for s in services]), retired_at=None)
        tasks = tasks.filter(channel_ids__isnull=False) if only_assigned else tasks
        for service_id, *task in tasks.values_list("service", "name", "tags", "channel_ids"):
            found[service_id].append(task)
    return found
