"""Deliveries against real HTTP listeners that fail as channels do."""

import hashlib
import hmac
import json
import socket
import threading
import time
from datetime import timedelta
from email.utils import format_datetime

import pytest
from django.db import connection

from issues.models import Action, Issue
from issues.shapes import issue_json
from notifications import jobs
from notifications.channels import posting
from notifications.delivery import dispatch
from notifications.delivery.queue import send_again
from notifications.delivery.stuck import stuck_deliveries
from notifications.models import Channel, Delivery, Mention
from tests.factories import TaskFactory
from tests.notifications.conftest import channel, pager, prune, route
from tests.support.processes import wait_until
from truant.accounts.access import EVERYTHING
from truant.db.leases import hold

pytestmark = pytest.mark.django_db(transaction=True)


def send_at(world, minutes):
    world.wait_until(minutes)
    jobs.send_due()


def test_a_webhook_gets_the_documented_json_signed(world, hook):
    ops = hook()
    channel(url=ops.url, secret="s3cret", headers={"Authorization": "Bearer abc"})
    world.fail(TaskFactory(name="sync:orders"))
    jobs.send_due()
    jobs.send_due()
    (request,), (body,) = ops.requests, ops.bodies
    assert (body["severity"], body["title"]) == ("warning", "Failing: sync:orders in shop")
    assert body["id"] and Issue.objects.get().url in body["text"]
    issue = issue_json(Issue.objects.get(), world.now)
    no_ending = {"reason": None, "by": None, "note": None, "in_hindsight": False}
    assert body["events"][0].pop("acknowledge_url") == Issue.objects.get().acknowledge_url
    assert body["events"][0].pop("cause")["last_success"] == "2027-03-01T11:58:30Z"
    assert body["events"] == [
        {"action": "opened", "severity": "warning", "issue": issue, **no_ending}
    ]
    expected = hmac.new(b"s3cret", request.body, hashlib.sha256).hexdigest()
    assert request.headers["X-Truant-Signature"] == f"sha256={expected}"
    assert request.headers["Authorization"] == "Bearer abc"
    assert not jobs.has_work(world.now)


def test_a_channel_that_was_down_gets_everything_in_order_under_the_same_id(world, hook):
    ops = hook(503, 503, 503)
    channel(url=ops.url)
    world.fail(task := TaskFactory())
    jobs.send_due()
    world.clear(task)
    assert not jobs.has_work(world.now)
    pauses = []
    while (first := Delivery.objects.earliest("id")).state == "pending":
        pauses.append((first.next_attempt_at - world.now).total_seconds())
        send_at(world, sum(pauses) / 60)
    assert pauses == [2, 4, 8]
    assert [body["events"][0]["action"] for body in ops.bodies] == ["opened"] * 4 + ["resolved"]
    assert len({request.body for request in ops.requests[:4]}) == 1
    assert ops.bodies[4]["id"] != ops.bodies[0]["id"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(world, hook, as_date):
    date = format_datetime(world.now + timedelta(minutes=20), usegmt=True)
    ops = hook((429, {"Retry-After": date if as_date else "1200"}))
    channel(url=ops.url)
    world.fail(TaskFactory())
    for minute, requests in [(0, 1), (19.9, 1), (20, 2)]:
        send_at(world, minute)
        assert len(ops.requests) == requests


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "Mon, 01 Jan 99999999999 00:00:00 GMT"])
def test_a_senseless_retry_after_means_the_usual_pause(world, hook, value):
    channel(url=hook((429, {"Retry-After": value})).url)
    world.fail(TaskFactory())
    jobs.send_due()
    assert Delivery.objects.get().next_attempt_at == world.now + timedelta(seconds=2)


def test_after_a_day_it_fails_and_can_be_sent_again(world, hook):
    ops = hook(500, 500, 500)
    channel(url=ops.url)
    world.fail(TaskFactory())
    for minute, state in [(0, "pending"), (1439, "pending"), (1440, "failed")]:
        send_at(world, minute)
        assert Delivery.objects.get().state == state
    assert [stuck.channel for stuck in stuck_deliveries(world.now, EVERYTHING)] == ["ops"]
    assert send_again(Delivery.objects.all(), world.now) == 1
    jobs.send_due()
    assert Delivery.objects.get().state == "sent"
    assert stuck_deliveries(world.now, EVERYTHING) == []


@pytest.mark.parametrize("status", [400, 413, 422])
def test_refused_content_is_tried_as_a_title_and_a_link_and_then_blocks_nothing(
    world, hook, status
):
    ops = hook(status, status)
    channel(url=ops.url)
    world.fail(task := TaskFactory())
    world.clear(task)
    jobs.send_due()
    full, short, following = ops.bodies
    assert (short["id"], short["title"]) == (full["id"], full["title"])
    assert (short["text"], short["events"]) == (f"Details: {Issue.objects.get().url}", [])
    assert following["severity"] == "info"
    assert [row.state for row in Delivery.objects.order_by("id")] == ["failed", "sent"]


def test_a_redirect_is_not_a_delivery(world, hook):
    elsewhere = hook()
    channel(url=hook((302, {"Location": elsewhere.url})).url)
    world.fail(TaskFactory())
    jobs.send_due()
    assert "302" in Delivery.objects.get(state="pending").error
    assert not elsewhere.requests


def in_background(work):
    thread = threading.Thread(target=lambda: (work(), connection.close()))
    thread.start()
    return thread


