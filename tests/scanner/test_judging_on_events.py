"""Judging only on requests and deadlines keeps the ledger as a full pass would make it."""

import os
from datetime import timedelta

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from issues import ledger
from issues.events import Triage
from issues.freshness import scan_overdue
from issues.models import Action, BlindSpot, HistoryEntry, Issue
from issues.retirement import retire_tasks
from scanner import agenda, scan
from scanner.agenda import Agenda
from scanner.clock_setback import mend_clock_setback
from scanner.lanes.forgetting import forget_lanes
from scanner.lanes.shown import lanes_of
from scanner.scan import run_pass, run_sweep
from scanner.sources.catalog import CatalogSnapshot, Observed
from scanner.sources.reports.completion import ask_nothing
from scanner.vouching import vouch_for_ledger
from scanner.worker import judge_batch
from tests.support.timeline import FOR_EVER, Timeline, at
from truant.actors import TRUANT, Actor, Via
from truant.catalog.judgement_requests import JudgementRequest
from truant.catalog.models import Override, Service, Task
from truant.catalog.operations import unretire_tasks
from truant.catalog.override_order import save_overrides
from truant.db.leases import take
from truant.db.models import Lease
from truant.judge.times import as_datetime
from truant.runs.models import Uptime

pytestmark = pytest.mark.django_db
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 100)) // 4


@pytest.fixture(autouse=True)
def judging_takes_no_time(monkeypatch):
    monkeypatch.setattr(CatalogSnapshot, "age", 0)


class Crash(Exception):
    pass


class Site(Timeline):
    """A timeline with a worker, which is restarted between any two batches."""

    def __init__(self):
        super().__init__()
        self.now, self.is_down = at("12:00"), False
        self.lease = take("worker", force=True)

    def judge_one_batch(self, crash=False):
        with Agenda().next_batch(self.now) as batch:
            if batch:
                judge_batch(batch, self.lease, as_datetime(self.now), ask_nothing)
            if crash:
                raise Crash
        return batch

    def work_for(self, seconds):
        """Wakes only for requests, and just after each stored deadline."""
        end = self.now + seconds
        while True:
            while self.judge_one_batch() or JudgementRequest.objects.exists():
                pass
            if self.now == end:
                return
            rows = [*Task.objects.values_list("judge_at"), *Service.objects.values_list("judge_at")]
            self.now = min([end, *(moment + 0.001 for (moment,) in rows if moment)])

    def kinds(self):
        return sorted(Issue.objects.filter(status="open").values_list("kind", flat=True))

    # What can happen.

    def report(self, task, state, run_id, fields):
        if not self.is_down:
            self.send(state, self.now, run_id, task=task, **DECLARED[task], **fields)

    def report_by_wrong_clock(self, task, state, run_id, offset):
        clock = dict.fromkeys(["occurred_at", "sent_at"], self.now + offset)
        self.report(task, state, run_id, clock)

    def set_clock_back(self, seconds):
        if not self.is_down:
            self.down(self.now)
            self.now -= seconds
            mend_clock_setback(self.now)
            Uptime.objects.create(began=self.now, until=FOR_EVER)

    def run_side_by_side(self, kind, names):
        """They ran at the last two due times, and their reports arrive only now."""
        for ago in () if self.is_down else (300, 0):
            for name in names:
                began, fields = self.now - ago, {kind: name, **DECLARED["often"]}
                self.send("succeeded", began, f"{name}{began}", self.now, task="often", **fields)

    def forget_a_lane(self):
        for task in Task.objects.filter(name="often"):
            lanes = [lane for lane in lanes_of([task.pk])[task.pk] if not lane.listed]
            wanted = [(lane.kind, lane.name) for lane in lanes[:1]]
            forget_lanes(task, wanted, as_datetime(self.now), Actor("oncall", Via.COMMAND))

    def choose_hosts(self, hosts):
        override = Override.objects.filter(task="often").first() or Override(task="often")
        override.hosts = hosts
        save_overrides([override], as_datetime(self.now), TRUANT)

    def deliver_late(self, task, run_id):
        if not self.is_down:
            self.send("failed", self.now - 100, f"late-{run_id}", self.now, task=task)

    def read_queue(self, waited, failed):
        if not self.is_down:
            self.queue(self.now, oldest_pending_seconds=waited, failed_total=failed)

    def configure(self, task, thresholds, enabled):
        override = Override.objects.filter(task=task).first() or Override(task=task)
        override.thresholds, override.enabled = thresholds, enabled
        save_overrides([override], as_datetime(self.now), TRUANT)

    def triage(self, action):
        now = as_datetime(self.now)
        issues = dict.fromkeys(Issue.objects.values_list("pk", flat=True))
        ledger.triage(issues, Triage(action, "oncall", until=now + timedelta(minutes=7)), now)

    def retire(self, task, retired):
        change = retire_tasks if retired else unretire_tasks
        change(Task.objects.filter(name=task), as_datetime(self.now), TRUANT)

    def stop_or_start_server(self):
        if self.is_down:
            Uptime.objects.create(began=self.now, until=FOR_EVER)
        else:
            self.down(self.now)
        self.is_down = not self.is_down

    def crash_worker(self):
        with pytest.raises(Crash):
            self.judge_one_batch(crash=True)


