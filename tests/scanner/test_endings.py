"""A problem is called recovered only after a good run. Any other end says what it was, and who."""

import pytest
from django.core.management import call_command

from issues import ledger
from issues.events import Triage
from issues.models import Action, HistoryEntry, Issue
from issues.retirement import retire_services, retire_tasks
from notifications.digest.contents import build_digest
from notifications.digest.layout import digest_text
from tests.dashboard.callers import Caller, signed_in, user_in
from tests.notifications.conftest import pager
from tests.scanner.test_judging_on_events import Site
from tests.support.timeline import at
from tests.truant.runs.sentry.test_check_ins import crontab
from tests.truant.runs.sentry.test_check_ins import send as check_in
from truant.accounts.access import EVERYTHING
from truant.actors import TRUANT, Actor, Via
from truant.catalog.configuration import Origin, delete_rows, save_rows
from truant.catalog.models import Defaults, Override, Service, Task
from truant.catalog.operations import save_tasks, unretire_services, unretire_tasks
from truant.catalog.schedules import declare_schedule
from truant.judge.times import as_datetime

pytestmark = pytest.mark.django_db


def miss(t):
    t.declare("0 * * * *", when="10:30")
    t.run(at("11:00") + 0.25)
    assert t.scan("12:10") == ["missed"]


def hang(t):
    t.send("started", at("10:00") + 0.25, "hung")
    assert t.scan("12:10") == ["overrunning"]


def fail(t):
    t.run(at("11:00") + 0.25)
    t.run("12:00", "failed")
    assert t.scan("12:10") == ["failing"]


def skip(t):
    t.run(at("11:00") + 0.25)
    for minute in "123":
        t.send("skipped", f"12:0{minute}", minute)
    assert t.scan("12:10") == ["skipping"]


def hang_in_a_retry(t):
    t.run("10:00", "failed", run_id="hung", final=False)
    t.send("started", "10:01", "hung", attempt=2)
    assert t.scan("12:10") == ["overrunning"]


def rush(t):
    t.override(min_duration=60)
    t.run("12:00")
    assert t.scan("12:10") == ["too_short"]


def idle(t):
    t.override(no_work_threshold=1)
    t.run("12:00", items_processed=0)
    assert t.scan("12:10") == ["no_work"]


def stall(t):
    t.override(stalled_after=60)
    t.send("started", "12:00", "hung")
    assert t.scan("12:10") == ["stalled"]


def stop(t):
    t.run(at("12:00") + 0.25, every=60, scheduler=True)
    assert t.scan("12:10") == ["scheduler_stopped"]


@pytest.mark.parametrize(
    ("problem", "reports", "reason"),
    [
        (miss, ["started a", "succeeded a"], "recovered"),
        (miss, ["succeeded a"], "recovered"),
        (miss, ["started a"], "started"),
        (miss, ["started a", "failed a"], "run_failed"),
        (miss, ["skipped a"], "skipped"),
        (skip, ["started a", "succeeded a"], "recovered"),
        (skip, ["started a"], "started"),
        (skip, ["failed a"], "run_failed"),
        (hang, ["succeeded hung"], "recovered"),
        (hang, ["failed hung"], "run_failed"),
        (hang, ["skipped hung"], "lapsed"),
        (stall, ["failed hung"], "run_failed"),
        (stall, ["succeeded hung"], "recovered"),
        (fail, ["succeeded a"], "recovered"),
        (stop, ["succeeded a"], "recovered"),
    ],
)
def test_a_run_ends_a_problem_as_what_it_was(t, problem, reports, reason):
    problem(t)
    t.set("12:11", "bystander", keep_successful=9e6)
    for second, report in enumerate(reports):
        state, run_id = report.split()
        t.send(state, at("12:12") + second, run_id)
    t.scan("12:12:30")
    assert t.ending()[:2] == (reason, "truant")


