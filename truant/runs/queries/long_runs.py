"""What stands in for the attempts of a run that has too many to load.

A job that reuses one `run_id` may give a run a million attempts, each with its output. So a run
carries only its first attempt and its newest, and the database works out what depends on them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

from truant.runs.attempt_sql import SAME_RUN
from truant.runs.sql import over_rows

ATTEMPTS_CARRIED = 5
"""The most attempts that a run carries: its first, and the newest of the others."""


class Totals(NamedTuple):
    """The fields of a `Run` that depend on all its attempts."""

    attempt_count: int
    duration: float | None
    scheduled_for: float | None
    committed_at: float | None


class Outline(NamedTuple):
    totals: Totals
    carried_ids: set[int]


# Attempts that arrive after `a` was read are left out, so that the totals agree with it.
_RUN = f"{SAME_RUN} AND b.attempt <= a.attempt"
# `run.duration_of` in SQL, so that the attempts need not be loaded.
_DURATION = "CASE WHEN b.finished_at < b.started_at THEN 0 ELSE b.finished_at - b.started_at END"
_FIRST = f"b.{{0}} {_RUN} AND b.{{0}} IS NOT NULL ORDER BY b.attempt LIMIT 1"
_NEWEST = f"b.id {_RUN} ORDER BY b.attempt DESC LIMIT 1 OFFSET {{0}}"
_SUBQUERIES = [
    f"COUNT(*) {_RUN}",
    f"SUM({_DURATION}) {_RUN}",
    *(_FIRST.format(column) for column in ("scheduled_for", "committed_at", "id")),
    *(_NEWEST.format(offset) for offset in range(ATTEMPTS_CARRIED - 1)),
]
_OUTLINES = f"""
    SELECT a.id, {", ".join(f"(SELECT {subquery})" for subquery in _SUBQUERIES)}
    FROM v CROSS JOIN runs_attempt a WHERE a.id = v.id"""


def outlines(last_ids: Sequence[int]) -> dict[int, Outline]:
    """By the id of each run's last attempt. One query serves them all, and reads no output."""
    rows = over_rows(_OUTLINES, [(pk,) for pk in last_ids], "id")
    return {
        pk: Outline(
            Totals(count, seconds and round(seconds, 6), scheduled_for, committed_at),
            set(carried_ids) - {None},
        )
        for pk, count, seconds, scheduled_for, committed_at, *carried_ids in rows
    }
