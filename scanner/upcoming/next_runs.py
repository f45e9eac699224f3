"""Each task's next run, or the run that is overdue, wherever one of them is shown."""

from collections.abc import Collection
from typing import NamedTuple

from issues.models import Issue
from scanner.sources.reports.tolerances import is_tolerant
from scanner.upcoming.coming import first_due_from
from scanner.upcoming.plans import read_plans
from scanner.upcoming.slots import Series, TaskPlan
from truant.catalog.models import Task
from truant.db.bulk import among
from truant.judge.facts import UNSEEN
from truant.judge.kinds import Kind, missed
from truant.judge.schedules.expectation import Expectation
from truant.judge.schedules.schedule import Schedule


class NextRun(NamedTuple):
    due: float
    """It is in the past while the run may still start in time, and once it is overdue."""
    is_overdue: bool = False
    is_due: bool = False
    """Its time has come, but it may still start without being missed."""
    is_tolerated: bool = False
    """It is overdue, but its task may miss several runs before that is a problem."""
    follows_outage: bool = False
    """The report of an earlier run is missing, but Truant may have lost it."""


def next_runs(task_ids: Collection[int], now: float) -> dict[int, NextRun]:
    """By task id, for those of which a run is expected. The number of queries is fixed."""
    plans = read_plans(task_ids, now, with_durations=False)
    found = {pk: run for pk, plan in plans.items() if (run := _by_plan(plan, now))}
    # Only the judge knows that one lane is late, or what a scheduler's metrics say is owed.
    misses = Issue.objects.filter(among("task", task_ids), kind=Kind.MISSED, holds=True)
    for pk, details in misses.values_list("task", "details") if plans else ():
        miss, plan = missed.Evidence.from_details(details), plans[pk]
        # The plan already shows a run that has arrived since the issue was last judged.
        if miss.lanes or plan.owed is None or (pk in found and found[pk].is_overdue):
            found[pk] = NextRun(miss.due_at, is_overdue=True)
    return found


def next_due_if_saved(task: Task, schedule: Schedule, now: float) -> float | None:
    """For a schedule that is not stored yet, so that no outage or host's clock can bear on it."""
    declared = task.schedule_changed or now
    expectation = Expectation(schedule, declared, early_by=None, missed_after=0, finish_only=False)
    first = expectation.first_unfilled(task.last_start or 0)
    return first and first_due_from(Series(schedule, first, 0, ""), now)


def _by_plan(plan: TaskPlan, now: float) -> NextRun | None:
    owed, limits = plan.owed, plan.policy.thresholds
    if owed and owed.at and owed.at is not UNSEEN and owed.changes_at is None:
        return NextRun(owed.at, is_overdue=True, is_tolerated=is_tolerant(limits))
    coming = (first_due_from(series, now - series.allowance) for series in plan.series)
    due = min(filter(None, coming), default=None)
    if due is None:
        return None
    return NextRun(due, is_due=due <= now, follows_outage=bool(owed and owed.excused_by))