@pytest.mark.parametrize(
    ("problem", "name", "value", "words"),
    [
        (miss, "missed_after", 3600.0, "from 5m to 1h"),
        (hang, "overrun_after", 86_400.0, "from 1h to 1d"),
        (fail, "failure_threshold", 2, "from 1 to 2"),
        (skip, "skip_threshold", 9, "from 3 to 9"),
        (rush, "min_duration", None, "from 1m to off"),
        (idle, "no_work_threshold", None, "from 1 to off"),
        (stall, "stalled_after", 3600.0, "from 1m to 1h"),
        (stop, "scheduler_stopped_after", 3600.0, "from 3m to 1h"),
    ],
)
def test_a_changed_threshold_is_named_with_its_value_and_author(t, problem, name, value, words):
    problem(t)
    t.set("12:11", "ada", **{name: value})
    t.set("12:12", "bystander", keep_successful=9e6)
    t.set("12:12", "bystander", task="other*", **{name: value})
    assert t.scan("12:13") == []
    note = f"The threshold {name} was changed {words} by ada"
    assert t.ending() == ("threshold_changed", "ada", note)
    assert t.messages()[-1]["title"].startswith("No longer counted as ")
    digest = build_digest(t.at("12:14"), access=EVERYTHING)
    assert (digest.recovered, digest.counts.ended) == ((), 1)
    assert note in digest_text(digest)


@pytest.mark.parametrize(
    ("problem", "change", "run", "reason"),
    [
        (miss, {"missed_after": 3600.0}, {}, "recovered"),
        (miss, {"missed_after": 3600.0}, {"state": "failed"}, "run_failed"),
        (hang, {"overrun_after": 86_400.0}, {"run_id": "hung"}, "recovered"),
        (hang, {"overrun_after": 86_400.0}, {}, "threshold_changed"),
        (fail, {"failure_threshold": 5}, {}, "recovered"),
        (fail, {"failure_threshold": 5}, {"state": "failed"}, "threshold_changed"),
        (fail, {"failure_threshold": 5}, {"partition": "other"}, "threshold_changed"),
        (skip, {"skip_threshold": 9}, {}, "recovered"),
        (rush, {"min_duration": 1.0}, {"took": 61}, "recovered"),
        (rush, {"min_duration": 1.0}, {"took": 9}, "threshold_changed"),
        (idle, {"no_work_threshold": 9}, {"items_processed": 1}, "recovered"),
        (idle, {"no_work_threshold": 9}, {"items_processed": 0}, "threshold_changed"),
        (stop, {"scheduler_stopped_after": 3600.0}, {}, "recovered"),
    ],
)
def test_a_run_that_would_have_ended_it_anyway_outranks_a_new_threshold(
    t, problem, change, run, reason
):
    problem(t)
    t.set("12:11", "ada", **change)
    t.run("12:12", **run)
    t.scan("12:14")
    assert t.ending()[0] == reason


@pytest.mark.parametrize(
    ("state", "fields", "reason"),
    [("failed", {"final": False}, "run_failed"), ("skipped", {}, "lapsed")],
)
def test_a_success_beside_the_hung_run_is_not_its_recovery(t, state, fields, reason):
    t.run("10:30")
    hang(t)
    t.send(state, "12:11", "hung", **fields)
    t.scan("12:12")
    assert t.ending()[0] == reason


@pytest.mark.parametrize("problem", [rush, idle])
def test_a_poor_success_that_turns_out_to_have_failed_is_no_recovery(t, problem):
    problem(t)
    t.send("failed", "12:11", "run-0")
    assert (t.scan("12:12"), t.ending()[0]) == (["failing"], "lapsed")


def test_a_threshold_that_was_raised_too_little_does_not_take_the_credit(t):
    miss(t)
    t.set("12:11", "ada", missed_after=360.0)
    assert t.scan("12:12") == ["missed"]
    t.run("12:13")
    t.scan("12:14")
    assert t.ending()[:2] == ("recovered", "truant")


