"""Chains of rules, acknowledgements, and the time to come back after maintenance."""

import re
import time
from datetime import timedelta
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from issues import ledger
from issues.events import Triage
from issues.models import Action, Issue
from notifications.maintenance import open_window
from notifications.models import Channel, MaintenanceWindow
from notifications.notifier import Notifier
from scanner.jobs import WORKER_LEASE
from scanner.worker import Worker
from tests.factories import NOON, ServiceFactory, TaskFactory
from tests.notifications.conftest import channel, pager, route, rule
from tests.support.processes import wait_until
from tests.support.timeline import Timeline
from truant.actors import TRUANT
from truant.catalog.models import Task
from truant.db.leases import take
from truant.db.models import Lease
from truant.judge.kinds import Kind

pytestmark = pytest.mark.django_db
ACK, UNACK = Action.ACKNOWLEDGED, Action.UNACKNOWLEDGED


def end_by_hand(service):
    call_command("maintenance", service, "--end", stdout=StringIO())


def act(world, task, step):
    """Without routing, as when no worker runs."""
    if step == "fail":
        world.fail(task, routed=False)
    elif step == "clear":
        world.clear(task, routed=False)
    elif step == "window":
        open_window("shop", 1200, world.now, TRUANT)
    elif step == "end window":
        end_by_hand("shop")
    elif step == "delete window":
        MaintenanceWindow.objects.all().delete()
    else:
        until = world.now + timedelta(minutes=20)
        ledger.triage({task.issues.get().pk: None}, Triage(step, "ann", until=until), world.now)


CHAINS = {
    "nobody answers": (
        {0: "fail", 40: "clear"},
        "0 opened, 40 recovered",
        "15 opened, 40 recovered",
    ),
    "it recovers in time": ({0: "fail", 14: "clear"}, "0 opened, 14 recovered", ""),
    "acknowledged in time": (
        {0: "fail", 14: ACK, 40: "clear"},
        "0 opened, 14 acknowledged, 40 recovered",
        "",
    ),
    "acknowledged late": (
        {0: "fail", 20: ACK},
        "0 opened, 20 acknowledged",
        "15 opened, 20 acknowledged",
    ),
    "an undo keeps the clock": (
        {0: "fail", 5: ACK, 6: UNACK},
        "0 opened, 5 acknowledged, 6 unacknowledged",
        "15 opened",
    ),
    "an undo releases what is overdue": (
        {0: "fail", 5: ACK, 30: UNACK},
        "0 opened, 5 acknowledged, 30 unacknowledged",
        "30 opened",
    ),
    "resolved": ({0: "fail", 5: Action.RESOLVED}, "0 opened", ""),
    "ignored, then reopened": (
        {0: "fail", 5: Action.IGNORED, 20: Action.REOPENED},
        "0 opened",
        "35 opened",
    ),
    "a snooze ends": ({0: "fail", 5: Action.SNOOZED, 25: "fail"}, "0 opened, 25 woke", "40 woke"),
    "a new episode": (
        {0: "fail", 1: ACK, 2: "clear", 10: "fail"},
        "0 opened, 1 acknowledged, 2 recovered, 10 reopened",
        "25 reopened",
    ),
    "a new episode with no recovery seen": (
        {0: "fail", 1: ACK, 20: "fail"},
        "0 opened, 1 acknowledged, 20 unacknowledged",
        "35 opened",
    ),
    "flapping settles on the problem": (
        {minute: "clear" if minute % 2 else "fail" for minute in range(9)},
        "0 opened, 1 recovered, 2 reopened, 3 recovered, 4 reopened, 5 recovered, 6 flapping",
        "23 flapping",
    ),
    "it begins in a window": ({0: "window", 1: "fail"}, "20 opened", "35 opened"),
    "which is ended": ({0: "window", 1: "fail", 5: "end window"}, "5 opened", "20 opened"),
    "or deleted": ({0: "window", 1: "fail", 5: "delete window"}, "5 opened", "20 opened"),
    "a window opens later": ({0: "fail", 5: "window"}, "0 opened", "25 opened"),
    "acknowledged in a window": (
        {0: "fail", 1: "window", 2: ACK},
        "0 opened, 2 acknowledged",
        "",
    ),
}


