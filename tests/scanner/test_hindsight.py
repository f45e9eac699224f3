"""Every reported failure counts exactly once, whenever Truant looks."""

import random

import pytest

from issues import ledger
from issues.events import Triage
from issues.models import Action, HistoryEntry, Issue
from notifications.maintenance import open_window
from scanner.agenda import Batch
from scanner.worker import judge_batch
from tests.notifications.conftest import channel, pager, rule
from tests.scanner.test_judging_on_events import Site
from tests.support.timeline import at
from truant.actors import TRUANT
from truant.judge.times import as_datetime
from truant.runs.models import Attempt, UnjudgedFailure

STATES = {"F": "failed", "S": "succeeded"}


def spool(t, outcomes, received="12:00", first="11:00", **fields):
    """Delivers one run a minute, all at once. `outcomes` is like "FFS"."""
    events = []
    for minute, outcome in enumerate(outcomes):
        began = at(first) + 60 * minute
        run = {"task": "job", "run_id": str(began), **fields}
        events.append(run | {"state": "started", "occurred_at": began})
        events.append(run | {"state": STATES[outcome], "occurred_at": began + 1})
    t.post(events, received)


def history():
    return [f"{entry.action} {entry.episode}" for entry in HistoryEntry.objects.all()]


def test_a_spooled_failure_makes_an_episode_and_one_message_however_often_it_is_sent(t):
    pages = pager()
    for when in ("12:00", "12:01", "12:02"):
        spool(t, "FS", when, error="disk full")
        assert t.scan(when) == []
    assert (history(), t.task().health) == (["opened 1", "resolved 1"], "ok")
    [message], [event] = t.messages(), t.events()
    assert message["title"] == "Failed and recovered: job in shop"
    assert message["items"][0]["seen"] == "It failed once, 59 minutes ago, and has recovered"
    assert (event["action"], event["reason"], event["in_hindsight"]) == (
        "resolved", "recovered", True,
    )  # fmt: skip
    assert event["issue"]["details"]["error"] == "disk full"
    assert t.messages(pages) == []
    assert not UnjudgedFailure.objects.exists()


def test_a_failure_that_arrives_after_the_success_was_judged(t):
    t.run("11:30")
    t.scan("11:31")
    t.send("failed", "11:00", received="12:00")
    assert (t.scan("12:01"), len(t.messages())) == ([], 1)


@pytest.mark.parametrize(
    ("threshold", "outcomes", "episodes"),
    [(1, "FSFSFFS", 3), (2, "FSFS", 0), (2, "FSFFSFS", 1), (3, "SFFFS", 1)],
)
def test_each_streak_that_reaches_the_threshold_is_an_episode(t, threshold, outcomes, episodes):
    t.override(failure_threshold=threshold)
    spool(t, outcomes)
    t.scan("12:00")
    assert (len(history()), len(t.events())) == (2 * episodes, min(episodes, 1))


@pytest.mark.parametrize(("threshold", "in_hindsight"), [(1, [False, False]), (2, [True])])
def test_failures_that_were_judged_are_counted_but_not_told_again(t, threshold, in_hindsight):
    t.override(failure_threshold=threshold)
    spool(t, "F", "11:00:30")
    t.scan("11:00:30")
    spool(t, "FFS")
    t.scan("12:00")
    assert [event["in_hindsight"] for event in t.events()] == in_hindsight
    assert history() == ["opened 1", "resolved 1"]


def test_a_past_episode_comes_before_a_current_one_and_after_one_that_ends(t):
    spool(t, "FSF")
    assert t.scan("12:00") == ["failing"]
    spool(t, "SFS", "13:00", first="12:30")
    assert t.scan("13:00") == []
    assert history() == [
        *("opened 1", "resolved 1", "reopened 2", "resolved 2", "reopened 3", "resolved 3")
    ]
    assert [(event["action"], event["in_hindsight"]) for event in t.events()] == [
        *(("resolved", True), ("reopened", False), ("resolved", False), ("resolved", True))
    ]