def test_the_defaults_and_a_deleted_override_have_authors_too(t):
    rush(t)
    delete_rows(list(Override.objects.all()), t.at("12:11"), Actor("ada", Via.COMMAND))
    t.run("12:12", "failed")
    t.scan("12:13")
    save_rows(
        [Defaults(thresholds={"failure_threshold": 5})], t.at("12:14"), Actor("bob", Via.COMMAND)
    )
    t.scan("12:15")
    resolves = HistoryEntry.objects.filter(reason="threshold_changed")
    assert [(e.issue.kind, e.by) for e in resolves] == [("too_short", "ada"), ("failing", "bob")]


def test_the_allow_page_names_its_user_and_the_issues_page_repeats_it(t):
    miss(t)
    client, path = signed_in(user_in("admin", "ada")), Issue.objects.get().get_absolute_url()
    assert client.post(f"{path}allow/", {"value": "1h"}).status_code == 302
    t.scan("12:11")
    assert t.ending()[:2] == ("threshold_changed", "ada")
    assert (
        "<dd>The threshold missed_after was changed from 5m to 1h by ada" in client.get(path).text
    )


def test_the_admin_names_its_user(t):
    miss(t)
    form = {"task": "job", "missed_after": "1h", "enabled": "on", "hosts": "auto"}
    client = signed_in(user_in("admin", "ada"))
    assert client.post("/admin/catalog/override/add/", form).status_code == 302
    t.scan("12:11")
    assert t.ending()[:2] == ("threshold_changed", "ada")


def test_apply_names_the_login_and_the_file(t, tmp_path, monkeypatch):
    miss(t)
    monkeypatch.setenv("SUDO_USER", "ada")
    (file := tmp_path / "site.toml").write_text('[[overrides]]\ntask = "j*"\nmissed_after = "1h"')
    call_command("apply", str(file))
    t.scan("12:11")
    assert t.ending()[:2] == ("threshold_changed", "ada (truant apply site.toml)")


def test_a_jobs_own_check_in_is_named(t):
    check_in("error", "12:00", monitor_config=crontab())
    assert t.scan("12:01") == ["failing"]
    config = crontab(failure_issue_threshold=3)
    check_in("in_progress", "12:02", check_in_id="b" * 32, monitor_config=config)
    t.scan("12:03")
    assert t.ending()[:2] == ("threshold_changed", "the job's own check-in")


@pytest.mark.parametrize("schedule", ["", "0 0 * * *"])
def test_a_changed_or_removed_schedule_is_no_recovery(t, schedule):
    miss(t)
    declare_schedule(task := t.task(), schedule=schedule, by=Origin.PERSON, now=at("12:11"))
    save_tasks([task], t.at("12:11"), Actor("ada", Via.COMMAND))
    t.scan("12:12")
    assert t.ending()[:2] == ("schedule_changed", "ada")


def test_a_good_run_that_declares_a_new_schedule_is_a_recovery(t):
    t.run("11:00", schedule="0 * * * *")
    assert t.scan("12:10") == ["missed"]
    t.run("12:11", schedule="11 * * * *")
    t.scan("12:12")
    assert t.ending()[0] == "recovered"


@pytest.mark.parametrize("problem", [miss, stop])
@pytest.mark.parametrize("reason", ["retired", "disabled"])
def test_retiring_and_disabling_are_quiet_and_name_who(t, problem, reason):
    pages = pager()
    problem(t)
    if reason == "retired":
        retire_tasks(Task.objects.all(), t.at("12:11"), Actor("ada", Via.COMMAND))
    else:
        t.set("12:11", "ada", enabled=False)
    assert t.scan("12:12") == []
    assert t.ending()[:2] == (reason, "ada")
    assert len(t.messages()) == 1
    closing = t.messages(pages)[-1]
    assert closing["closes"]
    assert closing["items"][0]["seen"].endswith("by ada")


def test_a_failing_partition_that_stops_running_has_not_recovered(t):
    t.run("11:00", "failed", partition="x")
    t.run("12:00", partition="y")
    assert (t.scan("12:01"), t.scan("03-09 12:00")) == (["failing"], [])
    assert t.ending()[:2] == ("lane_forgotten", "truant")


