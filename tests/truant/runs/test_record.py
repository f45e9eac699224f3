"""What becomes of each due time of a task that reports its runs."""

import random
from datetime import date

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from issues.retirement import retire_tasks
from tests.support import record
from tests.support.reported_runs import run_cleanup
from tests.support.timeline import Timeline, at
from truant.actors import TRUANT
from truant.catalog.configuration import Origin
from truant.catalog.models import FormerSchedule, Override, Task
from truant.catalog.operations import save_tasks, unretire_tasks
from truant.catalog.schedules import declare_schedule
from truant.judge.times import as_datetime
from truant.runs.models import Attempt, CountingState, DayRecord, RefusedReports, Summary
from truant.runs.retention import pacing
from truant.runs.totals.counting import has_stale_totals
from truant.runs.totals.reliability import task_records

HOURLY = "0 * * * *"
EACH_HOUR = [{"schedule": HOURLY}, {"every": 3600}]


@pytest.fixture
def t(db, monkeypatch):
    monkeypatch.setattr(pacing, "REST", 0)
    return Timeline()


def outcomes(when, name="job"):
    return record.outcomes(at(when), name)


def play(t, letters, **fields):
    """An hour for each letter from 01:00 on, in which what the letter stands for happens."""
    states = {"o": "succeeded", "l": "succeeded", "f": "failed", "s": "skipped"}
    for hour, letter in enumerate(letters, 1):
        if letter in states:
            t.run(at("00:00") + 3600 * hour + 600 * (letter == "l"), states[letter], **fields)


@pytest.mark.parametrize("declared", EACH_HOUR)
def test_each_due_time_has_one_outcome(t, declared):
    t.declare(**declared)
    play(t, "ofsmmouol")
    t.down("06:59", "07:01")
    assert outcomes("09:30") == "ofsmmouol"


@pytest.mark.parametrize("declared", EACH_HOUR)
def test_a_due_time_counts_once_it_is_settled_and_a_late_report_corrects_it(t, declared):
    t.declare(**declared)
    t.override(missed_after=300)
    assert [outcomes(when) for when in ("00:59", "01:05", "01:05:01")] == ["", "", "m"]
    assert not has_stale_totals(at("01:59"))
    assert outcomes("03:06") == "mmm"
    t.run("02:00", received="03:07")
    assert outcomes("03:07") == "mom"


@pytest.mark.parametrize(
    ("runs", "limits", "expected"),
    [
        ([("00:56", {})], {}, "o"),
        ([("00:50", {})], {}, "m"),
        ([("01:20", {})], {"missed_after": 1800}, "o"),
        ([("01:00", {"took": 700})], {"deadline": 600}, "l"),
        ([("01:00", {"items_failed": 3})], {}, "f"),
        ([("01:00", {"state": "failed"}), ("01:20", {})], {}, "l"),
        ([("01:00", {"state": "skipped", "host": "a"}), ("01:00", {"host": "b"})], {}, "o"),
        ([("01:00", {"state": "failed", "partition": "a"}), ("01:01", {})], {}, "f"),
        ([("01:00", {"state": "failed", "run_id": "r"})], {}, "f"),
        (
            [
                ("01:00", {"state": "failed", "run_id": "r"}),
                ("01:30", {"run_id": "r", "attempt": 2}),
            ],
            {},
            "o",
        ),
        ([("00:20", {"scheduled_for": at("01:00")})], {}, "o"),
        ([("01:02", {"scheduled": False})], {}, "o"),
        ([("01:20", {"scheduled": False})], {}, "m"),
        ([("01:00", {"scheduled": False, "state": "failed"})], {}, "m"),
    ],
)
def test_which_run_counts(t, runs, limits, expected):
    t.declare(HOURLY)
    t.override(**limits)
    for when, fields in runs:
        t.run(when, **fields)
        outcomes(when)
    assert outcomes("01:45") == expected


def test_a_run_that_never_ends_is_unknown_and_then_failed(t):
    t.declare("0 1 1 * *")
    t.send("started", "01:00")
    assert [outcomes(when) for when in ("01:59", "02:01", "03-02 02:01")] == ["", "u", "f"]
    t.send("succeeded", "03-03 00:00")
    assert outcomes("03-03 00:00") == "o"


def test_a_job_that_reports_only_its_finish_gets_time_to_run(t):
    t.declare("0 1 * * *")
    t.send("succeeded", "01:40")
    assert [outcomes(when) for when in ("03-02 01:59", "03-02 02:01")] == ["o", "om"]


def test_a_period_counts_every_run_however_early(t):
    t.declare(every=3600)
    for when in ("00:10", "00:20", "00:30"):
        t.run(when)
    assert outcomes("02:40") == "ooomm"


@pytest.mark.parametrize("declared", EACH_HOUR)
def test_the_record_begins_with_the_first_run_if_that_is_before_the_declaration(t, declared):
    t.declare(when="03:30", **declared)
    assert outcomes("03:40") == ""
    play(t, "omo")
    t.run(at("01:00") - 20 * 365 * 86_400, "failed", received="03:40")
    assert outcomes("03:40") == "omo"


def test_a_task_with_no_schedule_is_never_due_until_it_gets_one(t):
    play(t, "omo")
    assert outcomes("03:30") == ""
    reschedule(t, "03:40", schedule=HOURLY)
    assert outcomes("03:50") == "omo"


def test_a_first_trial_by_hand_is_not_a_late_run(t):
    t.run("15:00", schedule="0 2 * * *")
    assert outcomes("16:00") == ""


def reschedule(t, when, **declared):
    declare_schedule(task := t.task(), by=Origin.FILE, now=at(when), **declared)
    save_tasks([task], as_datetime(at(when)), TRUANT)


