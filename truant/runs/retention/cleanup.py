"""Removing old successful and skipped runs, a few at a time, while their totals are kept."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import reduce
from operator import or_

from django.db.models import Exists, OuterRef, Q

from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.db.leases import HeldLease
from truant.judge.facts import TaskKey
from truant.judge.thresholds import Thresholds
from truant.runs.models import Attempt, State, Summary, Usage
from truant.runs.retention import pacing
from truant.runs.retention.failed_output import outputs_to_remove, remove_outputs
from truant.runs.retention.protected import still_judged, unconfirmed
from truant.runs.totals import counting
from truant.runs.uptime import read_uptime

_KEPT = [State.FAILED.value, State.RUNNING.value]
_ENDED_WELL = [State.SUCCEEDED.value, State.SKIPPED.value]
_EVENT_TIMES = ("began", "progress_at", "finished_at", "committed_at")


def remove_old_runs(lease: HeldLease, now: datetime) -> int:
    """Returns how many runs it removed. Old failed runs stay, but may lose their output."""
    counting.bring_up_to_date(now.timestamp(), rest=pacing.REST)
    limits = _limits()
    cutoffs = retention_cutoffs(limits, now)
    needed = still_judged(limits)
    # With `filter(outcome__in=...)` the planner would use the outcome index, and sort all of it
    # again for each batch. `exclude` makes it walk the primary key.
    old = Attempt.objects.exclude(outcome__in=_KEPT).order_by("id")
    old = old.filter(finished_at__lt=max(cutoffs.values(), default=0))
    removed = after = 0
    while rows := list(
        old.filter(id__gt=after).values_list("id", "task", "finished_at")[: pacing.BATCH]
    ):
        after = rows[-1][0]
        due = {pk: t for pk, t, end in rows if end < cutoffs.get(t, 0) and pk not in needed}
        strict = [pk for pk, task in due.items() if limits[task].require_completion]
        for pk in unconfirmed(Attempt.objects.filter(pk__in=strict)).values_list("id", flat=True):
            del due[pk]
        if due:
            with pacing.transaction_then_rest(lease):
                removed += _remove(due, cutoffs)
    for attempt_ids in outputs_to_remove(cutoffs, pacing.BATCH):
        with pacing.transaction_then_rest(lease):
            remove_outputs(attempt_ids)
    return removed


def retention_cutoffs(limits: Mapping[int, Thresholds], now: datetime) -> dict[int, float]:
    """By task id, the moment before which a run is older than `keep_successful`."""
    record, periods = read_uptime(now.timestamp()), {own.keep_successful for own in limits.values()}
    cutoffs = {period: record.surely_ago(period, now.timestamp()) for period in periods}
    return {pk: cutoffs[own.keep_successful] for pk, own in limits.items()}


def _limits() -> dict[int, Thresholds]:
    policy = load_policy()
    columns = ("id", "own_thresholds", "service__name", "service__environment", "name")
    return {
        pk: policy.for_task(TaskKey(*key), own).thresholds
        for pk, own, *key in Task.objects.filter(summary__isnull=False).values_list(*columns)
    }


def _remove(tasks_by_attempt: Mapping[int, int], cutoffs: Mapping[int, float]) -> int:
    """Remove the runs that end with these attempts. Under the lock, no report can change them."""
    summaries = Summary.objects.filter(pk__in=set(tasks_by_attempt.values()))
    horizons = dict(summaries.select_for_update().order_by("pk").values_list("pk", "horizon"))
    counted_until = counting.counted_until(horizons)
    runs = [
        attempts
        for (task, _), attempts in _removable_runs(list(tasks_by_attempt)).items()
        if max(attempts.values()) < min(cutoffs[task], counted_until[task])
    ]
    ids = [pk for attempts in runs for pk in attempts]
    if not ids:
        return 0
    doomed = Attempt.objects.filter(pk__in=ids)
    tasks = sorted({tasks_by_attempt[pk] for pk in ids if pk in tasks_by_attempt})
    moved = [task for task in tasks if horizons[task] < cutoffs[task]]
    for cutoff in {cutoffs[task] for task in moved}:
        Summary.objects.filter(pk__in=[t for t in moved if cutoffs[t] == cutoff]).update(
            horizon=cutoff
        )
    counting.before_removal(doomed, tasks)
    Usage.objects.filter(attempt__in=ids).delete()
    doomed.only("id").delete()
    return len(runs)


def _removable_runs(ids: Sequence[int]) -> dict[tuple[int, str], dict[int, float]]:
    """The runs that end with these attempts, have no failed or open one, and are not the newest.

    Maps a task and a run id to each attempt's id and the time of its last event.
    """
    of_task = Attempt.objects.filter(task=OuterRef("task"))
    in_the_way = of_task.filter(run_id=OuterRef("run_id")).filter(
        Q(attempt__gt=OuterRef("attempt")) | Q(outcome__in=_KEPT)
    )
    newer_run = of_task.filter(
        Q(began__gt=OuterRef("began")) | Q(id__gt=OuterRef("id")),
        outcome__in=_KEPT + _ENDED_WELL,
        ad_hoc__in=[False, True],
        began__gte=OuterRef("began"),
    ).exclude(run_id=OuterRef("run_id"))
    columns = ("id", "task", "run_id", "attempt", *_EVENT_TIMES)
    last = Attempt.objects.filter(~Exists(in_the_way), Exists(newer_run), pk__in=ids)
    rows = list(last.values_list(*columns))
    if retried := [Q(task=task, run_id=run) for _, task, run, attempt, *_ in rows if attempt > 1]:
        rows += Attempt.objects.filter(reduce(or_, retried)).values_list(*columns)
    runs: dict[tuple[int, str], dict[int, float]] = {}
    for pk, task, run_id, _, *times in rows:
        runs.setdefault((task, run_id), {})[pk] = max(moment or 0 for moment in times)
    return runs
