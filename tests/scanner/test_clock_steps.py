"""Truant's own clock steps, in either direction."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.test.utils import CaptureQueriesContext

from issues import ledger
from issues.events import Triage
from issues.models import Action, HistoryEntry, Issue, Notice
from issues.retirement import retire_tasks
from notifications import jobs
from notifications.maintenance import open_until, open_window
from notifications.models import Delivery, MaintenanceWindow
from scanner.clock_setback import mend_clock_setback
from tests.support.record import outcomes
from tests.support.reported_runs import run_cleanup
from tests.support.timeline import FOR_EVER, Timeline, at
from truant.actors import TRUANT, Actor, Via
from truant.catalog.models import Task
from truant.db.leases import hold
from truant.judge.times import as_datetime
from truant.runs import uptime
from truant.runs.ingest import beats
from truant.runs.models import Attempt, Summary, Uptime

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
NOON = at("12:00")
SENDERS = ["with sent_at", "dated", "undated"]


class Server(Timeline):
    def step(self, when, to, seen=True):
        """At `when`, its clock is set to `to`. A step forward is not `seen` if no server runs."""
        self.down(when)
        mend_clock_setback(at(to))
        forward = max(0, at(to) - at(when)) if seen else 0
        Uptime.objects.create(began=at(to), until=FOR_EVER, clock_step=forward)

    def run_by_right_clock(self, when, error, sender, state="succeeded", **fields):
        """A run at this true time, while Truant's clock is `error` seconds ahead."""
        for step, moment in (("started", at(when)), (state, at(when) + 1)):
            clock = {"occurred_at": None} if sender == "undated" else {"host": "web-1"}
            clock |= {"sent_at": moment} if sender == "with sent_at" else {}
            self.send(step, moment, f"run-{when}", moment + error, **clock, **fields)

    def triage(self, action, when, **more):
        issues = dict.fromkeys(Issue.objects.values_list("pk", flat=True))
        ledger.triage(issues, Triage(action, "oncall", **more), as_datetime(at(when)))


@pytest.fixture
def t(db):
    return Server()


@pytest.mark.parametrize("step", [90, 2 * HOUR, YEAR])
@pytest.mark.parametrize("labels", [{}, {"partition": "eu"}, {"host": "a"}], ids=str)
def test_after_a_setback_a_new_failure_outranks_every_older_success(t, step, labels):
    t.override(min_duration=20)
    for number, when in enumerate(["08:00", "09:59", "10:30", "11:58", "11:59"]):
        t.run(when, "failed" if number == 1 else "succeeded", took=20 + number, **labels)
    assert t.scan("12:00") == []
    now = NOON - step
    t.step("12:00", now)
    assert t.scan(now + 1) == []
    assert [round(run.duration) for run in t.runs()] == [24, 23, 22, 21, 20]
    assert max(run.finished_at for run in t.runs()) <= now
    assert t.task().last_success == t.runs()[0].finished_at
    t.run(now + 2, "failed", **labels)
    assert t.scan(now + 4) == ["failing"]
    t.run(now + 5, took=30, **labels)
    assert t.scan(now + 40) == t.scan("13:00") == []


@pytest.mark.parametrize("seen", [True, False])
def test_runs_from_while_the_clock_was_ahead_get_their_true_times(t, seen):
    t.run("11:00")
    t.step("11:10", at("11:10") + YEAR, seen)
    t.run(at("11:20") + YEAR, every=HOUR)
    t.run(at("11:40") + YEAR, every=HOUR)
    t.scan(NOON + YEAR)
    t.step(NOON + YEAR, "12:00")
    assert [run.started_at for run in t.runs()] == [at("11:40"), at("11:20"), at("11:00")]
    assert (t.scan("12:44"), t.scan("12:46")) == ([], ["missed"])


def test_a_jump_ahead_that_is_undone_leaves_no_trace_in_the_record(t):
    t.declare("0 * * * *", "10:30")
    t.run("11:00")
    t.step("11:10", at("11:10") + 5 * HOUR)
    t.run("17:00")
    assert outcomes(at("17:10")) == "ouuuuuo"
    t.step("17:10", "12:10")
    assert outcomes(at("13:10")) == "oom"


@pytest.mark.parametrize("declared", [{"schedule": "0 * * * *"}, {"every": 3600}])
def test_a_jump_of_years_adds_no_due_times_to_the_record(t, declared):
    later = 3650 * 24 * HOUR
    t.declare(when="10:30", **declared)
    t.run("11:00")
    t.step("12:10", at("12:10") + later)
    t.run(at("13:00") + later)
    assert outcomes(at("14:10") + later) == "omom"
    t.step(at("14:10") + later, "14:10")
    assert outcomes(at("14:20")) == "omom"


