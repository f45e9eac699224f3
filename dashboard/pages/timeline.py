"""A task's due times against its runs, from its reports or from its gauges."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise

from catalog.models import Task
from dashboard.pages.task_facts import Standing
from judge.patterns import PastRun
from judge.schedules import Schedule
from judge.thresholds import Thresholds
from judge.times import as_datetime
from runs.history import RunFilter, list_runs
from runs.models import Summary

MOST = 200
"""Of runs, and of due times. A period that holds more is cut short at its old end."""


@dataclass(frozen=True, slots=True)
class Timeline:
    start: float
    end: float
    runs: list[PastRun]
    """Newest first."""
    dues: list[float]
    unfilled: list[float]


def reported_runs(task: Task, now: float, limit: int, since: float | None = None) -> list[PastRun]:
    return [
        PastRun(
            run.attempts[0].began,
            run.state,
            run.duration,
            run.scheduled_for,
            run.scheduled,
            run.last.items_processed,
            run.id,
        )
        for run in list_runs(RunFilter(task_id=task.pk, since=since), as_datetime(now), limit)
    ]


def reported_timeline(facts: Standing, limits: Thresholds, start: float, now: float) -> Timeline:
    task, schedule = facts.task, facts.schedule
    runs = reported_runs(task, now, MOST, start - limits.early_by)
    if len(runs) == MOST:
        start = min(runs[-1].start, now - 1)
    if schedule is None:
        return Timeline(start, now, runs, [], [])
    # Before the horizon runs may have been cleaned up, and before the change nothing was due.
    horizon = Summary.objects.filter(task=task).values_list("horizon", flat=True).first()
    first = max(start, horizon or 0, task.schedule_changed or task.created_at.timestamp())
    last = task.retired_at.timestamp() if task.retired_at else now
    if schedule.every:
        dues, unfilled = _period_dues(schedule.every, runs, task.last_start, limits, now)
        dues = [due for due in dues if first < due <= last]
    else:
        dues = _calendar_dues(schedule, first, last)
        start = min(dues[0], now - 1) if len(dues) == MOST else start
        filled = {
            schedule.credit(run.due or run.start, limits.early_by) for run in runs if run.scheduled
        }
        unfilled = {due for due in dues if now - due > limits.missed_after} - filled
    shown = [run for run in runs if run.start >= start - limits.early_by]
    return Timeline(start, now, shown, dues, [due for due in dues if due in unfilled])


def _calendar_dues(schedule: Schedule, first: float, last: float) -> list[float]:
    dues: list[float] = []
    due = schedule.latest_at(last)
    while due is not None and due > first and len(dues) < MOST:
        dues.append(due)
        due = schedule.latest_at(due - 1)
    return dues[::-1]


def _period_dues(
    every: float, runs: list[PastRun], last_start: float | None, limits: Thresholds, now: float
) -> tuple[list[float], set[float]]:
    starts = sorted(run.start for run in runs if run.scheduled) or [last_start or now]
    gaps = list(pairwise([*starts, now]))
    late = {one + every for one, next_one in gaps if next_one - one > every + limits.missed_after}
    return [one + every for one, next_one in gaps if next_one - one >= every / 2], late


def gauge_timeline(task: Task, limits: Thresholds, start: float, now: float) -> Timeline:
    """Asks the task's stores, so it may be slow and may raise `StoreError`."""
    from scanner.gauges.timeline import read_timeline

    read = read_timeline(task, start, now)
    for moments in (read.due_times, [run.start for run in read.runs]):
        start = max(start, moments[-MOST]) if len(moments) > MOST else start
    dues, starts = read.due_times, [run.start for run in read.runs]
    unfilled = [
        due
        for due, following in pairwise([*dues, now])
        if due >= start
        and now - due > limits.missed_after
        and bisect_left(starts, due) == bisect_left(starts, following)
    ]
    runs = []
    for run in reversed(read.runs):
        before = bisect_right(dues, run.start)
        runs.append(
            PastRun(run.start, run.state, run.duration, dues[before - 1] if before else None)
        )
    shown = [run for run in runs if run.start >= start]
    return Timeline(start, now, shown, [due for due in dues if due >= start], unfilled)
