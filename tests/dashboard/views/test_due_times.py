"""The due time and delay of runs that named none, and finding runs that recovered."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.dashboard.callers import signed_in, user_in
from tests.dashboard.views.test_runs import listed, page_of, table
from tests.support import record
from tests.support.timeline import Timeline, at
from truant.judge.times import iso
from truant.runs.models import Pause, Summary
from truant.runs.queries.due_times import with_due_times

HOURLY, PERIOD = {"schedule": "0 * * * *"}, {"every": 3600}
FAILED, BY_HAND = {"state": "failed"}, {"scheduled": False}


@pytest.fixture
def t(db):
    return Timeline()


def dues(t):
    """Oldest first, as times of day."""
    return [run.due_at and iso(run.due_at)[11:16] for run in with_due_times(t.runs()[::-1])]


STORIES = {
    "punctual, early and late": (
        HOURLY,
        [("01:00:04", {}, "01:00"), ("01:59:50", {}, "02:00"), ("03:20", {}, "03:00")],
    ),
    "a trial before the first due time": (HOURLY, [("00:40", {}, None), ("01:00", {}, "01:00")]),
    "extra runs on either side": (
        HOURLY,
        [("00:58", {}, None), ("01:00:02", {}, "01:00"), ("01:03", {}, None), ("01:30", {}, None)],
    ),
    "a second try after a failure": (HOURLY, [("01:00", FAILED, "01:00"), ("01:30", {}, "01:00")]),
    "an extra run after a retry": (
        HOURLY,
        [
            ("01:00", FAILED | {"run_id": "a"}, "01:00"),
            ("01:10", {"run_id": "a", "attempt": 2}),
            ("01:30", {}, None),
        ],
    ),
    "by hand": (HOURLY, [("01:00", BY_HAND, None), ("01:01", {}, "01:00")]),
    "a backfill": (
        HOURLY,
        [("03:00:01", {"scheduled_for": at("01:00")}, "01:00"), ("03:02", {}, "03:00")],
    ),
    "hosts and partitions": (
        HOURLY,
        [
            ("01:00", {"host": "a"}, "01:00"),
            ("01:01", {"host": "b"}, "01:00"),
            ("01:30", {"partition": "eu"}, "01:00"),
        ],
    ),
    "a period counts from the run before": (
        PERIOD,
        [("00:10", {}, None), ("01:12", {}, "01:10"), ("01:30", {}, None), ("02:29", {}, "02:30")],
    ),
    "a period after misses": (PERIOD, [("01:00", {}, "01:00"), ("04:02", {}, "04:00")]),
    "no schedule": ({}, [("01:00", {}, None)]),
}


@pytest.mark.parametrize(("declared", "runs"), STORIES.values(), ids=STORIES)
def test_a_run_gets_the_due_time_that_it_counts_for(t, declared, runs):
    t.declare(**declared)
    for when, fields, *_ in runs:
        t.run(when, **fields)
    expected = [due for _, _, *named in runs for due in named]
    assert dues(t) == expected
    record.outcomes(at("05:00"), "job")
    assert dues(t) == expected


def test_a_run_is_matched_to_the_schedule_of_its_time(t):
    for when in ("01:00", "02:00"):
        t.run(when, schedule="0 * * * *")
    for when in ("02:30", "03:30:05"):
        t.run(when, schedule="30 * * * *")
    assert dues(t) == ["01:00", "02:00", "02:30", "03:30"]


def test_each_of_several_schedules_has_its_own_due_times(t):
    for hour in range(1, 5):
        t.run(f"0{hour}:00:03", schedule="0 * * * *")
        t.run(f"0{hour}:20:03", schedule="20 * * * *")
    assert dues(t) == [f"0{hour}:{minute}" for hour in range(1, 5) for minute in ("00", "20")]


def test_nothing_is_claimed_in_a_pause_or_where_the_cleanup_may_have_removed_the_due_run(t):
    Pause.objects.create(task=t.declare(**HOURLY), since=at("02:30"), until=at("03:30"))
    for when in ("01:30", "02:00", "03:00"):
        t.run(when, "failed")
    Summary.objects.update(horizon=at("02:10"))
    assert dues(t) == [None, "02:00", None]


def test_more_runs_and_tasks_cost_no_more_queries(t):
    counts = []
    for names in ("a", "bcd"):
        for name in names:
            for kind, declared in (("calendar", HOURLY), ("period", PERIOD)):
                t.declare(name=name + kind, **declared)
                t.run("01:00", task=name + kind)
        with CaptureQueriesContext(connection) as queries:
            assert set(dues(t)) == {"01:00"}
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_every_list_shows_the_due_time_of_a_bare_report(t, api):
    due = timezone.now().timestamp() // 3600 * 3600 - 3600
    task, viewer = t.declare(when=due - 600, **HOURLY), signed_in(user_in("viewer"))
    t.send("succeeded", due + 42)
    for path in ("/runs/", page_of("r"), f"/tasks/{task.pk}/"):
        text = viewer.get(path).text
        assert f'datetime="{iso(due)}"' in text and ">42s" in text, path
    [row] = table(viewer.get("/runs/export.csv"))
    assert (row["due_at"], row["seconds_after_due"]) == (iso(due), "42")
    [item] = api.get("/api/v1/runs").json()["items"]
    assert (item["due_at"], item["seconds_after_due"], item["scheduled_for"]) == (
        iso(due),
        42,
        None,
    )


def test_runs_that_failed_and_then_succeeded_can_be_found(t, api):
    stories = {
        "retried": ["failed", "succeeded"],
        "crashed": ["started", "succeeded"],
        "plain": ["succeeded"],
        "waited": ["skipped", "succeeded"],
        "broken": ["failed", "failed"],
    }
    for hour, (run_id, states) in enumerate(stories.items(), 1):
        for attempt, state in enumerate(states, 1):
            t.send(state, f"0{hour}:0{attempt}", run_id, attempt=attempt)
    t.send("failed", "06:00", "corrected")
    t.send("succeeded", "06:01", "corrected")
    viewer, expected = signed_in(user_in("viewer")), ["corrected", "crashed", "retried"]
    assert listed(viewer.get("/runs/?outcome=recovered&task=job")) == expected
    exported = table(viewer.get("/runs/export.csv?outcome=recovered"))
    found = api.get("/api/v1/runs?recovered=true").json()
    for runs in (exported, found["items"]):
        assert [run["run_id"] for run in runs] == expected
    assert found["count"] == 3
    assert api.get("/api/v1/runs?recovered=true&state=failed").json()["items"] == []