def stored():
    return (
        list(Issue.objects.order_by("pk").values()),
        HistoryEntry.objects.count(),
        list(Task.objects.order_by("pk").values("retired_at", *Observed._fields[:-1])),
        list(Service.objects.values("retired_at", "last_tick")),
        set(BlindSpot.objects.values_list("text", flat=True)),
    )


DECLARED = {
    "often": {"every": 300},
    "rare": {"schedule": "15 */2 * * *"},
    "unscheduled": {},
    "heartbeat": {"every": 60, "scheduler": True},
}
TASKS = st.sampled_from(list(DECLARED))
SPANS = st.sampled_from([45.0, 400.0, 2000.0])
FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "attempt": st.integers(1, 2),
        "partition": st.sampled_from("xy"),
        "host": st.sampled_from("pq"),
        "items_processed": st.integers(0, 2),
        "final": st.booleans(),
    },
)
THRESHOLDS = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["missed_after", "overrun_after", "stalled_after", "deadline"], SPANS),
        **dict.fromkeys(["silent_after", "streak_lookback", "window", "min_duration"], SPANS),
        **dict.fromkeys(["max_attempts", "skip_threshold", "no_work_threshold"], st.integers(1, 2)),
        "require_completion": st.booleans(),
    },
)
STATES = st.sampled_from(["started", "progress", "succeeded", "failed", "skipped", "committed"])
OFFSETS = st.sampled_from([-7200, 3000])
REPORT = st.tuples(st.just("report"), TASKS, STATES, st.sampled_from("abcdef"), FIELDS)
EVENT = st.one_of(
    *(REPORT.map(tuple) for _ in range(5)),
    st.tuples(st.just("report_by_wrong_clock"), TASKS, STATES, st.sampled_from("ag"), OFFSETS),
    st.tuples(st.just("set_clock_back"), SPANS),
    st.tuples(st.just("deliver_late"), TASKS, st.sampled_from("ab")),
    st.tuples(st.just("read_queue"), st.sampled_from([0, 900]), st.integers(0, 3)),
    st.tuples(st.just("configure"), st.just("*") | TASKS, THRESHOLDS, st.integers(0, 5).map(bool)),
    st.tuples(
        st.just("triage"),
        st.sampled_from([Action.RESOLVED, Action.SNOOZED, Action.IGNORED, Action.REOPENED]),
    ),
    st.tuples(
        st.just("run_side_by_side"),
        st.sampled_from(["host", "partition"]),
        st.sampled_from(["pq", "q", "qxy"]),
    ),
    st.tuples(st.just("forget_a_lane")),
    st.tuples(st.just("choose_hosts"), st.sampled_from(["auto", "any", ["p", "z"]])),
    st.tuples(st.just("retire"), TASKS, st.booleans()),
    st.tuples(st.sampled_from(["stop_or_start_server", "crash_worker"])),
)
PAUSES = st.sampled_from([0, 3, 31, 97, 211, 433, 1009, 4001])


@pytest.mark.end_to_end
@settings(max_examples=EXAMPLES)
@given(THRESHOLDS, st.lists(st.tuples(EVENT, PAUSES), min_size=8, max_size=16))
def test_a_full_pass_finds_nothing_that_the_worker_has_left_undone(thresholds, story):
    with transaction.atomic():
        site = Site()
        site.configure("*", thresholds, True)
        for (what, *arguments), pause in story:
            getattr(site, what)(*arguments)
            if pause:
                site.work_for(pause)
                by_events = stored()
                with transaction.atomic():
                    run_pass(site.lease, as_datetime(site.now))
                    assert stored() == by_events
                    transaction.set_rollback(True)
        transaction.set_rollback(True)


def test_a_miss_is_found_at_its_deadline_and_nothing_is_judged_before():
    site = Site()
    site.report("often", "started", "a", {})
    site.report("often", "succeeded", "a", {})
    site.work_for(599)
    assert (site.kinds(), site.task("often").judge_at) == ([], at("12:10"))
    assert site.judge_one_batch() is None
    site.work_for(60)
    assert site.kinds() == ["missed"]
    assert HistoryEntry.objects.get().at.timestamp() == pytest.approx(at("12:10"), abs=0.01)


def test_a_lane_is_missed_at_its_own_deadline_and_forgetting_it_is_judged_at_once():
    site = Site()
    site.run_side_by_side("host", "pq")
    site.work_for(300)
    site.run_side_by_side("host", "q")
    site.work_for(299)
    assert site.kinds() == []
    site.work_for(5)
    assert site.kinds() == ["missed"]
    site.forget_a_lane()
    site.work_for(0)
    assert site.kinds() == []


