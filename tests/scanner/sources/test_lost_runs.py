"""Runs that are killed, and so never report an end."""

import pytest
import time_machine

from issues import ledger
from issues.events import Triage
from issues.models import Action, HistoryEntry, Issue
from tests.support.timeline import Timeline, at
from truant.judge.facts import TaskKey
from truant.judge.times import as_datetime
from truant.runs.events import Event, Step
from truant.runs.ingest.storing import Submission, store


@pytest.fixture
def t(db):
    return Timeline()


def history(kind="overrunning"):
    return [e.reason or e.action for e in HistoryEntry.objects.filter(issue__kind=kind)]


def states(t):
    return [run.state for run in reversed(t.runs())]


def ping(step, when, run_id="", **values):
    job = TaskKey("shop", "production", "job")
    store([Submission([Event(job, run_id, Step(step), at(when), False, values=values)])])


def test_a_hung_run_is_lost_once_one_that_began_after_it_was_overdue_succeeds(t):
    t.send("started", "12:00", "killed")
    t.run("12:59", took=120)
    t.run("13:02", "skipped")
    t.send("started", "13:05", "later")
    assert t.scan("13:06") == ["overrunning"]
    t.send("succeeded", "13:07", "later")
    assert t.scan("13:08") == t.scan("13:09") == []
    assert (history(), states(t)[0]) == (["opened", "run_lost"], "lost")
    assert "killed is lost" in HistoryEntry.objects.last().note
    t.send("succeeded", "14:00", "killed")
    assert (t.scan("14:01"), states(t)[0]) == ([], "succeeded")


def test_a_later_failure_or_the_retry_of_an_earlier_run_loses_nothing(t):
    t.send("started", "12:00", "hung")
    t.run("12:30", "failed", run_id="retried")
    t.run("13:10", run_id="retried", attempt=2)
    assert t.scan("13:11") == t.scan("13:12") == ["overrunning"]
    t.run("13:20", "failed")
    assert t.scan("13:21") == ["failing", "overrunning"]


def test_a_run_that_shows_progress_is_not_lost_and_one_that_was_comes_back(t):
    t.send("started", "12:00")
    t.send("started", "13:10", "later")
    t.send("progress", "13:11")
    t.send("succeeded", "13:12", "later")
    assert t.scan("13:13") == t.scan("13:14") == ["overrunning"]
    t.run("13:20", scheduled=False)
    assert t.scan("13:21") == []
    t.send("progress", "13:15", received="13:22")
    assert (t.scan("13:23"), states(t)[0]) == ([], "lost")
    t.send("progress", "13:30")
    assert (t.scan("13:31"), states(t)[0]) == (["overrunning"], "running")


def test_a_hang_that_was_overtaken_before_truant_looked_is_still_announced(t):
    t.send("started", "12:00")
    t.run("14:00")
    for when in ("14:01", "14:02"):
        assert (t.scan(when), history(), t.task().health) == ([], ["opened", "run_lost"], "ok")


@pytest.mark.parametrize("kind", ["stalled", "unverified"])
def test_a_lost_run_ends_every_issue_that_waited_for_it(t, kind):
    t.send("started", "12:00")
    if kind == "stalled":
        t.override(stalled_after=300)
    else:
        t.down("12:10", "12:20")
    assert kind in t.scan("13:01")
    t.run("13:05")
    assert (t.scan("13:06"), history(kind)) == ([], ["opened", "run_lost"])


def test_each_new_hang_is_announced_once(t):
    t.send("started", "12:00", "a")
    t.send("started", "12:30", "b")
    for when in ("13:01", "13:31", "13:32"):
        t.scan(when)
    assert "A later run is overrunning too" in HistoryEntry.objects.last().note
    t.send("succeeded", "13:40", "a")
    t.send("started", "13:41", "c")
    t.scan("13:42")
    assert history() == ["opened", "worsened"]
    t.send("succeeded", "14:40", "b")
    t.scan("14:42")
    t.run("15:00")
    t.send("started", "15:01", "d")
    t.scan("15:02")
    t.scan("16:02")
    assert history() == ["opened", "worsened", "worsened", "run_lost", "reopened"]


