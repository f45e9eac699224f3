"""How checks are doing, in Healthchecks' terms: their status, and when it flipped."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Case, F, When
from django.db.models.functions import Greatest

from issues.models import Action, HistoryEntry
from scanner.upcoming.next_runs import NextRun, next_runs
from truant.catalog.models import Health, Task
from truant.catalog.policy import load_policy
from truant.db.bulk import among
from truant.judge.endings import Reason
from truant.judge.policy import TaskPolicy
from truant.judge.times import as_datetime
from truant.runs.models import Summary
from truant.runs.queries.pings import count_pings, first_success

# Healthchecks keeps the flips of three months.
_FLIPS_KEPT = timedelta(days=93)


class Activity(NamedTuple):
    status: str
    grace: float
    """The task's `missed_after`, wherever that is set."""
    ping_count: int
    is_running: bool = False
    last_ping: float | None = None
    next_ping: float | None = None
    last_duration: float | None = None


class Flip(NamedTuple):
    at: datetime
    is_up: bool


def activities(tasks: Sequence[Task], now: float) -> list[Activity]:
    policy = load_policy()
    summaries = Summary.objects.filter(among("task", [task.pk for task in tasks])).in_bulk()
    counts = count_pings({task.pk: task.check_created or 0.0 for task in tasks})
    coming = next_runs([task.pk for task in tasks], now)
    moments = [field.name for field in Summary._meta.fields if field.name.startswith("last_")]
    never_ran = Summary(**dict.fromkeys(moments, 0))
    return [
        _activity(
            task,
            summaries.get(task.pk, never_ran),
            policy.for_task(task.key, task.own_thresholds),
            counts[task.pk],
            coming.get(task.pk),
            now,
        )
        for task in tasks
    ]


def _activity(
    task: Task, runs: Summary, policy: TaskPolicy, count: int, run: NextRun | None, now: float
) -> Activity:
    """From the runs as well as the verdict, so that a ping shows before it has been judged."""
    grace = policy.thresholds.missed_after
    # As "latest_success" in `LATEST_RUN`, but from rows that have already been read.
    success = max(runs.last_success, runs.last_partition_success, task.last_success or 0)
    ended = max(success, runs.last_failure, runs.last_skip)
    if task.retired_at or not policy.enabled:
        last_ping = ended if ended > (task.check_created or 0) else None
        return Activity("paused", grace, count, last_ping=last_ping)
    since = max(task.judged_from or 0, task.check_created or 0)
    is_running = runs.last_start > max(ended, since)
    # A success that has not been judged yet may have ended the problem.
    has_problem = task.health == Health.PROBLEM and success <= (task.last_success or 0)
    if ended <= since:
        return Activity("down" if has_problem else "new", grace, count, is_running)
    due, is_missed = run.due if run else None, run and run.is_overdue and not run.is_tolerated
    if has_problem or runs.last_failure > success or is_missed:
        status, due = "down", None
    else:
        # Healthchecks has no word for unknown, and "up" would say that all is well.
        is_unknown = task.health == Health.UNKNOWN or (run and run.follows_outage)
        status = "grace" if is_unknown or (run and run.is_due) else "up"
    duration = ended - runs.last_start if since < runs.last_start < ended else None
    return Activity(status, grace, count, is_running, ended, due, duration)


def flips_of(task: Task, now: datetime) -> list[Flip]:
    """Newest first. It goes down when its first issue opens, and up when its last is resolved."""
    created = as_datetime(task.check_created) if task.check_created else task.created_at
    since = max(created, now - _FLIPS_KEPT)
    actions = (Action.OPENED, Action.REOPENED, Action.RESOLVED)
    history = HistoryEntry.objects.filter(issue__task=task, action__in=actions, at__gte=since)
    history = history.filter(undo="")
    flips: list[Flip] = []
    unresolved: set[int] = set()
    # An evaluation reads the clock before the runs, so its entry can predate the failure it saw.
    began = When(episode=F("issue__episode"), then=Greatest("at", "issue__since"))
    columns = (Case(began, default="at"), "issue", "action", "reason")
    entries = history.order_by("id").values_list(*columns)
    for at, issue, action, reason in entries:
        if action != Action.RESOLVED:
            flips += [Flip(at, is_up=False)] * (not unresolved)
            unresolved.add(issue)
            continue
        unresolved.discard(issue)
        flips += [Flip(at, is_up=reason != Reason.RETIRED)] * (not unresolved)
    # A new check goes up with its first success, unless the cleanup may have removed that one.
    is_whole = Summary.objects.filter(task=task, horizon__lte=created.timestamp()).exists()
    if is_whole and since == created and (first := first_success(task.pk, created.timestamp())):
        is_first = not flips or as_datetime(first) < flips[0].at
        flips = [Flip(as_datetime(first), is_up=True)] * is_first + flips
    return flips[::-1]