def test_a_snoozed_issue_keeps_its_ending_until_it_is_resolved(t):
    miss(t)
    snooze = Triage(Action.SNOOZED, "bob", until=as_datetime(at("12:30")))
    ledger.triage({Issue.objects.get().pk: None}, snooze, t.at("12:11"))
    t.set("12:12", "ada", missed_after=7200.0)
    t.scan("12:13")
    t.scan("12:31")
    assert t.ending()[:2] == ("threshold_changed", "ada")


def test_the_digest_counts_a_start_as_a_recovery_once_the_run_has_succeeded(t):
    miss(t)
    t.send("started", "12:11")
    t.scan("12:12")
    counts = build_digest(t.at("12:12"), access=EVERYTHING).counts
    assert (counts.recovered, counts.ended) == (0, 1)
    t.send("succeeded", "12:13")
    t.scan("12:14")
    counts = build_digest(t.at("12:14"), access=EVERYTHING).counts
    assert (counts.recovered, counts.ended) == (1, 0)


@pytest.mark.parametrize(("takes", "reason"), [(1, "recovered"), (10, "started")])
def test_the_worker_gives_a_short_run_time_to_succeed(takes, reason):
    site = Site()
    site.report("often", "succeeded", "a", {})
    site.work_for(1000)
    assert site.kinds() == ["missed"]
    site.report("often", "started", "b", {})
    site.work_for(takes)
    site.report("often", "succeeded", "b", {})
    site.work_for(5)
    assert HistoryEntry.objects.get(action=Action.RESOLVED).reason == reason


# Coming back from retirement.


def test_a_run_dated_after_the_retirement_but_received_before_brings_nothing_back(t):
    t.send("failed", "12:04", received="12:00")
    assert t.scan("12:00:30") == ["failing"]
    retire_tasks(Task.objects.all(), t.at("12:01"), TRUANT)
    assert (t.scan("12:02"), t.scan("12:10"), t.task().health) == ([], [], "retired")


def test_a_run_dated_before_the_retirement_but_received_after_brings_the_task_back(t):
    t.run("11:00")
    retire_services(Service.objects.all(), t.at("12:00"), TRUANT)
    t.send("failed", "11:30", received="12:30")
    assert t.scan("12:31") == ["failing"]
    assert Task.objects.filter(retired_at=None, service__retired_at=None).exists()


def test_a_hung_run_stays_dismissed_when_the_task_succeeds_again(t):
    hang(t)
    retire_tasks(Task.objects.all(), t.at("12:11"), TRUANT)
    t.run("13:00")
    assert (t.scan("13:01"), t.task().health, len(t.messages())) == ([], "ok", 1)


@pytest.mark.parametrize("problem", [miss, hang, hang_in_a_retry, fail, skip, rush, idle, stall])
@pytest.mark.parametrize("state", ["started", "skipped", None])
def test_a_task_comes_back_with_no_old_problem(t, problem, state):
    problem(t)
    call_command("task", "retire", "job")
    t.scan("12:20")
    t.at("14:30")
    if state:
        t.send(state, "14:30", "new")
    else:
        call_command("task", "unretire", "job")
    assert (t.scan("14:30:30"), t.task().health) == ([], "ok" if state else "waiting")
    assert len(t.messages()) == 1


@pytest.mark.parametrize(("reports", "when"), [(True, "12:03"), (False, "12:03"), (False, "13:00")])
def test_so_does_a_queue(t, reports, when):
    t.queue("12:00", failed_total=1)
    t.queue("12:01", failed_total=2, oldest_pending_seconds=900)
    assert t.scan("12:01") == ["queue_backlog", "queue_failing"]
    retire_tasks(Task.objects.all(), t.at("12:02"), TRUANT)
    if reports:
        t.queue(when, failed_total=2)
    else:
        unretire_tasks(Task.objects.all(), t.at(when), TRUANT)
    assert (t.scan(when), t.task("mail").health) == ([], "ok" if reports else "waiting")
    t.queue(at(when) + 60, failed_total=3)
    assert t.scan(at(when) + 61) == ["queue_failing"]


