"""No page or answer grows with a run's attempts or an issue's history, and paging loses nothing."""

import csv
import json
import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.api.frame.answers import Page
from issues.models import Action, HistoryEntry
from tests.dashboard.callers import signed_in, user_in
from tests.factories import NOON, TaskFactory, open_issue
from tests.support.reported_runs import days_ago, report_run
from truant.accounts.access import EVERYTHING
from truant.judge.times import as_datetime
from truant.runs.models import Attempt, Usage
from truant.runs.queries.attempts import AttemptList
from truant.runs.queries.history import RunFilter, completed_without_report, find_run, list_runs
from truant.runs.queries.shapes import AttemptShape

pytestmark = pytest.mark.end_to_end
MANY = 2010
START = days_ago(1)
NUMBERS = list(range(1, MANY + 1))


def store_runs(task, run_ids, numbers, **fields):
    """Each attempt starts ten seconds after the one before, and fails two seconds later."""
    return Attempt.objects.bulk_create(
        Attempt(
            task=task,
            service=task.service,
            run_id=run_id,
            attempt=number,
            first_at=START + 10 * number,
            started_at=START + 10 * number,
            **{"failed_at": START + 10 * number + 2, "output": "x" * 1000} | fields,
        )
        for run_id in run_ids
        for number in numbers
    )


def command(*args):
    out = StringIO()
    call_command(*map(str, args), stdout=out)
    return out.getvalue()


def numbers_of(attempts):
    return [attempt["attempt"] for attempt in attempts]


def every_page(api, path, **query):
    answers = [
        api.get(path, query | {"limit": 1000, "offset": offset}).json()
        for offset in range(0, MANY + 1000, 1000)
    ]
    assert {answer["count"] for answer in answers} == {MANY}
    return [item for answer in answers for item in answer["items"]]


@pytest.fixture
def task(db):
    return TaskFactory()


@pytest.fixture
def long_run(task):
    """The names that the API knows it by."""
    store_runs(task, ["long"], NUMBERS)
    service = task.service
    names = {"service": service.name, "environment": service.environment, "task": task.name}
    return names | {"run_id": "long"}


@pytest.fixture
def long_issue(db):
    """Its first entry opened it. Each of the others has its position as its note."""
    issue = open_issue()
    comment = {"issue": issue, "at": NOON, "action": Action.COMMENTED, "by": "oncall", "episode": 1}
    HistoryEntry.objects.bulk_create(
        HistoryEntry(**comment, note=str(number), announce=False, routed=True)
        for number in NUMBERS[1:]
    )
    return issue


@pytest.mark.parametrize(
    ("stored", "carried"),
    [
        ([1], [1]),
        ([1, 2, 3, 4, 5], [1, 2, 3, 4, 5]),
        ([1, 2, 3, 4, 5, 6], [1, 3, 4, 5, 6]),
        ([70], [70]),
        ([2, 70, 900], [2, 70, 900]),
        ([10, 20, 30, 40, 50, 60, 70], [10, 40, 50, 60, 70]),
    ],
)
def test_a_run_carries_its_first_and_newest_attempts_from_any_of_its_ids(task, stored, carried):
    for attempt in store_runs(task, ["run"], stored[::-1]):
        run = find_run(attempt.pk, NOON, EVERYTHING)
        assert [one.attempt for one in run.attempts] == carried
        assert (run.attempt_count, run.duration) == (len(stored), 2 * len(stored))
        assert [one.attempt for one in AttemptList(run, NOON)] == stored


def test_a_long_runs_figures_count_the_attempts_that_it_does_not_carry(long_run):
    attempts = Attempt.objects.filter
    attempts(attempt=100).update(scheduled_for=START, committed_at=START + 7)
    attempts(attempt=200).update(scheduled_for=START - 1, committed_at=START + 1)
    attempts(attempt=300).update(failed_at=None)
    attempts(attempt=400).update(failed_at=START)  # It ended before it started.
    Usage.objects.create(attempt=attempts(attempt=300).get(), unit="rows", amount=3)
    (run,) = list_runs(RunFilter(access=EVERYTHING), NOON)
    assert (run.scheduled_for, run.committed_at, run.delay) == (START, START + 7, 10)
    assert run.duration == 2 * (MANY - 2)
    (unended,) = AttemptList(run, as_datetime(START + 3001))[299:300]
    assert (unended.attempt, unended.state, unended.usage) == (300, "lost", {"rows": 3})
    assert [one.attempt for one in AttemptList(run, NOON, newest_first=True)] == NUMBERS[::-1]


def test_the_api_gives_a_few_attempts_and_pages_through_the_rest(api, long_run):
    answer = api.get("/api/v1/runs?limit=1")
    (run,) = answer.json()["items"]
    assert len(answer.content) < 10_000
    assert (run["attempt_count"], numbers_of(run["attempts"])) == (MANY, [1, *NUMBERS[-4:]])
    attempts = every_page(api, "/api/v1/runs/attempts", **long_run)
    assert numbers_of(attempts) == NUMBERS
    assert [attempts[0], *attempts[-4:]] == run["attempts"]
    first_page = api.get("/api/v1/runs/attempts", long_run).json()
    assert len(Page[AttemptShape].model_validate(first_page).items) == 100
    for wrong, status in [({"run_id": "other"}, 404), ({"task": "x"}, 404), ({"limit": 1001}, 422)]:
        assert api.get("/api/v1/runs/attempts", long_run | wrong).status_code == status
    assert api.get("/api/v1/runs/attempts").status_code == 422