def test_nothing_is_called_recovered_while_the_task_is_still_failing(t):
    t.run("10:00", "failed")
    t.scan("10:01")
    spool(t, "SFSF")
    assert (t.scan("12:00"), len(t.messages())) == (["failing"], 1)
    assert "Meanwhile: It failed once, 58 minutes ago" in HistoryEntry.objects.last().note


@pytest.mark.parametrize(
    ("triage", "told"), [(None, True), (Action.RESOLVED, True), (Action.IGNORED, False)]
)
def test_a_past_failure_in_one_lane_is_told_while_another_is_failing(t, triage, told):
    pages = pager()
    t.run("10:00", "failed", partition="x")
    t.scan("10:01")
    if triage:
        ledger.triage({Issue.objects.get().pk: None}, Triage(triage, "ada"), t.at("10:02"))
        t.scan("10:03")
    paged = len(t.messages(pages))
    spool(t, "FSFS", partition="y")
    assert t.scan("12:00") == t.scan("12:01") == ([] if triage else ["failing"])
    news = [(e["action"], e["reason"], e["in_hindsight"]) for e in t.events()[1:]]
    assert (news, len(t.messages(pages))) == ([("reopened", "meanwhile", True)] * told, paged)
    assert all("in partition y" in event["note"] for event in t.events()[1:])
    if not triage:
        message = t.messages()[-1]
        assert message["title"] == "Failed and recovered in another lane: job in shop"
        assert "in partition y, 57 minutes ago, and has" in message["items"][0]["seen"]
        t.run("12:02", partition="x")
        assert (t.scan("12:03"), t.events()[-1]["reason"]) == ([], "recovered")


@pytest.mark.parametrize(("resolved_at", "messages"), [("10:30", 2), ("11:30", 1)])
def test_a_further_failure_after_a_person_resolved_is_told_though_it_is_over(
    t, resolved_at, messages
):
    t.run("10:00", "failed")
    t.scan("10:01")
    ledger.triage({Issue.objects.get().pk: None}, Triage(Action.RESOLVED, "ada"), t.at(resolved_at))
    spool(t, "FS")
    assert (t.scan("12:00"), len(t.messages())) == ([], messages)


def hosts_run(t, hour, **outcomes):
    """Host b starts after host a has ended, so only lanes keep its success from clearing a's."""
    for number, host in enumerate("ab"):
        began = at(f"{hour}:00") + 10 * number
        t.run(began, outcomes.get(host, "succeeded"), host=host, schedule="0 * * * *")


@pytest.mark.parametrize("looks_in_between", [False, True])
def test_a_failure_of_an_expected_host_is_told_once_and_only_that_host_ends_it(t, looks_in_between):
    for hour in (10, 11, 12):
        hosts_run(t, hour)
        assert t.scan(f"{hour}:01") == []
    hosts_run(t, 13, a="failed")
    if looks_in_between:
        assert t.scan("13:01") == ["failing"]
    hosts_run(t, 14)
    assert (t.scan("14:01"), t.scan("14:02")) == ([], [])
    assert history() == ["opened 1", "resolved 1"]
    assert len(t.events()) == 1 + looks_in_between
    assert Issue.objects.get().cleared_at.timestamp() > at("14:00")


@pytest.mark.parametrize("looks_in_between", [False, True])
def test_a_success_that_began_before_the_failure_ended_is_not_its_recovery(t, looks_in_between):
    t.send("started", "11:00", "b", host="b")
    t.run("11:00", "failed", host="a")
    t.send("succeeded", "11:00:04", "b", host="b")
    if looks_in_between:
        assert t.scan("11:01") == ["failing"]
    t.run("11:30", host="c")
    assert (t.scan("11:31"), history()) == ([], ["opened 1", "resolved 1"])
    assert len(t.events()) == 1 + looks_in_between


def test_a_failure_of_over_a_day_ago_is_recorded_but_not_announced(t):
    spool(t, "FS", "03-02 11:30")
    t.scan("03-02 11:30")
    assert (history(), t.messages()) == (["opened 1", "resolved 1"], [])


