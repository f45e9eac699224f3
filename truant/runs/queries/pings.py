"""A task's latest attempts, seen as the pings that would have made them: starts and endings."""

from collections.abc import Iterator, Mapping
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import Q

from truant.runs.models import STORED_STATES, Attempt, State
from truant.runs.sql import over_rows

ATTEMPTS_SHOWN = 100

_COUNT = f"""
    SELECT v.task_id, (
        SELECT COUNT(x.started_at) + COUNT(x.finished_at) FROM (
            SELECT a.started_at, a.finished_at FROM runs_attempt a
            WHERE a.task_id = v.task_id AND a.began >= v.since LIMIT {ATTEMPTS_SHOWN}) x)
    FROM v
"""
_COLUMNS = ("id", "run_id", "began", "started_at", "finished_at", "outcome", "output_at")


class Ping(NamedTuple):
    at: float
    number: int
    attempt_id: int
    run_id: str
    state: str
    """The state in which it left the attempt."""
    duration: float | None
    has_output: bool


def count_pings(since_by_task: Mapping[int, float]) -> dict[int, int]:
    """By task id. Counting stops at ATTEMPTS_SHOWN attempts, so that history adds no cost."""
    return dict(over_rows(_COUNT, list(since_by_task.items()), "task_id, since"))


def latest_pings(task_id: int, since: float) -> list[Ping]:
    """Newest first.

    They are numbered from 1 while all of them fit. After that, counting them would cost ever more,
    so each keeps a number that is made from its attempt's id.
    """
    own = Attempt.objects.filter(task=task_id, began__gte=since).order_by("-began", "-id")
    rows = own.annotate(has_output=~Q(output="")).values_list(*_COLUMNS, "has_output", named=True)
    # The index sorts a task's attempts by time only within one outcome and one value of `ad_hoc`.
    found = [
        attempt
        for outcome, ad_hoc in product(STORED_STATES, (False, True))
        for attempt in rows.filter(outcome=outcome, ad_hoc__in=[ad_hoc])[: ATTEMPTS_SHOWN + 1]
    ]
    latest = sorted(found, key=attrgetter("began", "id"))[-ATTEMPTS_SHOWN:]
    pings = sorted(ping for attempt in latest for ping in _pings_of(attempt))
    if len(found) <= ATTEMPTS_SHOWN:
        pings = [ping._replace(number=number) for number, ping in enumerate(pings, 1)]
    return pings[::-1]


def output_of(ping: Ping) -> str:
    stored = Attempt.objects.filter(pk=ping.attempt_id).values_list("output", flat=True)
    return (stored.first() or "") if ping.has_output else ""


def first_success(task_id: int, since: float) -> float | None:
    own = Attempt.objects.filter(task=task_id, outcome=State.SUCCEEDED, ad_hoc__in=[False])
    ends = own.filter(began__gte=since).order_by("began", "id").values_list("finished_at")
    return next((at for (at,) in ends[:1]), None)


def _pings_of(attempt: Any) -> Iterator[Ping]:
    """An attempt keeps only the last output that it was sent."""
    start, end, names = attempt.started_at, attempt.finished_at, (attempt.id, attempt.run_id)
    came_with_start = attempt.has_output and (end is None or attempt.output_at == start != end)
    if start is not None:
        yield Ping(start, 2 * attempt.id, *names, State.RUNNING, None, came_with_start)
    if end is not None:
        # As `run.duration_of`, but not rounded: the checks API does that in its own way.
        duration = None if start is None else max(0, end - start)
        came_with_end = attempt.has_output and not came_with_start
        yield Ping(end, 2 * attempt.id + 1, *names, attempt.outcome, duration, came_with_end)