def test_only_good_news_about_a_healthy_task_leaves_the_worker_asleep():
    site = Site()

    def is_urgent(state, run_id, **fields):
        site.report("unscheduled", state, run_id, fields)
        urgent = JudgementRequest.objects.get().urgent
        site.work_for(5)
        return urgent

    assert is_urgent("succeeded", "first of all")
    assert not is_urgent("started", "a")
    assert not is_urgent("succeeded", "a")
    assert is_urgent("succeeded", "b", items_failed=3)
    assert is_urgent("succeeded", "recovery")
    assert is_urgent("skipped", "c")
    assert is_urgent("failed", "d")


def test_a_failure_is_judged_ahead_of_a_change_of_settings_that_concerns_every_task(monkeypatch):
    monkeypatch.setattr(agenda, "BATCH", 2)
    site = Site()
    for number in range(9):
        site.send("succeeded", site.now, task=f"task-{number}")
    site.now += 10
    site.configure("*", {"missed_after": 60}, True)
    batches, work = [], Agenda()
    JudgementRequest.objects.exclude(task_ids=None).delete()
    for turn in range(7):
        if turn == 2:
            site.send("failed", site.now, "late", task="task-8")
        with work.next_batch(site.now) as batch:
            batches.append(batch and batch.task_ids)
    assert batches[2] == [site.task("task-8").pk]
    assert [len(ids or ()) for ids in batches] == [2, 2, 1, 2, 2, 1, 0]
    assert not JudgementRequest.objects.exists()


def test_urgent_work_without_end_leaves_turns_for_the_rest(monkeypatch):
    monkeypatch.setattr(agenda, "_LONGEST_URGENT_STREAK", 0)
    site = Site()
    site.send("succeeded", site.now, task="quiet")
    site.work_for(5)
    site.send("started", site.now, "next", task="quiet")
    batches, work = [], Agenda()
    for number in range(3):
        site.send("failed", site.now, f"run-{number}", task="noisy")
        with work.next_batch(site.now) as batch:
            batches.append(batch.task_ids)
    noisy, quiet = site.task("noisy").pk, site.task("quiet").pk
    assert batches == [[noisy], [quiet], [noisy]]


def test_a_slow_sweep_keeps_a_blind_spot_that_the_worker_raised_meanwhile(monkeypatch):
    site = Site()
    site.override("*", silent_after=60)
    site.read_queue(0, 0)
    site.work_for(30)
    began = site.now

    def meanwhile(questions, now):
        site.work_for(200)
        assert BlindSpot.objects.exists()
        monkeypatch.setattr(CatalogSnapshot, "age", 200)
        return {}

    monkeypatch.setattr(scan, "ask_nothing", meanwhile)
    run_sweep(site.lease, as_datetime(began))
    assert site.now == began + 200
    assert BlindSpot.objects.exists()


def test_a_timer_that_stops_makes_the_scan_overdue_after_three_intervals():
    stopped = as_datetime(at("12:00"))
    for name in ("timer", "sweep"):
        Lease.objects.create(name=name, succeeded=stopped.timestamp())
    overdue = []
    for seconds in (0, 89, 91):
        vouch_for_ledger(now := stopped + timedelta(seconds=seconds))
        overdue.append(bool(scan_overdue(now)))
    assert overdue == [False, False, True]


def test_an_evaluation_that_was_overtaken_writes_nothing():
    """The slow one saw a failure. Meanwhile the task succeeded and was judged again."""
    site = Site()
    site.report("unscheduled", "failed", "a", {})

    def overtake(questions, now):
        site.now += 5
        site.report("unscheduled", "succeeded", "b", {})
        site.work_for(5)
        return {}

    batch = agenda.Batch([site.task("unscheduled").pk], [])
    assert not judge_batch(batch, site.lease, as_datetime(site.now), overtake)
    assert (site.kinds(), site.task("unscheduled").health) == ([], "ok")
    assert JudgementRequest.objects.get().task_ids == batch.task_ids


def test_the_statements_for_one_report_do_not_depend_on_the_size_of_the_fleet(
    django_assert_max_num_queries,
):
    site = Site()
    for number in range(30):
        site.send("failed", site.now, task=f"task-{number}")
    site.work_for(5)
    site.report("unscheduled", "failed", "a", {})
    with django_assert_max_num_queries(36):
        assert site.judge_one_batch().task_ids == [site.task("unscheduled").pk]
    assert site.kinds() == ["failing"] * 31


def test_the_worker_gives_up_a_hung_run_and_judges_it_again_when_it_shows_progress():
    site = Site()
    site.report("unscheduled", "started", "hung", {})
    for state, run_id, kinds in [
        ("started", "later", ["overrunning"]),
        ("succeeded", "later", []),
        ("progress", "hung", ["overrunning"]),
    ]:
        site.work_for(3601 if state == "started" else 5)
        site.report("unscheduled", state, run_id, {})
        site.work_for(5)
        assert site.kinds() == kinds
