"""Puts runs together from their stored attempts, in a few queries for each page of them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Exists, F, Q, QuerySet, Value

from truant.catalog.policy import load_policy
from truant.judge.facts import TaskKey
from truant.judge.policy import Policy
from truant.judge.thresholds import Thresholds
from truant.runs.attempt_sql import later_attempts
from truant.runs.models import Attempt, Metric, State, Usage
from truant.runs.models.attempts import marks_removed_output
from truant.runs.queries.long_runs import ATTEMPTS_CARRIED, Totals, outlines
from truant.runs.queries.run import Run, RunAttempt
from truant.runs.state import state_of

PAGE = 500
_DERIVED = ("state", "scheduled", "meta", "usage", "metrics", "output_removed")
_COPIED = [name for name in RunAttempt.__slots__ if name not in _DERIVED]
_OWNER = ("service__name", "service__environment", "task__name", "task__own_thresholds")


class _Numbers(NamedTuple):
    """What one attempt has in other tables."""

    usage: dict[str, float]
    metrics: dict[str, float]


def load_runs(ids: Sequence[int], policy: Policy, now: datetime) -> list[Run]:
    """The runs that these attempts belong to, in the same order."""
    if len(ids) > PAGE:
        return load_runs(ids[:PAGE], policy, now) + load_runs(ids[PAGE:], policy, now)
    if not ids:
        return []
    # This reads an ordinary run whole. Of any other it reads at least the last attempt, whose
    # number shows that there may be more.
    rows = _rows(
        Attempt.objects.filter(
            Q(attempt__lte=ATTEMPTS_CARRIED)
            | Q(pk=F("task__attempts__id"))
            | ~Exists(later_attempts()),
            task__attempts__in=ids,
            task__attempts__run_id=F("run_id"),
        )
    )
    key_of = {row["id"]: (row["task"], row["run_id"]) for row in rows}
    by_run: dict[tuple[int, str], list[dict[str, Any]]] = {
        key_of[pk]: [] for pk in ids if pk in key_of
    }
    for row in sorted(rows, key=lambda row: row["attempt"]):
        by_run[row["task"], row["run_id"]].append(row)
    runs, totals = _first_and_newest(list(by_run.values()))
    numbers = _numbers([row for run in runs for row in run])
    return [_run(run, totals.get(run[-1]["id"]), numbers, policy, now.timestamp()) for run in runs]


def read_attempts(run: Run, stored: QuerySet[Attempt], now: datetime) -> list[RunAttempt]:
    """Some of the run's attempts, in the order of `stored`."""
    rows = _rows(stored)
    if not rows:
        return []
    ended = run.finished_at is not None
    return _attempts(rows, _numbers(rows), load_policy(), now.timestamp(), ended)


def _first_and_newest(
    runs: list[list[dict[str, Any]]],
) -> tuple[list[list[dict[str, Any]]], dict[int, Totals]]:
    """The rows that each run carries, and by its last row's id the totals of one that has more."""
    long = outlines([rows[-1]["id"] for rows in runs if rows[-1]["attempt"] > ATTEMPTS_CARRIED])
    if not long:
        return runs, {}
    read = {row["id"]: row for rows in runs for row in rows}
    unread = {pk for outline in long.values() for pk in outline.carried_ids} - read.keys()
    read |= {row["id"]: row for row in _rows(Attempt.objects.filter(pk__in=unread))}
    carried = []
    for rows in runs:
        if outline := long.get(rows[-1]["id"]):
            # The cleanup may have removed an attempt since it was named.
            rows = [read[pk] for pk in outline.carried_ids if pk in read]
        carried.append(sorted(rows, key=lambda row: row["attempt"]))
    return carried, {
        pk: totals for pk, (totals, _) in long.items() if totals.attempt_count > ATTEMPTS_CARRIED
    }


def _numbers(rows: list[dict[str, Any]]) -> Mapping[int, _Numbers]:
    numbers: dict[int, _Numbers] = defaultdict(lambda: _Numbers({}, {}))
    ids = [row["id"] for row in rows]
    used = Usage.objects.filter(attempt__in=ids).values_list("attempt", "unit", "amount", Value(0))
    metrics = Metric.objects.filter(attempt__in=ids).values_list(
        "attempt", "name", "value", Value(1)
    )
    for attempt_id, name, number, is_metric in sorted(used.union(metrics, all=True)):
        own = numbers[attempt_id].metrics if is_metric else numbers[attempt_id].usage
        own[name] = int(number) if number.is_integer() else number
    return numbers


def _rows(stored: QuerySet[Attempt]) -> list[dict[str, Any]]:
    columns = ("id", "task", "run_id", "outcome", "failed_at", "renewed_at", "ad_hoc", "abandoned")
    rows = stored.values(*columns, "meta", "output_at", *_COPIED, *_OWNER)
    # A join gives a run twice if it starts from two of its attempts.
    return list({row["id"]: row for row in rows}.values())


def _run(
    rows: list[dict[str, Any]],
    totals: Totals | None,
    numbers: Mapping[int, _Numbers],
    policy: Policy,
    now: float,
) -> Run:
    """`totals` is None if `rows` are all its attempts."""
    last = rows[-1]
    service, environment, task, _ = (last[name] for name in _OWNER)
    ended = last["finished_at"] is not None
    attempts = tuple(_attempts(rows, numbers, policy, now, ended))
    state = last["outcome"] if ended else attempts[-1].state
    names = (service, environment, task, last["run_id"])
    return Run(last["id"], last["task"], *names, state, attempts, *(totals or _totals(attempts)))


def _totals(attempts: Sequence[RunAttempt]) -> Totals:
    durations = [seconds for a in attempts if (seconds := a.duration) is not None]
    return Totals(
        len(attempts),
        sum(durations) if durations else None,
        next((a.scheduled_for for a in attempts if a.scheduled_for is not None), None),
        next((a.committed_at for a in attempts if a.committed_at is not None), None),
    )


def _attempts(
    rows: list[dict[str, Any]],
    numbers: Mapping[int, _Numbers],
    policy: Policy,
    now: float,
    run_has_ended: bool,
) -> list[RunAttempt]:
    service, environment, task, own = (rows[0][name] for name in _OWNER)
    limits = policy.for_task(TaskKey(service, environment, task), own).thresholds
    attempts = [_attempt(row, numbers[row["id"]], limits, now) for row in rows]
    if not run_has_ended:
        return attempts
    # The run has ended, so an earlier attempt that did not will never end.
    return [replace(a, state=State.LOST.value) if a.finished_at is None else a for a in attempts]


def _attempt(row: dict[str, Any], numbers: _Numbers, limits: Thresholds, now: float) -> RunAttempt:
    state = state_of(row["outcome"], row["began"], row["renewed_at"], row["abandoned"], limits, now)
    if state == State.FAILED and row["failed_at"] != row["finished_at"]:
        # It reported success although all its items failed. The run counts as failed, but the
        # attempt shows what the job said.
        state = State.SUCCEEDED.value
    return RunAttempt(
        state=state,
        scheduled=not row["ad_hoc"],
        meta=json.loads(row["meta"]) if row["meta"] else None,
        usage=numbers.usage,
        metrics=numbers.metrics,
        output_removed=marks_removed_output(row["output_at"] or 0),
        **{name: row[name] for name in _COPIED},
    )
