"""Reading the runs that a count of due times needs, for many tasks in two statements."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from truant.judge.record.matching import RecordedRun
from truant.judge.thresholds import Thresholds
from truant.runs.attempt_sql import ANY_OUTCOME_AND_KIND, IS_FIRST_ATTEMPT, last_began
from truant.runs.models import STORED_STATES, State
from truant.runs.sql import greatest, over_rows
from truant.runs.state import state_of

_SINCE = "CAST(v.since AS double precision)"
_ATTEMPTS = f"""
    SELECT a.task_id, a.run_id, a.attempt, {IS_FIRST_ATTEMPT}, a.began, a.started_at, a.outcome,
        a.finished_at, a.committed_at, a.renewed_at, a.abandoned, a.ad_hoc, a.scheduled_for,
        a.clock_offset, a.host, a."partition", a.schedule_lane
    FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND {ANY_OUTCOME_AND_KIND}
        AND a.began >= {_SINCE}
"""


class _Attempt(NamedTuple):
    task_id: int
    run_id: str
    attempt: int
    is_first: bool
    began: float
    started_at: float | None
    outcome: str
    finished_at: float | None
    committed_at: float | None
    renewed_at: float | None
    abandoned: bool
    ad_hoc: bool
    scheduled_for: float | None
    clock_offset: float | None
    host: str
    partition: str
    schedule_lane: str | None


def read_runs(
    since: Mapping[int, float], limits: Mapping[int, Thresholds], now: float
) -> dict[int, list[RecordedRun]]:
    """By task id, the runs that began at or after its moment, in no order."""
    by_run = defaultdict(list)
    for row in over_rows(_ATTEMPTS, list(since.items()), "task_id, since"):
        by_run[row[:2]].append(_Attempt._make(row))
    runs = defaultdict(list)
    for (task_id, _), attempts in by_run.items():
        attempts.sort(key=attrgetter("attempt"))
        if attempts[0].is_first:
            runs[task_id].append(_run(attempts, limits[task_id], now))
    return runs


def last_starts(before: Sequence[tuple[int, float]]) -> dict[tuple[int, float], float]:
    """For each task id and moment, the last earlier start from which a period counts anew, or 0."""
    kinds = [*((state, "FALSE") for state in STORED_STATES), (State.SUCCEEDED, "TRUE")]
    is_earlier = f"a.began < {_SINCE} AND {IS_FIRST_ATTEMPT}"
    each = (last_began("v.task_id", state, ad_hoc, is_earlier) for state, ad_hoc in kinds)
    rows = [(number, *one) for number, one in enumerate(before)]
    sql = f"SELECT v.number, {greatest(*each)} FROM v"
    return {before[n]: began for n, began in over_rows(sql, rows, "number, task_id, since")}


def _run(attempts: Sequence[_Attempt], limits: Thresholds, now: float) -> RecordedRun:
    first, last = attempts[0], attempts[-1]
    state = state_of(last.outcome, last.began, last.renewed_at, last.abandoned, limits, now)
    if last.finished_at is None and last.committed_at:
        state = State.SUCCEEDED.value  # Its output is complete, and only its last report is lost.
    return RecordedRun(
        first.began,
        state,
        first.ad_hoc,
        first.started_at is not None,
        last.finished_at or last.committed_at,
        max(last.began, last.renewed_at or 0),
        first.scheduled_for or last.scheduled_for,
        first.clock_offset or 0,
        first.host or last.host,
        first.partition,
        first.schedule_lane or "",
    )