@pytest.mark.parametrize(("steps", "first", "second"), CHAINS.values(), ids=CHAINS)
def test_what_each_step_of_a_chain_hears_and_when(world, steps, first, second):
    task, heard = TaskFactory(), {channel("first"): [], (late := channel("second")): []}
    rule(late, after=900)
    for minute in range(45):
        if minute in steps:
            act(world.at(minute), task, steps[minute])
        if world.wait_until(minute):
            for one, news in heard.items():
                news += [f"{minute} {message[0].split()[0]}" for message in world.heard(one)]
    assert [", ".join(news) for news in heard.values()] == [first, second]
    assert not world.wait_until(600)


def test_history_that_waited_is_told_in_order_and_escalates_nothing_that_is_over(world):
    task, first = TaskFactory(), channel("first")
    rule(second := channel("second"), after=900)
    for minute, step in {0: "fail", 20: ACK, 30: "clear"}.items():
        act(world.at(minute), task, step)
    route()
    (message,) = world.news(first)
    events = [(event["action"], event["by"]) for event in message.message["events"]]
    assert events == [("opened", None), ("acknowledged", "ann"), ("resolved", None)]
    assert world.news(second) == []


def test_an_acknowledgement_reaches_the_incident_and_stops_reminders(world):
    rule(pages := pager(), remind_every=600, cooldown=300)
    world.fail(task := TaskFactory(name="a"))
    world.at(1).triage(task, ACK)
    world.wait_until(60)
    opened, taken = (row.message for row in world.news(pages))
    assert (opened["acknowledged_by"], taken["acknowledged_by"]) == ("", "admin")
    assert (taken["incident"], taken["closes"]) == (opened["incident"], False)
    assert taken["title"] == "Acknowledged by admin: a in shop"
    world.triage(task, UNACK)
    world.wait_until(70)
    assert world.heard(pages) == [["unacknowledged a"], ["reminded a"]]


def test_a_recovery_during_a_snooze_closes_the_incident_at_once(world):
    pages, chat = pager(), channel()
    world.fail(back := TaskFactory(name="back"), over := TaskFactory(name="over"))
    for task in (back, over):
        world.triage(task, Action.SNOOZED, until=world.now + timedelta(minutes=20))
    world.news(pages), world.news(chat)
    world.at(5).clear(back, over)
    assert (world.heard(pages), world.heard(chat)) == ([["recovered back"], ["recovered over"]], [])
    assert not world.wait_until(6)
    world.at(10).fail(back)
    assert world.heard(pages) == []
    world.at(20).fail(back)
    world.clear(over)
    assert world.heard(pages) == [["woke back"]]
    assert world.heard(chat) == [["woke back"], ["recovered over"]]


def test_news_of_a_problem_that_is_taken_says_who_has_it(world):
    first = channel("first")
    world.fail(task := TaskFactory())
    world.triage(task, ACK)
    late = channel("late")
    route()
    seen = [row.message["items"][0]["seen"] for row in (world.news(first)[-1], *world.news(late))]
    assert seen[0].startswith("The problem (failing) still holds. Failed 3 times")
    assert seen[1].endswith(". Acknowledged by admin")


@pytest.mark.parametrize(
    ("poll", "minute", "told"),
    [
        ({}, 30, False),
        ({}, 31.1, True),
        ({"error": "It is down"}, 30, True),
        ({"succeeded": NOON.timestamp() + 1800}, 30, True),
    ],
)
def test_after_an_outage_overdue_steps_wait_for_the_metrics(world, monkeypatch, poll, minute, told):
    monkeypatch.setattr(time, "monotonic", time.time)
    monkeypatch.setattr(Notifier, "_hand_to_sender", lambda *args: None)
    rule(lead := channel(), after=900)
    world.fail(TaskFactory())
    Lease.objects.create(name="poll:1", succeeded=NOON.timestamp())
    world.at(30)
    worker = Worker(take(WORKER_LEASE), SimpleNamespace(wake=None, wait=lambda pause: True))
    Lease.objects.filter(name="poll:1").update(**poll)
    world.at(minute)
    worker.take_turn()
    assert bool(world.news(lead)) == told


def test_a_problem_that_cannot_be_seen_still_escalates_and_says_so(world):
    rule(lead := channel(), after=900)
    world.fail(TaskFactory())
    Task.objects.update(unknown_since=NOON.timestamp(), unknown_because="its store is down")
    world.wait_until(15)
    (message,) = world.news(lead)
    assert message.message["items"][0]["seen"].endswith(
        "Nobody acknowledged it within 15 minutes. "
        "Truant cannot judge the task at the moment: its store is down"
    )