def test_a_run_that_spans_a_jump_ahead_drags_no_other_into_the_past(t):
    t.run("11:00")
    t.send("started", "11:09")
    t.step("11:10", at("11:10") + YEAR)
    t.send("succeeded", at("11:11") + YEAR)
    t.step(at("11:12") + YEAR, "11:12")
    runs = [(run.started_at, run.duration) for run in t.runs()]
    assert runs == [(at("11:09"), 120), (at("11:00"), 1)]


@pytest.mark.parametrize("step", [50 * 60, 24 * HOUR, YEAR])
def test_a_setback_ends_no_miss_and_no_hang(t, step):
    Uptime.objects.update(began=at("10:00"))
    t.send("started", "10:30", "killed", every=600)
    t.run("11:20", every=600)
    assert t.scan("12:00") == ["missed", "overrunning"]
    t.step("12:00", NOON - step)
    for later in (1, 600, 2 * HOUR):
        assert t.scan(NOON - step + later) == ["missed", "overrunning"]
    assert HistoryEntry.objects.count() == 2


def test_a_due_time_that_comes_round_again_is_not_owed_again(t):
    t.declare("0 11 * * *")
    t.run("11:00")
    t.step("12:00", "10:00")
    assert (t.scan("03-02 11:04"), t.scan("03-02 11:06")) == ([], ["missed"])


def test_a_run_that_hangs_and_a_queue_that_falls_silent_are_still_found(t):
    t.send("started", NOON + YEAR - 60)
    t.queue(NOON + YEAR - 60, depth=1)
    t.step(NOON + YEAR, "12:00")
    t.send("progress", "12:01")
    assert (t.scan("12:58"), t.scan("13:00")) == ([], ["overrunning"])
    assert t.task("mail").health == "unknown"


@pytest.mark.parametrize("succeeds_between", [False, True])
def test_a_failure_after_a_setback_reopens_what_a_person_resolved(t, succeeds_between):
    t.run("11:00")
    t.run("11:30", "failed")
    t.scan("11:31")
    t.triage(Action.RESOLVED, "11:40")
    t.step("12:00", "10:00")
    assert t.scan("10:01") == []
    if succeeds_between:
        t.run("10:02")
    t.run("10:03", "failed")
    assert t.scan("10:04") == ["failing"]
    assert Issue.objects.get().episode == 1 + succeeds_between


def test_a_snooze_and_a_maintenance_window_keep_their_length(t):
    later = NOON + YEAR
    t.run(later - 60, "failed")
    t.scan(later - 50)
    t.triage(Action.SNOOZED, later - 40, until=as_datetime(later + HOUR))
    open_window("shop", HOUR, by=Actor("oncall", Via.COMMAND), now=as_datetime(later))
    t.step(later, "12:00")
    assert (t.scan("12:59"), t.scan("13:01")) == ([], ["failing"])
    assert open_until(MaintenanceWindow.objects.get(), as_datetime(NOON)) == at("13:00")


def test_a_task_retired_before_a_setback_stays_so_until_it_reports(t):
    t.run("11:00", "failed")
    t.scan("11:01")
    retire_tasks(Task.objects.all(), as_datetime(at("11:30")), TRUANT)
    t.step("12:00", "10:00")
    assert (t.scan("10:01"), t.task().health) == ([], "retired")
    t.run("10:02", "failed")
    assert t.scan("10:03") == ["failing"]
    t.step("10:04", "09:00")
    assert t.scan("09:01") == ["failing"]


def test_a_ledger_whose_runs_or_horizon_already_lie_ahead_takes_reports_again(t):
    t.run("11:00", "failed")
    t.run("12:50")
    Summary.objects.update(horizon=NOON + YEAR)
    t.step("12:00", "12:00")
    t.run("12:01", "failed")
    assert t.scan("12:02") == ["failing"]
    t.run("12:03")
    assert (t.scan("12:04"), len(t.runs())) == ([], 4)


