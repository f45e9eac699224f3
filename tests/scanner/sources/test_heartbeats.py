"""What a stopped heartbeat is called, and which tasks it excuses."""

import pytest
import time_machine

from issues.models import HistoryEntry, Issue
from scanner.lanes.shown import lanes_named_by
from tests.dashboard.callers import signed_in, user_in
from tests.support.timeline import Timeline, at
from truant.runs.models import Lane


@pytest.fixture
def t(db):
    return Timeline()


def beat(t, host, first, last, task=None, **fields):
    """One tick a minute, between these minutes past noon."""
    tick = {"task": task or f"beat-{host}", "state": "succeeded", "host": host, "scheduler": True}
    for minute in range(first, last + 1):
        when = at("12:00") + 60 * minute
        t.post([tick | fields | {"run_id": f"{host}-{minute}", "occurred_at": when}], when)


def job(t, name, when="12:00:01", **fields):
    t.run(when, task=name, schedule="*/5 * * * *", **fields)


def missed():
    issues = Issue.objects.filter(kind="missed", holds=True)
    return sorted(issues.values_list("task__name", flat=True))


def announced():
    return [e.note for e in HistoryEntry.objects.filter(issue__kind="scheduler_stopped")]


def test_a_stopped_heartbeat_excuses_only_the_tasks_that_may_depend_on_it(t):
    beat(t, "a", 0, 0)
    beat(t, "b", 0, 20)
    for host in ("a", "b", "c"):
        job(t, f"on-{host}", host=host)
    job(t, "no-host")
    for name in ("ran-since", "by-hand"):
        job(t, name, host="a")
        job(t, name, "12:05", host="a", scheduled=name == "ran-since")
    for when in ("12:20:01", "12:20:02"):
        t.scan(when)
        assert missed() == ["on-b", "ran-since"]
    assert announced() == ['The heartbeat "beat-a" on host a last ticked 20 minutes ago']
    assert t.task("on-a").health == t.task("no-host").health == "unknown"


def test_a_further_heartbeat_that_stops_is_announced_and_excuses_its_tasks(t):
    beat(t, "a", 0, 0)
    beat(t, "b", 0, 5)
    job(t, "on-b", "12:05:01", host="b")
    assert t.scan("12:06") == t.scan("12:30") == t.scan("12:31") == ["scheduler_stopped"]
    assert [note.partition(". ")[2] for note in announced()] == [
        "",
        'Also stopped: "beat-b" on host b',
    ]


@pytest.mark.parametrize("another_stays_stopped", [False, True])
def test_a_heartbeat_that_returns_gives_only_its_own_tasks_time_to_catch_up(
    t, another_stays_stopped
):
    beat(t, "a", 0, 0)
    if another_stays_stopped:
        beat(t, "c", 0, 0)
    job(t, "on-a", host="a")
    job(t, "on-b", "12:05:01", host="b")
    seen = {}
    for minute in range(5, 21):
        for host in "ab" if minute >= 14 else "b":
            beat(t, host, minute, minute)
        t.scan(at("12:00:30") + 60 * minute)
        seen |= {name: minute for name in missed() if name not in seen}
    assert seen == {"on-b": 15, "on-a": 20}


def beat_on_hosts(t, until, fields, **hosts):
    """One heartbeat task, judged each minute. Each host is given with the minutes of its ticks."""
    for minute in range(until + 1):
        for host in (host for host, minutes in hosts.items() if minute in minutes):
            beat(t, host, minute, minute, task="beat", **fields)
        t.scan(at("12:00:30") + 60 * minute)


@pytest.mark.parametrize("declared", [{}, {"every": 60}, {"schedule": "* * * * *"}])
def test_one_of_two_hosts_that_send_one_heartbeat_stops(t, declared):
    for host in "ab":
        job(t, f"on-{host}", host=host)
    beat_on_hosts(t, 11, declared, a=range(3), b=range(12))
    assert announced() == ['The heartbeat "beat" on host a last ticked 3 minutes ago']
    assert missed() == ["on-b"]
    beat(t, "a", 12, 12, task="beat", **declared)
    t.scan("12:12:30")
    assert announced()[1:] == ["Recovered"]


def test_every_host_that_has_stopped_is_shown_so(t):
    beat_on_hosts(t, 7, {}, a=range(3), b=range(4), c=range(8))
    assert [lane.name for lane in lanes_named_by(Issue.objects.get())] == ["a", "b"]


def test_forgetting_a_host_ends_its_stopped_heartbeat_and_is_no_recovery(t):
    beat_on_hosts(t, 6, {}, a=range(3), b=range(7))
    with time_machine.travel(at("12:06:40"), tick=False):
        browser = signed_in(user_in("admin"))
        page = browser.get(Issue.objects.get().get_absolute_url())
        address = f"/tasks/{t.task('beat').pk}/lanes/forget/"
        assert address in page.text
        assert [lane.name for lane in page.context["forgettable"]] == ["a"]
        browser.post(address, {"lane": "host:a", "issue": Issue.objects.get().pk})
    assert t.scan("12:06:50") == []
    assert HistoryEntry.objects.last().reason == "lane_forgotten"


@pytest.mark.parametrize(
    "pods",
    [
        {"old": range(4), "new": range(4, 9), "newer": range(10, 15)},
        {"old": range(7), "new": range(3, 12), "newer": range(11, 18)},
        {"a": range(5), "b": range(6), "c": range(4, 18), "d": range(6, 18)},
        {"a": [0, 1, 2, 8, 9], "b": [3, 4, 10, 11, 12, 13], "c": [5, 6, 7, 14]},
    ],
)
def test_pods_that_replace_each_other_or_take_turns_raise_nothing(t, pods):
    beat_on_hosts(t, max(map(max, pods.values())), {"every": 60}, **pods)
    assert announced() == []
    expected = [lane.name for lane in Lane.objects.all() if lane.is_learned]
    assert set(expected) <= {"c", "d"}


@pytest.mark.parametrize(
    ("first", "second_until", "is_announced"),
    [
        ("db-east1", 15, True),
        ("db-east1", 10, True),
        ("beat-7d9f8c6b5d-x2kqp", 15, False),
        ("3f2a9c1b7e40", 15, False),
    ],
)
def test_a_host_that_joins_does_not_hide_that_a_machine_died(t, first, second_until, is_announced):
    hosts = {first: range(10), "second": range(second_until), "joins": range(9, 15)}
    beat_on_hosts(t, 14, {"every": 60}, **hosts)
    assert any(f"on host {first} " in note for note in announced()) == is_announced


@time_machine.travel(at("12:20:02"), tick=False)
def test_the_diagnosis_does_not_blame_another_hosts_heartbeat(t):
    beat(t, "a", 0, 0)
    beat(t, "b", 0, 20)
    job(t, "on-b", host="b")
    job(t, "on-a", state="failed", host="a")
    t.scan("12:20:01")
    browser = signed_in(user_in("viewer"))
    missed, failing = (
        browser.get(Issue.objects.get(kind=kind).get_absolute_url()).context
        for kind in ("missed", "failing")
    )
    ticking = missed["diagnosis"].checks[0]
    assert (ticking.answer, missed["cause"]) == ("ok", None)
    assert '"beat-a" on host a' in ticking.finding
    assert failing["cause"] and not failing["diagnosis"].checks
