"""Successful runs: how long the latest took, and which of them still lack a completion record."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, F

from truant.judge.lanes import place_of
from truant.judge.run_facts import LaneSuccess
from truant.runs.attempt_sql import attempts_of_same_run
from truant.runs.models import Attempt, Summary
from truant.runs.sql import over_rows
from truant.runs.totals.changes import note_changed_from

FAR_FUTURE = 1e12
RECENT = 3
"""A job is taken not to report a fact once this many successes in a row have lacked it."""


class RecentSuccess(NamedTuple):
    task_id: int
    run_id: str
    started_at: float | None
    progress_at: float | None
    succeeded_at: float
    items_processed: int | None


class SuccessfulAttempt(NamedTuple):
    id: int
    task_id: int
    run_id: str
    started_at: float | None
    succeeded_at: float
    asked_at: float | None


class LanePeriod(NamedTuple):
    """Where to look for a lane's runs. Of `part`, `host` and `schedule`, a blank one fits any."""

    task_id: int
    part: str
    host: str
    schedule: str
    since: float
    until: float


IN_LANE = """v.part IN ('', b."partition") AND v.host IN ('', b.host)
    AND (v.schedule = '' OR COALESCE(b.schedule_lane, '') IN ('', v.schedule))"""
"""The attempt `b` is in the `LanePeriod` `v`. One that declares no schedule stands in for each."""


class _TaskAndKind(NamedTuple):
    task_id: int
    ad_hoc: bool


class TaskAndMoment(NamedTuple):
    task_id: int
    moment: float


_FIRST_OF_EACH = f"""
    SELECT {", ".join(SuccessfulAttempt._fields)} FROM runs_attempt WHERE id IN (
        SELECT (SELECT b.id FROM runs_attempt b WHERE b.task_id = v.task_id AND {{which}} LIMIT 1)
        FROM v)
    ORDER BY succeeded_at
"""
_NTH_NEWEST = """(SELECT b.id FROM runs_attempt b
    WHERE b.task_id = v.task_id AND b.outcome = 'succeeded' AND b.ad_hoc = v.ad_hoc
    ORDER BY b.began DESC LIMIT 1 OFFSET {})"""
_RECENT = f"""
    SELECT {", ".join(RecentSuccess._fields)} FROM runs_attempt WHERE id IN (
        {" UNION ALL ".join(f"SELECT {_NTH_NEWEST.format(n)} FROM v" for n in range(RECENT))})
    ORDER BY succeeded_at DESC
"""
_LAST_TIMED = f"""(SELECT b.id FROM runs_attempt b
    WHERE b.task_id = v.task_id AND b.outcome = 'succeeded' AND b.ad_hoc = {{}}
        AND b.began BETWEEN CAST(v.since AS double precision) AND CAST(v.until AS double precision)
        AND {IN_LANE} AND b.started_at <= b.succeeded_at
    ORDER BY b.began DESC LIMIT 1)"""
_LAST_TIMED_IN_LANES = f"""
    SELECT v.task_id, v.part, v.host, v.schedule, a.succeeded_at, a.succeeded_at - a.started_at,
        a.run_id
    FROM v CROSS JOIN runs_attempt a
    WHERE a.id IN ({_LAST_TIMED.format("FALSE")}, {_LAST_TIMED.format("TRUE")})
    ORDER BY a.succeeded_at
"""
_UNCONFIRMED = """b.committed_at IS NULL AND b.outcome NOT IN ('failed', 'skipped')
    AND NOT EXISTS (SELECT 1 FROM runs_attempt c
        WHERE c.task_id = b.task_id AND c.run_id = b.run_id AND c.committed_at IS NOT NULL)"""


def _first_of_each(which: str, rows: list[TaskAndMoment]) -> list[SuccessfulAttempt]:
    return list(map(SuccessfulAttempt._make, over_rows(_FIRST_OF_EACH.format(which=which), rows)))


def recent_successes(task_ids: Collection[int]) -> dict[int, list[RecentSuccess]]:
    """Each task's last few successes, the newest first."""
    rows = [_TaskAndKind(pk, ad_hoc) for pk in task_ids for ad_hoc in (False, True)]
    found: dict[int, list[RecentSuccess]] = {}
    for success in map(RecentSuccess._make, over_rows(_RECENT, rows)):
        if len(recent := found.setdefault(success.task_id, [])) < RECENT:
            recent.append(success)
    return found


def last_timed_successes(lanes: list[LanePeriod]) -> dict[int, list[LaneSuccess]]:
    """By task, each lane's latest success that began in its period and whose length is known."""
    latest = {row[:4]: row[4:] for row in over_rows(_LAST_TIMED_IN_LANES, lanes)}
    found: dict[int, list[LaneSuccess]] = {}
    for (task_id, part, host, schedule), run in sorted(latest.items()):
        found.setdefault(task_id, []).append(LaneSuccess(place_of(host, part, schedule), *run))
    return found


def unconfirmed_before(cutoffs: list[TaskAndMoment]) -> list[SuccessfulAttempt]:
    """Each task's oldest success before its moment that has no record, then each one's newest."""
    which = f"{_UNCONFIRMED} AND b.succeeded_at < CAST(v.moment AS double precision)"
    return [
        success
        for order in ("ASC", "DESC")
        for success in _first_of_each(f"{which} ORDER BY b.succeeded_at {order}", cutoffs)
    ]


def next_unconfirmed(cutoffs: list[TaskAndMoment]) -> list[SuccessfulAttempt]:
    """Each task's oldest success from its moment on that has no record."""
    which = f"{_UNCONFIRMED} AND b.succeeded_at >= CAST(v.moment AS double precision)"
    return _first_of_each(f"{which} ORDER BY b.succeeded_at", cutoffs)


def next_to_ask_about(task_ids: list[int], before: float, limit: int) -> list[SuccessfulAttempt]:
    """Successes with no record, those that have waited longest for a question first."""
    recorded = attempts_of_same_run().filter(committed_at__isnull=False)
    waiting = (
        Attempt.objects.filter(task__in=task_ids, committed_at=None, succeeded_at__lt=before)
        .exclude(Exists(recorded))
        .order_by(F("asked_at").asc(nulls_first=True), "-succeeded_at")
    )
    rows = waiting.values_list(*SuccessfulAttempt._fields)[:limit]
    return list(map(SuccessfulAttempt._make, rows))


@transaction.atomic
def record_answers(committed: Mapping[int, bool], now: float) -> None:
    """Store what completion URLs said, by the id of the attempt that was asked about."""
    confirmed = [pk for pk, answer in committed.items() if answer]
    starts = Attempt.objects.filter(pk__in=confirmed).values_list("task", "began")
    for task_id, began in sorted(starts):
        note_changed_from(Summary.objects.filter(pk=task_id), began)
    Attempt.objects.filter(pk__in=committed).update(asked_at=now)
    Attempt.objects.filter(pk__in=confirmed, committed_at=None).update(committed_at=now)