@pytest.mark.parametrize("server_runs", [False, True])
def test_a_cleanup_under_a_clock_that_jumped_ahead_removes_nothing_recent(t, server_runs):
    now, later = as_datetime(NOON), NOON + YEAR
    for days in (40, 29, 2, 1):
        t.run(NOON - days * DAY, run_id=f"{days}")
    Session.objects.create(session_key="live", expire_date=now + timedelta(days=1))
    times = dict.fromkeys(["created_at", "queued_at", "next_attempt_at", "finished_at"], now)
    Delivery.objects.create(state="sent", message={}, **times)
    t.down("12:00", later if server_runs else None)
    if server_runs:
        t.run(later, run_id="ahead")
    assert run_cleanup(as_datetime(later + 5)) == 1
    with hold("cleanup", limit=60) as lease:
        jobs.prune(lease, as_datetime(later + 5))
    assert set(Attempt.objects.values_list("run_id", flat=True)) >= {"29", "2", "1"}
    assert (Session.objects.count(), Delivery.objects.count()) == (1, 1)
    t.step(later + 10, "12:01")
    t.send("succeeded", "11:00", "spooled", received="12:02")
    t.run("12:03", "failed")
    assert t.scan("12:04") == ["failing"]
    assert Attempt.objects.filter(run_id="spooled").exists()


def test_after_a_real_outage_runs_go_on_ageing(t):
    t.run(NOON - 20 * DAY)
    t.run("11:00")
    t.down("12:00", NOON + YEAR)
    removed = [run_cleanup(as_datetime(NOON + YEAR + days * DAY)) for days in (9, 11)]
    assert removed == [0, 1]


@pytest.mark.parametrize("error", [420, -420, YEAR + 420, -DAY])
@pytest.mark.parametrize("sender", SENDERS)
@pytest.mark.parametrize("schedule", [{"every": 1200}, {"schedule": "*/20 * * * *"}], ids=str)
def test_a_step_that_stays_calls_no_healthy_job_missed_and_hides_no_miss(
    t, error, sender, schedule
):
    t.run_by_right_clock("12:00", 0, sender, **schedule)
    t.step("12:03", at("12:03") + error)
    for due in ("12:20", "12:40"):
        assert t.scan(at(due) - 1 + error) == []
        t.run_by_right_clock(due, error, sender, **schedule)
    assert (t.scan(at("13:04") + error), t.scan(at("13:13") + error)) == ([], ["missed"])
    assert not Notice.objects.exists()


def test_time_that_the_clock_skipped_makes_no_run_overdue_and_no_daily_job_unverified(t):
    t.declare("0 2 * * *", name="nightly")
    t.run("02:00", task="nightly")
    t.send("started", "11:30")
    t.step("12:00", NOON + YEAR)
    assert (t.scan(at("12:29") + YEAR), t.scan(at("12:31") + YEAR)) == ([], ["unverified"])
    assert Issue.objects.get().task.name == "job"


@pytest.mark.parametrize(("fast_by", "step"), [(2 * HOUR, 420), (0, -3000)])
def test_a_step_does_not_put_off_an_open_miss_to_the_next_due_time(t, fast_by, step):
    t.send("succeeded", at("08:00") + fast_by, received="08:00", schedule="0 */2 * * *")
    assert t.scan("11:45") == ["missed"]
    t.step("11:52", at("11:52") + step)
    assert t.scan(at("11:54") + step) == ["missed"]


def test_a_step_forward_ends_no_miss_and_no_hang(t):
    t.send("started", "10:30", "killed", every=600)
    t.run("11:20", every=600)
    assert t.scan("12:00") == ["missed", "overrunning"]
    t.step("12:00", "14:00")
    assert t.scan("14:01") == ["missed", "overrunning"]
    assert HistoryEntry.objects.count() == 2


@pytest.mark.parametrize(
    ("shown", "passed", "gaps", "steps"),
    [
        (521, 1, [(100, 520)], [(100, 420)]),
        (521, 421, [(100, 521)], []),  # The machine was suspended.
        (521, 21, [(100, 521)], [(121, 400)]),
    ],
)
def test_a_server_tells_a_step_from_a_stall(db, monkeypatch, shown, passed, gaps, steps):
    recorder = beats.Recorder()
    for now, steady in ((100, 0), (shown, passed)):
        monkeypatch.setattr(beats, "steady_time", lambda steady=steady: steady)
        recorder.beat(now)
    outages = uptime.read_uptime(shown).outages
    assert (list(outages.gaps), list(outages.steps)) == (gaps, steps)


def test_a_fast_host_is_not_missed_after_a_setback_for_a_run_that_overlapped_others(t):
    for state, when, run in [
        ("started", "10:56", "long"),
        ("started", "11:16", "short"),
        ("succeeded", "11:17", "short"),
        ("succeeded", "11:24", "long"),
    ]:
        t.send(state, at(when) + 240, run, when, schedule="*/10 * * * *")
    t.step("11:25", at("11:25") - DAY)
    assert (t.scan(at("11:34") - DAY), t.scan(at("11:36") - DAY)) == ([], ["missed"])


