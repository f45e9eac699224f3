"""Which blind spots there are, as each reader is shown them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from issues.freshness import scan_overdue
from issues.models import BlindSpot
from issues.shown_health import JUDGED
from issues.spots import CRASH_TOPIC, FULL, REFUSED, UNKNOWN, Spot, topic_of
from truant.accounts.access import Access
from truant.catalog.models import WITHOUT_METRICS, Task
from truant.catalog.policy import load_policy
from truant.judge.facts import TaskKey
from truant.judge.policy import Policy
from truant.judge.reasons import connection_down
from truant.judge.times import as_datetime
from truant.wording import first_few

_NAMED_IN_BANNER = 3
# When one reason hides more services than this, they share one blind spot.
_SERVICES_TOLD_APART = 20
_UNATTRIBUTED = (
    "Some metrics are not watched, and they may be your services'. An admin can see which."
)


class UnknownTask(NamedTuple):
    key: TaskKey
    service_id: int
    since: float
    has_lasted: bool
    """Whether it has been unknown for longer than its `silent_after`."""


def blind_spots(now: datetime, limit: int | None = None, *, access: Access) -> list[Spot]:
    """Everywhere that Truant is blind, the worst first. Empty means that it can see."""
    # The error that stopped a scan may name any service.
    overdue = scan_overdue(now, with_cause=access.sees_everything)
    tasks = access.visible(Task.objects.filter(health__in=JUDGED))
    rows = BlindSpot.objects.values_list("topic", "text", "since", "service_id", "store")
    spots = [Spot(*row) for row in access.visible(rows)[:limit]]
    if not access.sees_everything:
        spots += _share_of([Spot(*row) for row in rows.filter(service=None)], tasks, now)
        spots.sort(key=lambda spot: (not spot.store, spot.since or now, spot.text))
    spots = [*filter(None, [overdue]), *spots[:limit]]
    if not tasks.exists():
        whose = "" if access.sees_everything else " of your services"
        spots.append(Spot("nothing", f"Truant watches no task{whose} yet."))
    return spots


def _share_of(shared: list[Spot], tasks: QuerySet[Task], now: datetime) -> list[Spot]:
    """What the spots that belong to no one service mean for these tasks.

    Their stored texts may name any service or quote a server, so they are worded afresh.
    """
    if not shared:
        return []
    unknown = unknown_by_reason(tasks, load_policy(), now.timestamp())
    spots, topics = [], {spot.topic for spot in shared}
    for because, hidden in unknown.items():
        if topic_of(UNKNOWN, (because, None)) in topics:
            spots += spots_of_unknown(because, hidden)
    others = []
    for spot in shared:
        if spot.topic.startswith(CRASH_TOPIC):
            spots.append(spot)  # Its text names only a source and a type of exception.
        elif spot.store and connection_down(spot.store) in unknown:
            spots.append(replace(spot, text=f"Connection {spot.store} is down."))
        elif _is_unattributed(spot.topic, spot.store):
            others.append(spot)
    if others and tasks.exclude(sources__in=WITHOUT_METRICS).exists():
        spots.append(Spot("metrics", _UNATTRIBUTED, others[0].since))
    return spots


def _is_unattributed(topic: str, store: str) -> bool:
    """Whether a spot with no service hides metrics without making any task unknown."""
    return not (store or topic.startswith(f"{UNKNOWN}:"))


def blinded_services(names: Mapping[int, str], polled: Collection[int]) -> set[int]:
    """Which of these services a blind spot may concern, though none of their tasks is unknown.

    `names` are by id, and `polled` are the ids of those that have tasks which metrics show.
    """
    blinded: set[int] = set()
    refused = set()
    spots = BlindSpot.objects.values_list("topic", "store", "service", "service__name")
    for topic, store, pk, name in spots.order_by():
        if topic.startswith(CRASH_TOPIC):
            return set(names)
        if topic.startswith((f"{REFUSED}:", f"{FULL}:")):
            refused.add(name)  # A refused report may have been for any of its environments.
        elif pk:
            blinded.add(pk)
        elif _is_unattributed(topic, store):
            blinded.update(polled)
    return blinded | {pk for pk, name in names.items() if name in refused}


def unknown_by_reason(
    tasks: QuerySet[Task], policy: Policy, now: float
) -> dict[str, list[UnknownTask]]:
    by_reason = defaultdict(list)
    rows = tasks.filter(unknown_since__isnull=False).values_list(
        *("unknown_since", "unknown_because", "service", "own_thresholds"),
        *("service__name", "service__environment", "name", "is_queue"),
    )
    for since, because, service_id, own_thresholds, *names in rows:
        key = TaskKey(*names)
        allowed = policy.for_task(key, own_thresholds).thresholds.silent_after
        by_reason[because].append(UnknownTask(key, service_id, since, now >= since + allowed))
    return by_reason


def spots_of_unknown(because: str, tasks: list[UnknownTask]) -> list[Spot]:
    """A spot for each service whose tasks have been unknown for long enough, or one for many."""
    lasting = sorted(task for task in tasks if task.has_lasted)
    by_service: dict[int | None, list[UnknownTask]] = defaultdict(list)
    for task in lasting:
        by_service[task.service_id].append(task)
    if len(by_service) > _SERVICES_TOLD_APART:
        by_service = {None: lasting}
    return [
        Spot(
            topic=topic_of(UNKNOWN, (because, service_id)),
            text=f"Cannot judge {names_of(group, _NAMED_IN_BANNER)}: {because}.",
            since=as_datetime(min(task.since for task in group)),
            service_id=service_id,
        )
        for service_id, group in by_service.items()
    ]


def names_of(tasks: list[UnknownTask], most: int) -> str:
    return first_few(tasks, most, lambda task: f"{task.key.name} ({task.key.service})")