def test_a_full_page_of_long_runs_is_bounded(api, task):
    store_runs(task, map(str, range(1000)), range(1, 9), output="")
    with CaptureQueriesContext(connection) as queries:
        runs = api.get("/api/v1/runs?limit=1000").json()["items"]
    assert len(queries) < 25
    assert len({run["run_id"] for run in runs}) == 1000
    assert {(run["attempt_count"], *numbers_of(run["attempts"])) for run in runs} == {
        (8, 1, 5, 6, 7, 8)
    }


def test_only_long_runs_cost_more_queries(task):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            list_runs(RunFilter(access=EVERYTHING), NOON)
        return len(captured)

    store_runs(task, ["once"], [1])
    ordinary = queries()
    store_runs(task, ["retried"], range(1, 6))
    assert queries() == ordinary
    store_runs(task, ["long", "longer"], range(1, 20))
    assert queries() == ordinary + 2


def test_the_run_page_pages_through_every_attempt(task):
    pk = store_runs(task, ["run"], range(1, 61))[0].pk
    client = signed_in(user_in("viewer"))
    pages = [client.get(f"/runs/{pk}/?page={number}").text for number in (1, 2, 3)]
    shown = [int(number) for page in pages for number in re.findall(r">Attempt (\d+)<", page)]
    assert shown == list(range(60, 0, -1))
    assert ['rel="next"' in page for page in pages] == [True, True, False]


def test_pages_stay_small_and_the_export_counts_every_attempt(task, long_run, long_issue):
    client = signed_in(user_in("admin"))
    for path in [
        *("/runs/", f"/runs/{Attempt.objects.first().pk}/", f"/tasks/{task.pk}/"),
        *(f"/issues/{long_issue.pk}/", f"/admin/issues/issue/{long_issue.pk}/change/"),
        f"/admin/issues/historyentry/?issue__id__exact={long_issue.pk}",
    ]:
        answer = client.get(path)
        assert (answer.status_code, len(answer.content) < 100_000) == (200, True), path
    assert f">{MANY:,}<" in client.get("/runs/").text
    (row,) = csv.DictReader(StringIO(client.get("/runs/export.csv").getvalue().decode("utf-8-sig")))
    assert (row["attempts"], float(row["duration_seconds"])) == (str(MANY), 2 * MANY)


def test_the_runs_command_prints_every_attempt_as_json(api, long_run):
    report_run("short", START)
    long, short = json.loads(command("runs", "--json"))
    assert numbers_of(long["attempts"]) == NUMBERS
    assert short == api.get("/api/v1/runs").json()["items"][1]
    assert f" {MANY} " in command("runs")


def test_a_long_run_does_not_crowd_others_out_of_the_digest(task):
    store_runs(task, ["long"], range(1, 601), failed_at=None, committed_at=START + 100)
    store_runs(task, ["short"], [1], failed_at=None, committed_at=START + 50)
    runs = completed_without_report(as_datetime(START), NOON, access=EVERYTHING)
    assert [(run.run_id, run.attempt_count) for run in runs] == [("long", 600), ("short", 1)]


def test_the_api_gives_the_newest_history_and_pages_through_the_rest(api, long_issue):
    path = f"/api/v1/issues/{long_issue.pk}"
    entries = every_page(api, f"{path}/history")
    assert entries[0]["action"] == "opened"
    assert [int(entry["note"]) for entry in entries[1:]] == NUMBERS[1:]
    answer = api.get(path)
    assert len(answer.content) < 13_500
    assert (answer.json()["history_count"], answer.json()["history"]) == (MANY, entries[-100:])
    triaged = api.generic("POST", f"{path}/comment", '{"note": "new"}', "application/json").json()
    assert (triaged["history_count"], triaged["history"][:-1]) == (MANY + 1, entries[-99:])
    assert triaged["history"][-1]["note"] == "new"
    assert api.get(f"{path}/history?limit=1001").status_code == 422
    assert api.get(f"/api/v1/issues/{long_issue.pk + 1}/history").status_code == 404


def test_the_issue_command_gives_the_newest_history_and_pages_through_the_rest(long_issue):
    def shown(*options):
        issue = json.loads(command("issue", "show", long_issue.pk, "--json", *options))
        assert issue["history_count"] == MANY
        return issue["history"]

    entries = [entry for offset in range(0, MANY + 100, 100) for entry in shown("--offset", offset)]
    assert [int(entry["note"]) for entry in entries[1:]] == NUMBERS[1:]
    assert shown() == entries[-100:]
    assert f"Showing 100 of {MANY} entries" in command("issue", "show", long_issue.pk)
    with pytest.raises(CommandError, match="--offset must be"):
        shown("--offset", -1)
