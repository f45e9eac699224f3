"""The daily totals of costs equal a plain sum of the runs, whatever happens in between."""

import random
from collections import defaultdict
from datetime import date, timedelta
from fractions import Fraction

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factories import NOON
from tests.support.reported_runs import days_ago, report, report_run, run_cleanup
from truant.accounts.access import EVERYTHING
from truant.catalog.models import Override
from truant.runs.ingest.clocks import setback
from truant.runs.models import Attempt, CostCenterRename, CostCheckpoint
from truant.runs.retention import pacing
from truant.runs.totals.cost_report import Grouping, cost_report
from truant.runs.totals.costs import checkpoints
from truant.runs.totals.costs.cost_centers import Renames

pytestmark = pytest.mark.django_db
NOW, TODAY = NOON.timestamp(), NOON.date()


def stored_runs():
    runs = defaultdict(list)
    for one in Attempt.objects.select_related("task").prefetch_related("usage").order_by("attempt"):
        runs[one.task.name, one.run_id, one.task_id].append(one)
    return runs


def summed(runs, first, last, by):
    sums, renames = defaultdict(Fraction), Renames(last)
    for (task, *_), attempts in runs.items():
        centers = [one.cost_center for one in attempts if one.cost_center]
        for one in attempts:
            day = date(1970, 1, 1) + timedelta(days=one.began // 86_400)
            inherits = centers and (one.attempt > 1 or one.outcome != "succeeded")
            center = one.cost_center or (centers[0] if inherits else "y" if task == "b" else "")
            labels = {"cost_center": renames.name_of(center, day), "task": task}
            line = tuple((labels | {"partition": one.partition})[name] for name in by.value)
            measures = {usage.unit: Fraction(str(usage.amount)) for usage in one.usage.all()}
            if one.started_at or one.outcome != "skipped":
                end = one.finished_at or one.committed_at or one.progress_at or 0
                seconds = max(0, end - (one.started_at or end))
                measures |= {"attempts": 1, "seconds": Fraction(seconds)}
            for measure, amount in measures.items() if first <= day <= last else ():
                sums[line, measure, one.attempt > 1] += amount
    return {key: amount for key, amount in sums.items() if amount}


def reported(first, last, by, now=NOW):
    return {
        (tuple(getattr(labels, name) for name in by.value), measure, retry): Fraction(amount)
        for labels, cost in cost_report(first, last, by, EVERYTHING, now).lines
        for measure, split in {
            "attempts": cost.attempts,
            "seconds": cost.seconds,
            **cost.usage,
        }.items()
        for retry, amount in [(False, split.first), (True, split.retries)]
        if amount
    }


@pytest.mark.parametrize("seed", range(3))
def test_totals_equal_the_sum_of_the_runs_through_late_reports_and_cleanups(seed, monkeypatch):
    monkeypatch.setattr(pacing, "REST", 0)
    monkeypatch.setattr(checkpoints, "FEWEST_ATTEMPTS", 1)
    Override.objects.create(task="b", cost_center="y")
    for old, new, ago in [("x", "y", 35), ("z", "x", 1)]:
        CostCenterRename.objects.create(old=old, new=new, date=TODAY - timedelta(days=ago))
    chance, events, removed = random.Random(seed), [], {}
    choose = chance.choice
    for number in range(60):
        at, task = days_ago(choose([36, 35.5, 35, 1, 0.5, 0.3, 0.2, 0.1, 0])) - 2, choose("ab")
        for attempt in range(1, choose([2, 2, 2, 3])):
            ending = choose(["succeeded"] * 5 + ["skipped", "failed", "progress"])
            for state in choose([["started", ending]] * 3 + [[ending]]):
                fields = {name: choose(["", "", "x", "z"]) for name in ("cost_center", "partition")}
                usage = {choose(["usd", "rows"]): choose([0, 0.1, 0.2, 0.007, 1e-7, 123456.789])}
                at += choose([0.25, 1.5, 3])
                event = {"run_id": str(number), "state": state, "at": at, "task": task, **fields}
                events += [event | {"attempt": attempt, "usage": usage}] * choose([1, 1, 1, 2])
    chance.shuffle(events)
    for step, event in enumerate(events, 1):
        report(**event)
        if step % 45 == 0:
            before = stored_runs()
            run_cleanup()
            removed |= {(*key, step): before[key] for key in before.keys() - stored_runs().keys()}
        if chance.random() < 0.2 or step == len(events):
            first, last = sorted(TODAY - timedelta(choose([40, 36, 35, 1, 0, -1])) for _ in "12")
            by, now = choose(list(Grouping)), days_ago(choose([0, 0.15, 0.25]))
            assert reported(first, last, by, now) == summed(
                removed | stored_runs(), first, last, by
            )
    assert removed
    for by in Grouping:
        period = (date(1970, 1, 1), date(2199, 12, 31), by)
        assert reported(*period) == summed(removed | stored_runs(), *period)


def test_a_huge_amount_does_not_swallow_the_small_ones_of_later_days():
    report_run("huge", days_ago(2), usage={"usd": 1e15})
    report_run("small", days_ago(0), usage={"usd": 0.001})
    for first, before in [(TODAY, 0), (TODAY - timedelta(days=2), 10**15)]:
        spent = reported(first, TODAY, Grouping.TASK)[("export",), "usd", False]
        assert spent == before + Fraction(1, 1000)


def test_a_report_reads_no_run_that_has_been_counted(monkeypatch):
    monkeypatch.setattr(checkpoints, "FEWEST_ATTEMPTS", 1)
    report_run("this morning", days_ago(0.2))
    before = reported(TODAY, TODAY, Grouping.TASK)
    with CaptureQueriesContext(connection) as queries:
        assert reported(TODAY, TODAY, Grouping.TASK) == before
    assert not [query for query in queries if "runs_attempt" in query["sql"]]
    # Nothing notes this edit, so it would show only if the whole day were read again.
    Attempt.objects.update(succeeded_at=days_ago(0.1))
    report_run("just now", NOW - 20)
    assert reported(TODAY, TODAY, Grouping.TASK)[("export",), "seconds", False] == 20
    assert CostCheckpoint.objects.count() == 1


def test_a_run_of_days_is_counted_again_when_a_step_of_the_clock_shortens_it():
    report_run("long", days_ago(5), took=5 * 86_400)
    period = (TODAY - timedelta(days=9), TODAY, Grouping.TASK)
    before = reported(*period)
    setback.move_runs(setback.move_with_clock(NOW - 3600, 3600), NOW - 3600)
    assert before != reported(*period) == summed(stored_runs(), *period)