def test_a_channel_that_hangs_delays_no_other_and_is_sent_to_by_one_sender(world, hook):
    release = threading.Event()
    hung, healthy = hook(lambda: release.wait(60) and 200), hook()
    channel("a hung", url=hung.url)
    channel("healthy", url=healthy.url)
    world.fail(TaskFactory())
    sender = in_background(jobs.send_due)
    try:
        wait_until(lambda: hung.requests and Delivery.objects.filter(state="sent").exists())
        assert not jobs.has_work(world.now)
        world.fail(TaskFactory())
        wait_until(lambda: jobs.send_due() or len(healthy.requests) == 2)
        assert len(hung.requests) == 1
    finally:
        release.set()
        sender.join()
    assert len(hung.requests) == 2


def test_a_channel_that_never_answers_is_given_up_on_and_retried(world, monkeypatch):
    monkeypatch.setattr(posting, "ANSWER_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        channel(url=f"http://127.0.0.1:{silent.getsockname()[1]}/")
        world.fail(TaskFactory())
        jobs.send_due()
    assert "did not answer in time" in Delivery.objects.get(state="pending").error


def test_an_answer_that_trickles_meets_the_deadline(world, hook, monkeypatch):
    monkeypatch.setattr(dispatch, "DEADLINE", 0.1)
    channel(url=hook(lambda: time.sleep(5) or 200).url)
    world.fail(TaskFactory())
    jobs.send_due()
    assert "did not finish" in Delivery.objects.get(state="pending").error


def test_a_channel_removed_while_it_is_sent_to_leaves_nothing(world, hook):
    def remove():
        Channel.objects.all().delete()
        connection.close()
        return 200

    channel(url=hook(remove).url)
    world.fail(TaskFactory())
    jobs.send_due()
    assert not Delivery.objects.exists()


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("webhook", "http://user:SECRET@127.0.0.1:1/SECRET?token=SECRET"),
        ("apprise", "json://user:SECRET@127.0.0.1:1/SECRET?+Authorization=SECRET"),
    ],
)
def test_errors_and_logs_name_the_cause_and_no_secret(world, caplog, kind, url):
    channel(kind=kind, url=url)
    world.fail(TaskFactory())
    jobs.send_due()
    error = Delivery.objects.get().error
    assert "connection was refused" in error and "connection was refused" in caplog.text
    assert "SECRET" not in error + caplog.text


def test_other_channels_hear_once_that_one_keeps_failing_and_that_it_is_back(world, hook):
    dead, healthy = hook(500, 500, 500), hook()
    channel("dead", url=dead.url)
    channel("healthy", url=healthy.url)
    world.fail(TaskFactory())
    send_at(world, 0)
    assert stuck_deliveries(world.at(4).now, EVERYTHING) == []
    assert [(s.channel, s.count) for s in stuck_deliveries(world.at(5).now, EVERYTHING)] == [
        ("dead", 1)
    ]
    for minute in range(5, 10):
        send_at(world, minute)
    assert [(body["severity"], body["title"], body["events"]) for body in healthy.bodies[1:]] == [
        ("critical", "[Critical] Channel dead keeps failing", []),
        ("info", "Channel dead works again", []),
    ]
    assert all(body["events"] for body in dead.bodies)


def test_removing_a_failing_channel_ends_its_notice(world, hook):
    dead, healthy = channel("dead"), hook()
    channel("healthy", url=healthy.url)
    world.fail(TaskFactory())
    send_at(world, 6)
    send_at(world, 6)
    dead.delete()
    route()
    route()
    jobs.send_due()
    assert [body["severity"] for body in healthy.bodies] == ["warning", "critical", "info"]


def test_a_clock_that_steps_back_does_not_hold_up_the_queue(world, hook):
    ops = hook(500)
    channel(url=ops.url)
    world.at(600).fail(TaskFactory())
    jobs.send_due()
    send_at(world, 0)
    assert Delivery.objects.get().state == "sent"


def test_nothing_is_due_while_another_process_holds_the_channel(world):
    ops = channel()
    world.fail(TaskFactory())
    with hold(f"send:{ops.pk}", 60):
        assert not jobs.has_work(world.now)
    assert jobs.has_work(world.now)


def test_a_page_that_has_since_been_closed_is_not_sent_again(world):
    pager()
    world.fail(task := TaskFactory(), TaskFactory())
    Delivery.objects.update(state="failed")
    world.triage(task, Action.RESOLVED)
    assert send_again(Delivery.objects.filter(state="failed"), world.now) == 1
    assert Delivery.objects.get(state="failed").mentions.get().issue.task == task


def test_old_deliveries_are_pruned_but_never_one_that_waits(world, hook):
    channel("works", url=hook().url)
    channel("waits")
    world.fail(TaskFactory())
    jobs.send_due()
    for days, left in [(29, 2), (31, 1)]:
        world.at(days * 1440)
        prune()
        assert Delivery.objects.count() == Mention.objects.count() == left
    assert Delivery.objects.get().state == "pending"


def test_a_name_pings_nobody_through_a_webhook_but_stays_exact_in_its_event(world, hook):
    ops, name = hook(), "<!channel> @everyone\nline"
    channel(url=ops.url)
    world.fail(TaskFactory(name=name))
    jobs.send_due()
    (body,) = ops.bodies
    assert body.pop("events")[0]["issue"]["task"] == name
    assert "<!" not in json.dumps(body) and "@everyone" not in json.dumps(body)
    assert "\n" not in body["title"]
