import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from issues.models import Issue
from issues.retirement import retire_services, retire_tasks
from scanner.sources.gauges.outcomes import noted_outcomes
from scanner.sources.gauges.past_runs import read_past_runs
from tests.scanner.sources.gauges.stories import ORIGIN, Library, moment
from tests.support.scheduler import DAY, FAILED, HOUR, MINUTE, gauge
from truant.actors import TRUANT
from truant.catalog.models import Service, Task
from truant.judge.past_runs import PastRun

library = Library()
M = MINUTE


@library.story
def stops_twice(s):
    for start, end in [(0, 10 * M), (30 * M, 50 * M)]:
        s.app.tick(start, end, report=20 * M, often=M)
        for at in range(start, end, M):
            s.app.run("often", at + 2)
    s.app.run("report", 2)
    s.app.run("report", 40 * M + 2)
    s.scrape(0, 70 * M)


def test_a_stopped_scheduler_is_one_issue_that_recovers_and_returns(watch):
    w = watch(stops_twice)
    assert w.scan(5 * M, 12 * M) == set()
    assert w.scan(13 * M, 29 * M) == {"scheduler_stopped"}
    assert (w.issue("scheduler_stopped", None).severity, w.health()) == ("critical", "unknown")
    assert w.scan(31 * M) == set()
    assert w.scan(45 * M, 60 * M) == {"scheduler_stopped"}
    assert w.issue("scheduler_stopped", None).episode == 2


@pytest.mark.parametrize("earlier", [[], [5 * M], [5 * M, 20 * M]])
def test_nothing_is_missed_until_the_scheduler_has_been_back_for_a_while(watch, earlier):
    w = watch(stops_twice)
    assert w.scan(*earlier, 31 * M, 34 * M) == set()
    assert w.scan(36 * M) == {"missed report"}


@library.story
def stops_with_trouble(s):
    s.app.tick(0, 10 * M, report=M, export=DAY)
    s.app.run("report", 2)
    s.app.run("export", 2, outcome=None)
    s.app.run("report", 20 * M)
    s.scrape(0, 70 * M)


def test_while_stopped_missed_is_frozen_and_other_kinds_are_judged(watch):
    w = watch(stops_with_trouble)
    assert w.scan(9 * M) == {"missed report"}
    assert w.scan(65 * M) == {"missed report", "scheduler_stopped", "overrunning export"}


@library.story
def runs_on_without_a_tick(s):
    s.app.tick(0, 3 * M, report=10 * M, frozen=10 * M, idle=10 * M)
    for task in ("report", "frozen", "idle"):
        s.app.run(task, 2)
    for task in ("report", "frozen"):
        s.app.run(task, 10 * M + 2)
    for due in (10 * M, 20 * M):
        s.app.write(gauge("previous_due"), "report", due + 1, ORIGIN + due)
    s.scrape(0, 30 * M)


def test_a_task_that_has_run_since_the_last_tick_is_judged_while_its_due_time_moves(watch):
    w = watch(runs_on_without_a_tick)
    assert w.scan(M, 12 * M) == {"scheduler_stopped"}
    assert [w.health(task) for task in ("report", "frozen", "idle")] == ["ok", "ok", "unknown"]
    assert w.scan(27 * M) == {"scheduler_stopped", "missed report"}
    assert w.health("frozen") == "unknown"


def _steady(s, end):
    s.app.tick(0, end, report=M)
    for at in range(0, end, M):
        s.app.run("report", at + 2)


@library.story
def goes_silent_twice(s):
    _steady(s, 60 * M)
    s.scrape(0, 10 * M)
    s.scrape(30 * M, 40 * M)


def test_a_silent_service_opens_recovers_and_returns(watch):
    w = watch(goes_silent_twice)
    assert w.scan(*range(9 * M, 14 * M + 31, 30)) == set()
    assert w.scan(15 * M) == {"service_silent"}
    assert w.issue("service_silent", None).since == moment(9 * M + 40)
    assert w.scan(31 * M) == set()
    assert w.scan(*range(39 * M, 47 * M, M)) == {"service_silent"}
    assert w.history() == [f"{act} service_silent" for act in ("opened", "resolved", "reopened")]


