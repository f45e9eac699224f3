"""Accepting that a metric which was unusual has a new level."""

from datetime import datetime
from hashlib import sha256

from django.db import transaction

from issues.models import Issue
from truant.actors import Actor
from truant.catalog.audit.recording import Edit, record
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Task
from truant.judge.kinds import Kind
from truant.judge.lanes import place_in_words
from truant.judge.metrics.measured import MeasuredRun
from truant.judge.metrics.names import value_in_words
from truant.judge.times import DAY
from truant.runs.models import AcceptedLevel, DailyMetric
from truant.runs.totals.metrics import POLLED


class NothingToAccept(Exception):
    pass


def levels_stamp(issue: Issue) -> str:
    """Text that changes whenever accepting the issue's levels would accept other values."""
    runs = map(MeasuredRun.from_stored, issue.details.get("runs", ()))
    levels = [(place_in_words(run.place), sorted(run.metrics.items())) for run in runs]
    return sha256(repr(levels).encode()).hexdigest()[:16]


@transaction.atomic
def accept_level(task: Task, now: datetime, by: Actor, shown: str = "") -> list[str]:
    """Accepts each value that the task's `unusual` issue is about, and returns them in words.

    `shown` is the `levels_stamp` of the issue as the person saw it.
    """
    issue = task.issues.filter(kind=Kind.UNUSUAL, holds=True).select_for_update().first()
    if issue is None:
        raise NothingToAccept("Nothing about this task is unusual now, so no level was accepted.")
    if shown and shown != levels_stamp(issue):
        raise NothingToAccept(
            "A newer run has other values than those that you saw, so no level was accepted."
        )
    accepted = []
    for run in map(MeasuredRun.from_stored, issue.details.get("runs", ())):
        where = place_in_words(run.place)
        # A day earlier, because days go by a run's start, and this is the first one's end.
        day = int(min(run.began, (run.wrong_since or run.finished) - DAY) // DAY)
        for name, value in sorted(run.metrics.items()):
            lane = where if run.run_id else POLLED  # A poll names no run.
            AcceptedLevel.objects.update_or_create(
                task=task,
                lane=lane,
                name=name,
                value=value or 0,
                defaults={"day": day, "by": str(by)},
            )
            # The days since are judged again, so that those at this level teach it.
            days = DailyMetric.objects.filter(task=task, lane=lane, name=name, day__gte=day)
            days.update(low_was_unusual=False, high_was_unusual=False)
            accepted.append(f"{name} at {value_in_words(name, value or 0)} {where}".rstrip())
    record([Edit(task, {"accepted_levels": []}, {"accepted_levels": accepted})], now, by)
    request_judgement([task.pk])
    return accepted
