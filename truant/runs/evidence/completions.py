"""The successes that still lack a completion record, and what completion URLs said of them."""

from collections.abc import Mapping
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, F

from truant.runs.attempt_sql import attempts_of_same_run
from truant.runs.evidence.successes import TaskAndMoment
from truant.runs.models import Attempt, Summary
from truant.runs.sql import over_rows
from truant.runs.totals.changes import note_changed_from


class SuccessfulAttempt(NamedTuple):
    id: int
    task_id: int
    run_id: str
    started_at: float | None
    succeeded_at: float
    asked_at: float | None


_FIRST_OF_EACH = f"""
    SELECT {", ".join(SuccessfulAttempt._fields)} FROM runs_attempt WHERE id IN (
        SELECT (SELECT b.id FROM runs_attempt b WHERE b.task_id = v.task_id AND {{which}} LIMIT 1)
        FROM v)
    ORDER BY succeeded_at
"""
# What is judged. `next_to_ask_about`, and `unconfirmed` in `retention/protected.py`, choose
# attempts in their own ways, but must agree that a record on any attempt confirms the whole run.
_UNCONFIRMED = """b.committed_at IS NULL AND b.outcome NOT IN ('failed', 'skipped')
    AND NOT EXISTS (SELECT 1 FROM runs_attempt c
        WHERE c.task_id = b.task_id AND c.run_id = b.run_id AND c.committed_at IS NOT NULL)"""


def _first_of_each(which: str, rows: list[TaskAndMoment]) -> list[SuccessfulAttempt]:
    return list(map(SuccessfulAttempt._make, over_rows(_FIRST_OF_EACH.format(which=which), rows)))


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
    """Successes with no record, those that have waited longest for a question first.

    Unlike `_UNCONFIRMED`, this takes in a success that a failure or a skip has since replaced.
    """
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