def test_each_schedule_counts_for_its_own_time(t):
    t.declare(HOURLY)
    play(t, "om")
    reschedule(t, "02:30", schedule="*/10 * * * *")
    t.run("02:40")
    reschedule(t, "03:02")
    reschedule(t, "06:00", every=3600)
    assert outcomes("07:30") == "om" + "om" + "m"


def test_a_schedule_that_a_report_declares_counts_from_that_run(t):
    t.run("01:00:02", schedule=HOURLY)
    t.run("01:30:02", schedule="30 * * * *")
    assert outcomes("02:40") == "oom"


def test_nothing_is_due_while_retired_or_disabled(t):
    t.declare(HOURLY)
    play(t, "om")
    retire_tasks(Task.objects.all(), as_datetime(at("02:30")), TRUANT)
    unretire_tasks(Task.objects.all(), as_datetime(at("05:30")), TRUANT)
    Override.objects.create(task="job", enabled=False)
    t.scan("06:30")
    Override.objects.all().delete()
    t.scan("09:30")
    t.run("10:00")
    assert outcomes("10:30") == "om" + "m" + "o"


def test_a_due_time_whose_report_was_refused_is_unknown(t):
    t.declare(HOURLY)
    moments = {"first_at": at("01:00:01"), "last_at": at("01:00:05")}
    RefusedReports.objects.create(service="shop", task="job", service_is_full=False, **moments)
    assert outcomes("03:01") == "um"


@pytest.mark.parametrize(("day", "due"), [("03-28", 23), ("10-31", 25), ("11-01", 24)])
def test_daylight_saving(t, day, due):
    midnight = at(f"{day} 00:00") - (7200 if day == "10-31" else 3600)
    t.declare(HOURLY, midnight - 1, timezone="Europe/Berlin")
    t.override(missed_after=300)
    assert outcomes(midnight + 3600 * due - 1) == "m" * due


def test_every_expected_host_must_run(t):
    t.declare(HOURLY)
    play(t, "oooofoo", host="a")
    play(t, "ooomoml", host="b")
    assert outcomes("07:30") == "ooooooo"
    t.scan("07:30")
    assert outcomes("07:30") == "ooomfml"


def test_several_schedules_each_have_their_due_times(t):
    for hour in range(1, 7):
        t.run(f"0{hour}:00", schedule=HOURLY)
        if hour != 5:
            t.run(f"0{hour}:30", schedule="30 * * * *")
        t.scan(f"0{hour}:31")
    assert outcomes("06:40") == "oooooooo" + "om" + "oo"
    assert FormerSchedule.objects.count() <= 1


def test_a_period_of_days_includes_both_ends(t):
    t.declare("0 0,12 * * *")
    for when in ("03-02 00:00", "03-03 12:00", "03-04 00:00"):
        t.run(when)
    days = [(1, 1), (2, 3), (4, 9), (9, 9)]
    found = [
        task_records(Task.objects.all(), date(2027, 3, a), date(2027, 3, b), at("03-04 06:00"))
        for a, b in days
    ]
    assert [(r.counts.on_time, r.counts.missed) for [r] in found] == [
        (0, 1),
        (2, 2),
        (1, 0),
        (0, 0),
    ]


@pytest.mark.parametrize("declared", EACH_HOUR)
def test_the_cleanup_changes_no_count(t, declared):
    t.declare(**declared)
    t.override(keep_successful=3600)
    play(t, "o")
    t.run("02:00", "failed", run_id="retried")
    play(t, "--smoo")
    assert run_cleanup(as_datetime(at("06:30"))) == 3
    assert outcomes("06:30") == "ofsmoo"
    t.run("06:40", run_id="retried", attempt=2)
    assert outcomes("06:50") == "oosmoo"


def test_runs_that_were_removed_before_an_upgrade_are_unknown(t):
    t.declare(HOURLY)
    play(t, "-f-om")
    Summary.objects.update(horizon=at("03:30"))
    assert outcomes("05:30") == "ufuom"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("declared", [*EACH_HOUR, {"schedule": "0 2,3,15 * * *"}])
def test_counting_as_it_goes_gives_what_one_count_of_everything_does(t, declared, seed):
    chance, deliveries = random.Random(seed), []
    for name in ("job", "twin"):
        t.declare(name=name, **declared)
    t.override(keep_successful=5 * 3600)
    for hour in range(1, 40):
        start = at("00:00") + 3600 * hour + chance.choice([-100, 0, 1, 2, 900])
        end = start + chance.choice([5, 5, 4000])
        state = chance.choice(["succeeded"] * 4 + ["failed", "skipped", None])
        for step, when in [("started", start), (state, end)] if state else []:
            deliveries.append((when + chance.choice([0, 0, 0, 7000]), step, when, str(hour)))
    for received, step, when, run_id in sorted(deliveries):
        for name in ("job", "twin"):
            t.send(step, when, run_id, received, task=name)
        if chance.random() < 0.4:
            outcomes(received)
        if chance.random() < 0.1:
            run_cleanup(as_datetime(received))
    for model in (DayRecord, CountingState):
        model.objects.filter(task__name="twin").delete()
    assert outcomes("03-03 00:00") == outcomes("03-03 00:00", "twin")
    assert Attempt.objects.filter(task__name="job").count() < Attempt.objects.count() / 2


def test_a_count_takes_as_many_statements_for_many_tasks_as_for_one(t):
    def statements(names):
        for name in names:
            t.declare(name=name, every=60)
            t.run("01:00", task=name)
        with CaptureQueriesContext(connection) as queries:
            task_records(Task.objects.filter(name__in=names), None, None, at("02:00"))
        return len(queries)

    assert statements(["a"]) == statements(list("bcdefg"))