@pytest.mark.parametrize("asked_at", [14 * M, 29 * M])
def test_a_store_that_has_just_restarted_raises_nothing(watch, asked_at):
    w = watch(goes_silent_twice)
    w.scan(9 * M + 45, 9 * M + 50, asked_at, asked_at + 30, 31 * M)
    assert w.history() == []


def test_time_in_which_the_store_was_down_is_not_silence(watch, store):
    w = watch(goes_silent_twice)
    w.scan(10 * M)
    type(w.connection).objects.update(url="http://127.0.0.1:1")
    w.scan(*range(11 * M, 25 * M, M))
    type(w.connection).objects.update(url=store.url)
    assert w.scan(25 * M, 26 * M, 27 * M) == set()


@library.story
def silent_beside_another(s):
    _steady(s, 60 * M)
    s.scrape(0, 30 * M)
    s.scrape(0, 60 * M, labels={"service_name": "other"})


def test_the_stores_own_samples_prove_a_silence_between_distant_passes(watch):
    w = watch(silent_beside_another)
    assert w.scan(5 * M, 37 * M) == {"service_silent"}
    assert w.issue("service_silent", None).since == moment(29 * M + 40)


def test_one_services_blindness_does_not_fail_anothers_health_check(watch, client):
    watch(silent_beside_another).scan(5 * M, 37 * M, 45 * M)
    answers = [client.get("/health/schedule", {"service": name}) for name in ("shop", "other")]
    assert [answer.status_code for answer in answers] == [503, 200]


def test_a_retired_service_resolves_quietly_and_comes_back_when_it_ticks(watch):
    w = watch(goes_silent_twice)
    assert w.scan(*range(9 * M, 18 * M, M)) == {"service_silent"}
    retire_services(Service.objects.all(), moment(18 * M), TRUANT)
    assert (w.scan(19 * M, 29 * M), w.health()) == (set(), "retired")
    w.scan(31 * M)
    assert (Service.objects.get().retired_at, w.health()) == (None, "ok")


def test_a_task_that_a_person_retired_stays_so_while_it_is_merely_listed(watch):
    w = watch(stops_twice)
    w.scan(36 * M)
    retire_tasks(Task.objects.filter(name="report"), moment(36 * M), TRUANT)
    assert (w.scan(38 * M), w.health()) == (set(), "retired")
    assert (w.scan(41 * M), w.health()) == (set(), "ok")


def test_a_clock_set_back_does_not_replay_the_past(watch):
    w = watch(stops_twice)
    assert w.scan(45 * M, 20 * M) == set()
    assert Task.objects.first().unknown_because == "Truant's clock was set back"


def test_a_store_whose_clock_was_not_set_back_is_asked_about_its_own_present(watch, time_machine):
    w = watch(stops_twice)
    assert w.scan(9 * M) == set()
    time_machine.move_to(time.time() - 3600)
    assert (w.scan(17 * M - 3600), w.scan(45 * M - 3600)) == ({"scheduler_stopped"}, set())
    assert w.health() == "ok"


ODD_NAMES = ["App\\Jobs\\Sync", 'say "hi"', "отчёт 日次 🙂", "a|b.*(c", "two\nlines", "{x}$ ^[y]"]


@library.story
def odd_series(s):
    bad = {"nan": "NaN", "inf": "+Inf", "milliseconds": ORIGIN * 1000}
    s.app.tick(0, 20 * M, **dict.fromkeys([*ODD_NAMES, *bad, "x" * 501], 10 * M))
    for name in [*ODD_NAMES, *bad]:
        s.app.run(name, 15)
    for name in ODD_NAMES:
        s.app.run(name, 2 * M, outcome="failed")
    for name, value in bad.items():
        for series in (gauge("last_seen"), gauge("running_since"), gauge("last_succeeded"), FAILED):
            s.app.write(series, name, 3 * M, value)
    s.app.write(gauge("last_seen"), None, 0, ORIGIN)
    s.scrape(0, 20 * M)