def test_a_dismissed_run_is_shown_as_lost_too(t):
    t.send("started", "12:00")
    t.scan("13:01")
    resolve = Triage(Action.RESOLVED, "oncall")
    ledger.triage({Issue.objects.get().pk: None}, resolve, as_datetime(at("13:02")))
    t.run("13:05")
    assert (t.scan("13:06"), states(t)) == ([], ["lost", "succeeded"])


@pytest.mark.parametrize(
    ("schedule", "run_id", "finish", "values", "is_new_run"),
    [
        ("", "", "15:00", {}, False),
        ("0 12 * * *", "", "15:00", {}, False),
        ("0 */3 * * *", "", "15:00:10", {}, True),
        ("", "", "03-03 12:00", {}, True),
        ("", "named", "15:00", {}, True),
        ("", "", "15:00", {"started_at": at("14:59")}, True),
        ("0 */3 * * *", "named", "15:00:10", {"started_at": at("12:00:02")}, False),
    ],
)
def test_an_old_start_keeps_a_finish_with_no_id_only_if_no_later_run_explains_it(
    t, schedule, run_id, finish, values, is_new_run
):
    t.declare(schedule, "11:00")
    ping("started", "12:00", run_id)
    assert t.scan("13:01") == ["overrunning"]
    ping("succeeded", finish, **values)
    assert t.scan(at(finish) + 1) == []
    assert states(t) == ["lost"] * is_new_run + ["succeeded"]
    assert history() == ["opened", "run_lost" if is_new_run else "recovered"]


def test_a_start_under_the_id_of_an_overdue_run_is_a_new_run(t):
    ping("started", "12:00", "same")
    ping("started", "12:01", "same")
    assert t.scan("13:01") == ["overrunning"]
    ping("started", "14:00", "same")
    ping("succeeded", "14:01", "same")
    assert (t.scan("14:02"), history()) == ([], ["opened", "run_lost"])
    assert [(run.state, run.duration) for run in t.runs()] == [("succeeded", 60), ("lost", None)]


def test_a_second_hang_under_one_id_is_announced_and_a_repeated_start_is_not(t):
    t.send("started", "12:00", "same")
    assert t.scan("13:01") == ["overrunning"]
    t.send("started", "12:00", "same", received="13:30")
    assert (t.scan("13:31"), len(t.runs())) == (["overrunning"], 1)
    t.send("started", "14:00", "same")
    assert (t.scan("14:01"), t.scan("15:01")) == ([], ["overrunning"])
    assert history() == ["opened", "run_lost", "reopened"]


def test_a_run_that_asks_for_more_time_and_hangs_again_is_announced_again(t):
    for hour in (12, 14):
        renewal = dict.fromkeys(["progress_at", "renewed_at"], at(f"{hour}:00"))
        ping("started", f"{hour}:00", "same", **renewal)
        assert (t.scan(f"{hour}:01"), t.scan(f"{hour + 1}:01")) == ([], ["overrunning"])
    assert history() == ["opened", "lapsed", "reopened"]


def test_nor_does_an_old_start_keep_the_finish_of_a_run_that_came_early(t):
    t.declare("0 */2 * * *", "09:00")
    ping("started", "09:57")
    assert t.scan("11:00") == ["overrunning"]
    ping("succeeded", "11:58")
    assert (t.scan("12:06"), sorted(states(t))) == ([], ["lost", "succeeded"])


def test_the_end_of_a_run_that_an_outage_left_in_doubt_is_not_blamed_on_a_new_schedule(t):
    t.send("started", "10:00", "slow", schedule="0 10 * * *")
    t.down("10:10", "10:20")
    with time_machine.travel(at("11:00"), tick=False):
        t.run("10:59", schedule="0 11 * * *")
    assert t.scan("11:01") == ["unverified"]
    t.send("succeeded", "11:02", "slow")
    assert t.scan("11:03") == []
    assert Issue.objects.get().ending.reason == "recovered"