@pytest.mark.parametrize("dated", [True, False])
def test_an_old_failure_that_is_sent_again_brings_only_the_task_back(t, dated):
    event = {"task": "job", "run_id": "r", "state": "failed", "occurred_at": at("12:00")}
    event = event if dated else event | {"occurred_at": None}
    t.post(event, "12:00")
    retire_tasks(Task.objects.all(), t.at("12:01"), TRUANT)
    t.post(event, "15:00" if dated else "12:02")
    assert (t.scan("15:01"), t.task().retired_at, len(t.runs())) == ([], None, 1)


def test_an_unretired_heartbeat_has_the_usual_time_to_tick(t):
    stop(t)
    retire_tasks(Task.objects.all(), t.at("12:11"), TRUANT)
    t.scan("12:12")
    t.at("13:00")
    call_command("task", "unretire", "job")
    assert (t.scan("13:02"), t.scan("13:04")) == ([], ["scheduler_stopped"])


def test_old_failures_do_not_add_to_new_ones_and_a_new_problem_is_not_a_return(t):
    t.override(failure_threshold=2)
    for when in ("11:00", "11:01"):
        t.run(when, "failed")
    assert t.scan("11:02") == ["failing"]
    retire_tasks(Task.objects.all(), t.at("11:03"), TRUANT)
    t.run("12:00", "failed")
    assert t.scan("12:01") == []
    t.run("12:02", "failed")
    assert t.scan("12:03") == ["failing"]
    issue = Issue.objects.get()
    assert (issue.severity, issue.details["failures_in_a_row"]) == ("warning", 2)


def test_a_person_retires_and_unretires_through_the_api_and_the_page(t):
    miss(t)
    user, pk = user_in("responder", "ada"), t.task().pk
    api, client = Caller(user), signed_in(user)
    assert Caller(user_in("viewer")).post(f"/api/v1/tasks/{pk}/retire").status_code == 403
    assert api.post("/api/v1/tasks/99999/unretire").status_code == 404
    assert api.post(f"/api/v1/tasks/{pk}/retire").json()["health"] == "retired"
    issue = api.get(f"/api/v1/issues/{Issue.objects.get().pk}").json()
    assert issue["ending"] == {"reason": "retired", "note": "It was retired by ada", "by": "ada"}
    assert issue["history"][-1]["reason"] == "retired"
    assert api.post(f"/api/v1/tasks/{pk}/unretire").status_code == 200
    assert t.task().retired_at is None
    client.post(f"/tasks/{pk}/retire/")
    assert "by ada. It comes back" in client.get(f"/tasks/{pk}/").text
    client.post(f"/tasks/{pk}/unretire/")
    assert (t.scan("12:30"), t.scan("13:10")) == ([], ["missed"])


def test_a_service_is_retired_and_unretired_through_the_api(t):
    miss(t)
    t.run("12:10", environment="staging")
    api, shop = Caller(user_in("responder", "ada")), {"service": "shop"}
    assert Caller(user_in("viewer")).post("/api/v1/services/retire", shop).status_code == 403
    assert api.post("/api/v1/services/retire", shop | {"environment": "x"}).status_code == 404
    assert api.post("/api/v1/services/retire", shop).json() == {"changed": 2}
    assert t.ending()[:2] == ("retired", "ada")
    production = shop | {"environment": "production"}
    assert api.post("/api/v1/services/unretire", production).json() == {"changed": 1}
    assert (t.scan("12:30"), t.scan("13:10")) == ([], ["missed"])
    assert Task.objects.get(health="retired").service.environment == "staging"


def test_a_service_comes_back_without_the_tasks_that_were_retired_before_it(t):
    for name in ("gone", "job"):
        t.run("11:00", task=name)
    retire_tasks(Task.objects.filter(name="gone"), t.at("11:30"), TRUANT)
    retire_services(Service.objects.all(), t.at("12:00"), TRUANT)
    assert unretire_services(Service.objects.all(), t.at("12:30"), TRUANT) == 1
    assert [task.name for task in Task.objects.filter(retired_at=None)] == ["job"]