@pytest.mark.parametrize("earlier", [[], [M]])
def test_odd_names_and_values_spoil_nothing_else(watch, earlier):
    w = watch(odd_series)
    expected = {f"{kind} {name}" for kind in ("failing", "missed") for name in ODD_NAMES}
    assert w.scan(*earlier, 16 * M) == expected
    assert w.result.errors == []
    assert {w.health(name) for name in ("nan", "inf", "milliseconds")} == {"unknown"}
    assert "too long" in w.blind()[0]


@library.story
def other_labels(s):
    s.app.tick(0, 20 * M, report=10 * M)
    s.app.run("report", 2)
    s.scrape(0, 20 * M, labels={"service_name": "", "job": "billing", "app": "a", "env": "test"})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("billing", "production", "report")),
        ({"service_label": "app", "environment_label": "env"}, ("a", "test", "report")),
        ({"task_label": "app"}, ("billing", "production", "a")),
    ],
)
def test_label_names_are_set_per_connection(watch, fields, expected):
    w = watch(other_labels, **fields)
    w.scan(16 * M)
    assert w.result.errors == []
    assert [issue.task.key[:3] for issue in Issue.objects.all()] == [expected]


def test_a_store_with_no_gauges_costs_one_query(watch):
    w = watch("no_such_story")
    assert (w.scan(M), w.result.queries, w.result.errors) == (set(), 1, [])
    assert w.blind() == ["Truant watches no task yet."]


def _fleet(s, size):
    names = [f"task-{number}" for number in range(size)]
    s.app.tick(0, 3 * M, **dict.fromkeys(names, M))
    for name in names:
        s.app.write(FAILED, name, 1, 4)
        for at in range(0, 3 * M, M):
            s.app.run(name, at + 2)
    s.scrape(0, 3 * M)


@library.story
def three_tasks(s):
    _fleet(s, 3)


@library.story
def many_tasks(s):
    _fleet(s, 300)


def test_a_quiet_pass_costs_no_more_for_more_tasks(watch):
    def cost(story):
        w = watch(story)
        w.scan(50, 110)
        with CaptureQueriesContext(connection) as statements:
            w.scan(170)
        Service.objects.all().delete()
        w.connection.delete()
        return w.result.queries, len(statements)

    assert cost(many_tasks) == cost(three_tasks)


@library.story
def varied_runs(s):
    s.app.tick(0, 50 * M, report=10 * M)
    s.app.run("report", 2, took=100)
    s.app.run("report", 10 * M + 2, outcome="failed")
    s.app.skip("report", 20 * M + 2)
    s.app.run("report", 40 * M + 2, outcome=None)
    s.scrape(0, 50 * M)


def test_a_timeline_is_rebuilt_from_the_store(watch):
    watch(varied_runs).scan(45 * M)
    timeline = read_past_runs(Task.objects.get(), ORIGIN - HOUR, ORIGIN + 45 * M)
    assert timeline.due_times == [ORIGIN + at for at in range(0, 50 * M, 10 * M)]
    assert timeline.runs == [
        PastRun(ORIGIN + 2, "succeeded", 100),
        PastRun(ORIGIN + 10 * M + 2, "failed"),
        PastRun(ORIGIN + 20 * M + 2, "skipped"),
        PastRun(ORIGIN + 40 * M + 2, "running"),
    ]


def test_passes_note_each_outcome_once(watch):
    watch(varied_runs).scan(*range(5 * M, 45 * M, 2 * M))
    pk = Task.objects.get().pk
    assert noted_outcomes([pk]) == {pk: ["succeeded", "failed", "skipped"]}
