import random
from datetime import date, timedelta

import pytest

from tests.factories import NOON
from tests.support.reported_runs import days_ago, report, report_run, run_cleanup
from truant.accounts.access import EVERYTHING
from truant.catalog.models import Override
from truant.runs.models import CostCenterRename
from truant.runs.retention import pacing
from truant.runs.totals.cost_report import Grouping, SplitByRetry, cost_report

pytestmark = pytest.mark.django_db


def day(ago):
    return NOON.date() - timedelta(days=ago)


def seconds(by=Grouping.COST_CENTER, label="cost_center", first=100, last=0):
    lines = cost_report(day(first), day(last), by, EVERYTHING, NOON.timestamp()).lines
    return {getattr(subject, label): cost.seconds.total for subject, cost in lines}


def test_every_attempt_is_charged_with_retries_apart():
    report_run("a", days_ago(2), "failed", took=30, usage={"cpu": 1.5, "rows": 100})
    report_run("a", days_ago(1), took=5, attempt=2, usage={"cpu": 2})
    report_run("killed", days_ago(1), None)
    report("killed", "progress", days_ago(1) + 7, usage={"cpu": 4})
    report("no start", "succeeded", days_ago(1))
    result = cost_report(day(5), day(0), Grouping.TASK, EVERYTHING, NOON.timestamp())
    [(subject, cost)] = result.lines
    assert (subject.service, subject.task, cost) == ("shop", "export", result.total)
    assert (cost.attempts, cost.seconds) == (SplitByRetry(3, 1), SplitByRetry(37, 5))
    assert cost.usage == {"cpu": SplitByRetry(5.5, 2), "rows": SplitByRetry(100, 0)}


def test_a_period_is_whole_utc_days_with_both_ends_included():
    for name, at in {"before": -1, "first": 0, "last": 2 * 86_400 - 1, "after": 2 * 86_400}.items():
        report_run(name, days_ago(10.5) + at, partition=name)
    assert seconds(Grouping.PARTITION, "partition", first=10, last=9) == {"first": 10, "last": 10}


def test_cost_goes_to_the_runs_centre_or_else_the_overrides_or_else_its_own_line():
    Override.objects.create(task="mail*", cost_center="marketing")
    report_run("named", days_ago(1), task="mail", took=1, cost_center="sales")
    report_run("by override", days_ago(1), task="mail", took=2)
    report_run("unlabelled", days_ago(1), took=4)
    report_run("named once", days_ago(1), "failed", took=8, cost_center="sales")
    report_run("named once", days_ago(1), took=16, attempt=2)
    assert list(seconds().items()) == [("sales", 25), ("", 4), ("marketing", 2)]
    assert seconds(Grouping.TASK, "task") == {"export": 28, "mail": 3}


@pytest.mark.parametrize(
    ("renames", "last", "expected"),
    [
        ([("a", "b", 20)], 0, {"b": 15, "c": 16}),
        ([("a", "b", 20)], 21, {"a": 1, "b": 4, "c": 16}),
        ([("a", "z", 20), ("b", "z", 20)], 0, {"z": 15, "c": 16}),
        ([("a", "b", 20), ("b", "c", 5)], 0, {"c": 31}),
        ([("a", "b", 25), ("b", "a", 20)], 0, {"a": 15, "c": 16}),
        ([("a", "z", 25), ("c", "a", 20)], 0, {"z": 1, "a": 18, "b": 12}),
        ([("a", "b", 20), ("b", "a", 20)], 0, {"b": 9, "a": 6, "c": 16}),
    ],
    ids=["rename", "closed period", "merge", "chain", "back again", "name reused", "swap"],
)
def test_a_renamed_centre_is_one_line_for_the_whole_period(renames, last, expected):
    spent = [("a", 30, 1), ("a", 10, 2), ("b", 30, 4), ("b", 10, 8), ("c", 30, 16)]
    for center, ago, took in spent:
        report_run(f"{center}{ago}", days_ago(ago), took=took, cost_center=center)
    for old, new, ago in renames:
        CostCenterRename.objects.create(old=old, new=new, date=day(ago))
    assert seconds(last=last) == expected


def test_every_report_is_the_same_after_the_cleanup(monkeypatch):
    monkeypatch.setattr(pacing, "BATCH", 7)
    monkeypatch.setattr(pacing, "REST", 0)
    Override.objects.create(task="b", cost_center="y")
    CostCenterRename.objects.create(old="x", new="y", date=day(35))
    choose = random.Random(1).choice
    for number in range(80):
        at, task = days_ago(choose([20, 34.5, 35, 35.5, 36])) + choose([-1, 0]), choose("ab")
        for attempt in range(1, choose([2, 2, 3])):
            labels = {name: choose(["", "x", "y"]) for name in ("cost_center", "partition")}
            state = choose(["succeeded"] * 4 + ["skipped", "failed", None])
            usage = {choose(["cpu", "rows"]): choose([0, 0.5, 3])}
            fields = {"task": task, "attempt": attempt, "usage": usage, **labels}
            report_run(str(number), at + attempt - 1, state, choose([1, 2]), **fields)

    def reports():
        periods = [(date(1970, 1, 1), date(2199, 12, 31)), (day(35), day(35)), (day(40), day(36))]
        return [
            cost_report(*period, by, EVERYTHING, NOON.timestamp())
            for period in periods
            for by in Grouping
        ]

    before = reports()
    assert run_cleanup() > 20
    assert reports() == before


def test_attempts_that_never_ran_are_not_counted_before_or_after_the_cleanup():
    for number in range(3):
        report(f"locked {number}", "skipped", days_ago(40))
    report_run("looked, then skipped", days_ago(40), "skipped", took=2)
    report_run("stopped", days_ago(40), "failed", took=30, final=False)
    report("stopped", "failed", days_ago(40) + 35, attempt=2, error="Stopped before the retry")
    report("sends no starts", "failed", days_ago(1))
    report("sends no starts", "failed", days_ago(1) + 5, attempt=2, error="Disk full")
    for removed in (4, 0):
        total = cost_report(day(50), day(0), Grouping.TASK, EVERYTHING, NOON.timestamp()).total
        assert (total.attempts, total.seconds) == (SplitByRetry(3, 1), SplitByRetry(32, 0))
        assert run_cleanup() == removed