def test_a_long_run_that_fails_after_a_step_forward_outranks_the_runs_since(t):
    """Its host is 50 minutes fast, and gives no `sent_at`."""
    t.send("started", at("11:30") + 3000, "long", "11:30")
    t.step("12:00", NOON + DAY)
    t.send("succeeded", at("12:10") + 3000, "short", at("12:10") + DAY)
    t.send("failed", at("12:20") + 3000, "long", at("12:20") + DAY)
    assert t.scan(at("12:21") + DAY) == ["failing"]


@pytest.mark.parametrize("error", [-3000, -DAY])
def test_a_spool_that_arrives_after_a_setback_ends_the_miss_of_its_lanes(t, error):
    hourly = {"schedule": "0 * * * *"}
    for when in ("08:00", "09:00", "10:00"):
        for partition in ("north", "south"):
            t.run(when, partition=partition, **hourly)
    assert t.scan("11:06") == ["missed"]
    t.step("11:10", at("11:10") + error)
    for partition in ("north", "south"):
        sent = {"sent_at": at("11:15"), "partition": partition, **hourly}
        t.send("succeeded", "11:00", partition, at("11:15") + error, **sent)
    assert t.scan(at("11:16") + error) == []
    assert HistoryEntry.objects.latest("pk").reason == "recovered"


@pytest.mark.parametrize(("is_paused", "issues"), [(False, []), (True, ["failing"])])
def test_a_spool_from_before_a_step_forward_keeps_its_place_among_the_runs(t, is_paused, issues):
    t.run("11:50", host="a")
    t.step("12:00", "14:00")
    failed, sent = ("13:40", "14:01") if is_paused else ("11:40", "12:01")
    t.send("failed", failed, "spooled", "14:01", host="b", sent_at=at(sent))
    assert t.scan("14:02") == issues


def test_a_spooled_failure_is_still_news_after_a_step_forward_of_a_year(t):
    t.step("12:00", NOON + YEAR)
    for state, when in (("failed", "11:40"), ("succeeded", "11:50")):
        t.send(state, when, state, NOON + YEAR + 60, sent_at=at("12:01"))
    t.scan(NOON + YEAR + 120)
    told = HistoryEntry.objects.get(announce=True)
    assert told.note == "It failed once, 22 minutes ago, and has recovered"


def test_a_fast_host_that_seemed_right_is_not_missed_once_truants_clock_is(t):
    def run(when, error):
        fast = {"sent_at": at(when) + 3000, "schedule": "*/15 * * * *"}
        t.send("started", fast["sent_at"], when, at(when) + error, **fast)

    run("09:55", 0)
    t.step("10:00", "10:50")
    run("10:10", 3000)
    t.step("11:05", "10:15")
    assert (t.scan("10:24"), t.scan("10:36")) == ([], ["missed"])


def test_a_setback_finds_the_recent_runs_by_index(t):
    for when in ("01-01 12:00", "11:59"):
        t.run(when, partition="eu")
    with CaptureQueriesContext(connection) as queries:
        t.step("12:00", "11:53")
    assert [run.started_at for run in t.runs()] == [at("11:52"), at("01-01 12:00")]
    if connection.vendor != "sqlite":
        return  # PostgreSQL rightly reads a table this small whole.
    with connection.cursor() as cursor:
        reads = [query["sql"] for query in queries if "runs_attempt" in query["sql"]]
        plans = [
            cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()
            for sql in reads
            if "%s" not in sql
        ]
    scans = {
        step
        for plan in plans
        for *_, step in plan
        if step.startswith(("SCAN a", "SCAN runs_attempt"))
    }
    assert scans == {"SCAN runs_attempt USING INDEX attempt_open"}


@pytest.mark.parametrize("schedule", [{"every": 2 * HOUR}, {"schedule": "0 */2 * * *"}], ids=str)
def test_a_step_does_not_shift_an_open_miss_into_an_outage_that_followed_it(t, schedule):
    t.run("08:00", **schedule)
    t.down("10:06", "10:07")
    assert t.scan("10:08") == ["missed"]
    t.step("11:00", "11:02")
    assert t.scan("11:03") == ["missed"]


@pytest.mark.parametrize(("down", "kind"), [("05:11", "overrunning"), ("05:03", "unverified")])
def test_a_setback_does_not_change_whether_an_outage_explains_an_old_hang(t, down, kind):
    t.send("started", "04:05")
    t.down(down, at(down) + 100)
    assert t.scan("05:06") == [kind]
    t.step("06:55", "06:48")
    assert t.scan("06:49") == [kind]