@pytest.mark.parametrize("fields", [{}, {"final": False}])
def test_an_attempt_whose_retry_succeeded_is_no_failure(t, fields):
    t.send("failed", "11:00", **fields)
    t.send("succeeded", "11:01", attempt=2)
    assert (t.scan("12:00"), history()) == ([], [])
    assert not UnjudgedFailure.objects.exists()


@pytest.mark.parametrize(("success", "messages"), [("11:30", 0), ("12:30", 1)])
def test_a_retry_that_never_came_counts_if_it_was_overdue_by_the_next_success(t, success, messages):
    t.send("failed", "11:00", final=False)
    t.scan("11:01")
    t.run(success)
    assert (t.scan("13:00"), len(t.messages())) == ([], messages)


def test_a_run_in_which_every_item_failed_counts(t):
    t.send("progress", "11:00", items_failed=3)
    t.scan("11:01")
    t.send("succeeded", "11:02")
    t.run("11:03")
    assert (t.scan("12:00"), len(t.messages())) == ([], 1)


def test_failures_stored_before_an_upgrade_stay_buried_even_if_sent_again(t):
    spool(t, "FS")
    UnjudgedFailure.objects.all().delete()
    spool(t, "FS", "12:01")
    assert (t.scan("12:02"), history()) == ([], [])


def test_an_ignored_issue_stays_quiet(t):
    t.run("10:00", "failed")
    t.scan("10:01")
    ledger.triage({Issue.objects.get().pk: None}, Triage(Action.IGNORED, "ada"), t.at("10:02"))
    spool(t, "SFS")
    t.scan("12:00")
    assert Issue.objects.values_list("status", "episode").get() == ("ignored", 2)
    assert len(t.messages()) == 1


def test_rules_take_it_as_a_failure_and_a_maintenance_window_swallows_it(t):
    rule(failures := channel("failures"), recoveries=False, min_severity="warning")
    rule(worst := channel("worst"), min_severity="critical")
    spool(t, "FS")
    t.scan("12:00")
    open_window("shop", 600, t.at("12:30"), TRUANT)
    spool(t, "FS", "12:35", first="12:31")
    t.scan("12:35")
    t.scan("13:00")
    assert [len(t.messages(to)) for to in (failures, worst)] == [1, 0]


def test_two_evaluations_side_by_side_record_it_once(db):
    site = Site()
    site.send("succeeded", "11:30", "b", received="12:00")
    site.work_for(5)
    site.send("failed", "11:00", "a", received="12:00")

    def overtake(questions, now):
        site.work_for(5)
        return {}

    judge_batch(Batch([site.task().pk], []), site.lease, as_datetime(site.now), overtake)
    site.work_for(5)
    assert history() == ["opened 1", "resolved 1"]


@pytest.mark.parametrize("seed", range(8))
def test_each_streak_is_in_history_once_whenever_truant_looks(t, seed):
    chance = random.Random(seed)
    threshold = chance.randint(1, 2)
    t.override(failure_threshold=threshold)
    outcomes = "".join(chance.choices("FS", k=20)) + "S"
    for count in range(1, len(outcomes) + 1):
        if count == len(outcomes) or chance.random() < 0.4:
            spool(t, outcomes[:count], now := at("11:00") + 60 * count)
            t.scan(now)
    streaks = sum(len(streak) >= threshold for streak in outcomes.split("S"))
    episodes = sum(Issue.objects.values_list("episode", flat=True))
    assert episodes + HistoryEntry.objects.filter(action=Action.COMMENTED).count() == streaks


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("outcomes", ["FSF", "SFS", "FS", "SF", "FFSSF", "SFSFS"])
def test_of_undated_endings_under_one_id_the_last_received_counts(t, outcomes, together):
    events = [
        {"task": "job", "run_id": "r", "state": STATES[outcome], "message": f"ending {number}"}
        for number, outcome in enumerate(outcomes)
    ]
    for second, batch in enumerate([events] if together else events):
        t.post(batch, at("12:00") + second)
    assert t.scan("12:01") == ["failing"] * (outcomes[-1] == "F")
    assert len(history()) == (outcomes[-1] == "F")
    assert Attempt.objects.get().message == events[-1]["message"]
