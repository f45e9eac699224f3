"""Reading runs back."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factories import TaskFactory
from tests.support.timeline import Timeline, at
from truant.accounts.access import EVERYTHING
from truant.catalog.models import Service
from truant.judge.times import as_datetime
from truant.runs.models import Attempt
from truant.runs.queries.history import (
    RunFilter,
    count_runs,
    find_run,
    iter_runs,
    list_runs,
)
from truant.runs.queries.shapes import run_json

NOW = as_datetime(at("23:00"))


@pytest.fixture
def t(db):
    timeline = Timeline()
    timeline.send("started", "02-20 01:00", "lost")
    timeline.run("01:00", "failed", run_id="retried")
    timeline.run("02:00", run_id="retried", attempt=2, component="api")
    timeline.run("03:00", "failed", run_id="by hand", scheduled=False)
    timeline.run("04:00", "skipped", run_id="staged", environment="staging")
    timeline.send("started", "22:30", "running", task="other")
    return timeline


@pytest.mark.parametrize(
    ("wanted", "run_ids"),
    [
        ({}, ["running", "staged", "by hand", "retried", "lost"]),
        ({"task": "job"}, ["staged", "by hand", "retried", "lost"]),
        ({"service": "shop", "environment": "staging"}, ["staged"]),
        ({"service": "nobody"}, []),
        ({"component": "api"}, ["retried"]),
        ({"scheduled": False}, ["by hand"]),
        ({"outcome": "failed"}, ["by hand"]),
        ({"task": "job", "outcome": "failed"}, ["by hand"]),
        ({"task": "job", "scheduled": True}, ["staged", "retried", "lost"]),
        ({"outcome": "running"}, ["running"]),
        ({"outcome": "lost"}, ["lost"]),
        ({"since": at("02:00"), "until": at("04:00")}, ["by hand", "retried"]),
    ],
)
@pytest.mark.parametrize(("few", "few_runs"), [(8, 2000), (0, 2000), (0, 0)])
def test_runs_are_filtered_and_listed_newest_first(t, wanted, run_ids, few, few_runs, monkeypatch):
    monkeypatch.setattr("truant.runs.queries.history._SEPARATE_OWNERS", few)
    monkeypatch.setattr("truant.runs.queries.history._FEW_RUNS", few_runs)
    assert [run.run_id for run in t.runs(**wanted)] == run_ids
    assert [run.run_id for run in iter_runs(RunFilter(**wanted, access=EVERYTHING), NOW)] == run_ids
    assert count_runs(RunFilter(**wanted, access=EVERYTHING), NOW, 100) == len(run_ids)
    assert count_runs(RunFilter(**wanted, access=EVERYTHING), NOW, 1) == min(1, len(run_ids))


def test_pages_neither_repeat_nor_skip_runs_that_began_together(t):
    for number in range(7):
        t.run("05:00", "failed" if number % 2 else "succeeded")
    paged, after = [], None
    while page := list_runs(RunFilter(access=EVERYTHING), NOW, 3, after):
        assert page == list_runs(RunFilter(access=EVERYTHING), NOW, 3, offset=len(paged))
        paged, after = paged + page, page[-1].cursor
    assert paged == t.runs()


def test_a_run_is_found_by_any_of_its_attempts_and_has_the_promised_shape(t):
    first = Attempt.objects.get(run_id="retried", attempt=1)
    shown = run_json(find_run(first.pk, NOW, EVERYTHING))
    named = {"run_id": "retried", "service": "shop", "environment": "production", "task": "job"}
    assert (named | {"state": "succeeded", "scheduled_for": None}).items() <= shown.items()
    attempt = {"attempt": 2, "state": "succeeded", "started_at": "2027-03-01T02:00:00Z"}
    assert (attempt | {"component": "api"}).items() <= shown["attempts"][1].items()
    assert find_run(10**30, NOW, EVERYTHING) is None


@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        ({}, "attempt_newest"),
        ({"outcome": "failed", "since": 1.0}, "attempt_newest"),
        ({"task": "job"}, "attempt_by_task"),
        ({"task": "job", "service": "shop", "outcome": "failed"}, "attempt_by_task"),
        ({"service": "shop"}, "attempt_by_service"),
        ({"component": "api"}, "attempt_by_component"),
        ({"recovered": True}, "attempt_recovered"),
    ],
)
def test_a_page_takes_a_few_statements_and_reads_an_index_in_order(t, wanted, index):
    with CaptureQueriesContext(connection) as queries:
        t.runs(**wanted)
    assert len(queries) <= 6
    if connection.vendor == "sqlite":
        page = next(query["sql"] for query in queries if "UNION" in query["sql"])
        with connection.cursor() as cursor:
            plan = str(cursor.execute(f"EXPLAIN QUERY PLAN {page}").fetchall())
        assert index in plan
        assert "SCAN" not in plan
        assert "TEMP B-TREE" not in plan


@pytest.mark.parametrize("wanted", [{"task": "backup"}, {"environment": "dev"}])
def test_the_few_runs_of_many_owners_are_not_sought_among_all_runs(t, wanted):
    for number in range(12):
        service = Service.objects.create(name=f"service-{number}", environment="dev")
        TaskFactory(name="backup", service=service)
    with CaptureQueriesContext(connection) as queries:
        assert t.runs(**wanted) == []
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            plans = [cursor.execute(f"EXPLAIN QUERY PLAN {q['sql']}").fetchall() for q in queries]
        assert "attempt_newest" not in str(plans)