EVERY_2M = {"every": 120}
COMEBACKS = {
    # The window is from 12:00 to 12:20, and a run may start 5 minutes late.
    "it comes back": (EVERY_2M, {20.8: "run"}, None),
    "it does not": (EVERY_2M, {}, 27),
    "the miss opens after the window": ({"schedule": "18,38 * * * *"}, {38: "run"}, None),
    "and it does not come back": ({"schedule": "18,38 * * * *"}, {}, 43),
    "it is due as the window ends": ({"schedule": "*/10 * * * *"}, {}, 25),
    "it is not due within the hour": ({"schedule": "5 12 * * *"}, {}, 20),
    "it was not due in the window": ({"schedule": "21 * * * *"}, {}, 26.05),
    "the window is ended by hand": (EVERY_2M, {10: "end window"}, 17),
    "ended before the miss opens": ({"schedule": "8,28 * * * *"}, {10: "end window"}, 33),
    "the window is deleted": (EVERY_2M, {10: "delete window"}, 17),
}


@pytest.mark.parametrize(("schedule", "steps", "told_at"), COMEBACKS.values(), ids=COMEBACKS)
def test_a_task_held_for_a_window_gets_its_next_due_time(world, schedule, steps, told_at):
    ops, timeline, heard = channel(), Timeline(), []
    task = timeline.declare(when="11:59", **schedule)
    timeline.run("11:59:30")
    open_window("shop", 1200, world.now, TRUANT)
    moments = {*steps, 8, 14, 20, 24} | ({told_at - 0.1, told_at} if told_at else {max(steps) + 1})
    for minute in sorted(m for m in moments if m <= (told_at or max(steps) + 1)):
        now = world.at(minute).now.timestamp()
        if steps.get(minute) == "run":
            timeline.run(now - 1)
        elif minute in steps:
            act(world, task, steps[minute])
        timeline.scan(now)
        route()
        heard += [minute for _ in world.news(ops)]
    assert Issue.objects.get().kind == Kind.MISSED
    assert heard == ([told_at] if told_at else [])


@pytest.mark.parametrize(
    ("subject", "kind", "told_at"),
    [
        (lambda: TaskFactory(interval=600, last_due=NOON.timestamp() - 60), Kind.MISSED, 29),
        (ServiceFactory, Kind.SCHEDULER_STOPPED, 20),
    ],
)
def test_so_do_a_task_in_metrics_and_a_scheduler(world, subject, kind, told_at):
    ops = channel()
    open_window("shop", 1200, world.now, TRUANT)
    world.at(5).fail(subject(), kind=kind, routed=False)
    issue = Issue.objects.get()
    Issue.objects.update(details=issue.details | {"allowed_seconds": 180})
    route()
    world.wait_until(told_at + 2.9)
    assert world.news(ops) == []
    world.wait_until(told_at + 3)
    assert len(world.news(ops)) == 1


def test_the_manuals_example_pages_on_a_first_failure_and_escalates(world, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/notifications.md").read_text()
    (path := tmp_path / "truant.toml").write_text(re.search("```toml\n(.*?)```", manual, re.S)[1])
    monkeypatch.setenv("PAGERDUTY_URL", "pagerduty://routingkey@apikey")
    call_command("apply", path, stdout=StringIO())

    def told():
        return [one.name for one in Channel.objects.all() if world.news(one)]

    world.fail(TaskFactory(service__name="billing"))
    assert told() == ["mail", "pager"]
    assert not world.wait_until(14.9)
    world.wait_until(15)
    assert told() == ["lead"]


def test_the_worker_escalates_across_a_restart(truant, hook):
    first, second = hook(), hook()
    truant.run("migrate")
    truant.apply(
        f"""
        channels = [
            {{ name = "first", kind = "webhook", url = "{first.url}", notices = false }},
            {{ name = "second", kind = "webhook", url = "{second.url}", notices = false }},
        ]
        rules = [{{ name = "unanswered", channels = ["second"], after = "5s" }}]
        """
    )
    key = truant.run("key", "create", "shop").stdout.strip()
    server = truant.serve()
    assert truant.post(f"/events/{key}", json={"task": "a", "run_id": "1", "state": "failed"}).ok
    wait_until(lambda: first.requests)
    server.kill()
    assert second.requests == []
    truant.serve().wait_until(lambda: second.requests)
    truant.run("issue", "ack", "1", "--by", "ann")
    wait_until(lambda: len(second.requests) == 2)
    events = [(event["action"], event["by"]) for body in second.bodies for event in body["events"]]
    assert events == [("opened", None), ("acknowledged", "ann")]