@pytest.mark.parametrize(("down", "kind"), [("10:08", "missed"), ("09:59", "unverified")])
@pytest.mark.parametrize("schedule", [{"every": DAY}, {"schedule": "0 10 * * *"}], ids=str)
def test_a_setback_does_not_change_whether_an_outage_explains_a_miss(t, schedule, down, kind):
    t.run(at("10:00") - DAY, **schedule)
    t.down(down, at(down) + 100)
    assert t.scan("10:12") == [kind]
    t.step("10:20", "10:13")
    assert t.scan("10:14") == [kind]
    t.step("11:13", "11:20")
    assert t.scan("11:21") == [kind]


@pytest.mark.parametrize(("next_run", "issues"), [("09:05", []), (None, ["missed"])])
def test_a_job_that_starts_early_is_not_taken_to_have_followed_a_step(t, next_run, issues):
    """By Truant's new clock it starts 2 minutes late, which is nearer than 5 minutes early."""
    hourly = {"schedule": "5 * * * *"}
    t.run_by_right_clock("07:00:10", 0, "undated", **hourly)
    t.step("07:50", "07:57")
    t.run_by_right_clock("08:00:10", 420, "undated", **hourly)
    assert t.scan(at("09:04") + 420) == []
    if next_run:
        t.run_by_right_clock(next_run, 420, "undated", **hourly)
    assert t.scan(at("09:11") + 420) == issues


def test_a_report_that_is_repeated_during_a_jump_does_not_lose_its_hosts_clock(t):
    fast = {"host": "web-1", "schedule": "10 * * * *"}
    t.send("started", "04:10", received="03:20", sent_at=at("04:10"), **fast)
    t.step("03:30", at("03:30") + YEAR)
    t.send("started", "04:10", received=at("03:31") + YEAR, sent_at=at("04:21"), **fast)
    t.step(at("03:33") + YEAR, "03:33")
    assert t.scan("04:19") == []


def test_after_a_step_a_worker_with_a_fast_clock_is_not_taken_for_the_scheduler(t):
    t.step("07:21", "07:28")
    fast = {"host": "worker-1", "sent_at": at("08:10"), "schedule": "0 * * * *"}
    t.send("started", "08:10", received="08:07", **fast)
    t.send("succeeded", "08:10", received="08:07", **fast)
    assert (t.scan("09:11"), t.scan("09:13")) == ([], ["missed"])


@pytest.mark.parametrize(
    ("fast_by", "down", "step"), [(3000, "09:58", 2 * HOUR), (0, "10:06", 420)]
)
def test_after_a_setback_an_outage_at_a_filled_due_time_explains_no_miss(t, fast_by, down, step):
    host = {"host": "web-1", "sent_at": at("10:00"), "schedule": "0 */2 * * *"}
    for state in ("started", "succeeded"):
        t.send(state, "10:00", received=at("10:00") - fast_by, **host)
    t.down(down, at(down) + 100)
    assert t.scan("12:10") == ["missed"]
    t.step("12:20", at("12:20") - step)
    assert t.scan(at("12:21") - step) == ["missed"]


def test_a_setback_does_not_announce_an_old_blind_spot_again(t):
    t.override(no_work_threshold=2)
    t.run("05:00", took=600)
    t.run("05:11", took=600)
    for when in ("05:15", "05:25"):
        t.scan(when)
    assert Notice.objects.count() == 1
    t.step("11:00", "09:00")
    t.scan("09:01")
    assert Notice.objects.count() == 1


def test_a_step_that_is_undone_does_not_open_and_end_the_miss_of_a_fast_host(t):
    """Its clock may have been put right, so the run has until 12:05."""
    fast = {"host": "web-1", "sent_at": at("10:00"), "schedule": "0 */2 * * *"}
    for state in ("started", "succeeded"):
        t.send(state, "10:00", received="09:10", **fast)
    t.step("11:40", "11:47")
    assert t.scan("11:48") == []
    t.step("11:49", "11:42")
    assert (t.scan("11:43"), t.scan("12:06")) == ([], ["missed"])


def test_a_miss_that_was_found_during_a_step_outlasts_its_undoing(t):
    """Afterwards the first step seems to excuse the miss, but the job has still not run."""
    t.run("04:14", schedule="14 */2 * * *")
    fast = {"host": "web-1", "sent_at": at("08:14")}
    for state in ("started", "succeeded"):
        t.send(state, "08:14", received=at("06:14") + 40, **fast)
    t.step("07:23", "06:33")
    t.scan("06:34")
    t.step("07:49", "08:39")
    assert t.scan("10:20") == ["unverified"]
    t.step("10:49", "12:49")
    assert "missed" in t.scan("12:50")
    t.step("13:58", "11:58")
    assert "missed" in t.scan("11:59")
