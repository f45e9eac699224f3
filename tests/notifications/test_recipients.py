"""One bad recipient harms no other, and one that is removed or cancelled gets nothing more."""

import json
import threading
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from issues.models import Issue, Notice
from notifications import jobs
from notifications.channels.kinds import kind_of
from notifications.delivery.dispatch import send_test
from notifications.delivery.stuck import stuck_deliveries
from notifications.digest.mail import send_digest
from notifications.models import Channel, Delivery, DigestSettings
from notifications.notifier import Notifier
from notifications.operations import save_channels, save_digest_settings
from notifications.routing.audience import who_was_told
from tests.factories import TaskFactory
from tests.notifications.conftest import channel
from tests.support.processes import wait_until
from truant.accounts.access import EVERYTHING
from truant.actors import TRUANT

pytestmark = pytest.mark.django_db(transaction=True)
TELEGRAM = "tgram://123456789:SECRET"
FORBIDDEN = (403, {"ok": False, "description": "Forbidden: bot was kicked from the group chat"})
OPS, DEV = "ops@example.com", "dev@example.com"


def fail_and_send(world, minute, name):
    world.at(minute).fail(TaskFactory(name=name))
    jobs.send_due()


def edit(minute, world, **fields):
    row = Channel.objects.get()
    vars(row).update(fields)
    save_channels([row], world.at(minute).now, TRUANT)


def failing(*names):
    return [f"Failing: {name} in shop" for name in names]


@pytest.mark.parametrize(
    ("url", "good", "bad"),
    [
        (f"{TELEGRAM}/111111/222222", "111111", "222222"),
        ("ntfy://ntfy.invalid/SECRET-one/SECRET-two", "SECRET-two", "SECRET-one"),
        ("slack://T0A/B0B/SECRET/#ops/#dev", "#ops", "#dev"),
    ],
)
def test_each_target_gets_each_message_once_whatever_another_does(world, chats, url, good, bad):
    channel(kind="apprise", url=url)
    chats.replies[bad] = FORBIDDEN
    for minute, name in [(0, "a"), (1, "b"), (6, "c")]:
        fail_and_send(world, minute, name)
    assert (chats.titles(good), chats.titles(bad)) == (failing("a", "b", "c"), [])
    told = who_was_told(Issue.objects.earliest("id"), access=EVERYTHING).told
    assert sorted(one.state for one in told) == ["pending", "sent"]
    assert [notice.title for notice in Notice.objects.all()] == ["Channel ops keeps failing"]
    chats.replies.clear()
    world.at(12)
    jobs.send_due()
    assert chats.titles(good) == chats.titles(bad) == failing("a", "b", "c")
    assert Notice.objects.last().title == "Channel ops works again"
    stored = str([*Delivery.objects.values(), *Notice.objects.values()])
    assert not [secret for secret in ("SECRET", good, bad) if secret in stored]


@pytest.mark.parametrize(
    ("url", "count"),
    [
        (f"{TELEGRAM}/111:7/111:8/@name", 3),
        ("twilio://AC" + "a" * 32 + ":" + "b" * 32 + "@15551230000/15551230001/15551230002", 2),
        ("clicksend://user:pass@15551230001/15551230002?batch=yes", 2),
        ("mailto://user:pass@mail.invalid?to=a@example.com,b@example.com&cc=c@example.com", 2),
        ("matrixs://user:pass@matrix.invalid/#one/#two", 2),
        ("rocket://user:pass@chat.invalid/#one/@two", 2),
        ("json://hook.invalid/one/two", 0),
    ],
)
def test_targets_are_found_whatever_the_service_calls_them(url, count):
    row = Channel(kind="apprise", url=url)
    assert len(kind_of(row).recipients(row)) == count


def test_a_target_that_hangs_does_not_delay_another_under_the_worker(world, chats):
    release, notifier = threading.Event(), Notifier(lambda: None)
    channel(kind="apprise", url=f"{TELEGRAM}/111111/222222")
    chats.replies["111111"] = lambda: release.wait(60) and None

    def sent_to(chat, count):
        notifier.step(timezone.now())
        return len(chats.titles(chat)) == count

    try:
        for count, name in enumerate("ab", 1):
            world.at(2 * count / 60).fail(TaskFactory(name=name), routed=False)
            wait_until(lambda count=count: sent_to("222222", count))
            # If the clock moved before this was recorded, the next would gather for ever.
            wait_until(lambda count=count: Delivery.objects.filter(state="sent").count() == count)
        world.at(6 / 60)
        release.set()
        wait_until(lambda: sent_to("111111", 2))
    finally:
        release.set()
        notifier.close()
    assert chats.titles("111111") == chats.titles("222222") == failing("a", "b")


def test_a_test_names_the_target_that_failed(world, chats):
    chats.replies["222222"] = FORBIDDEN
    error = send_test(channel(kind="apprise", url=f"{TELEGRAM}/111111/222222"), world.now)
    assert error.startswith("For target …22 #") and "403" in error and len(chats.posts) == 1


def test_health_fails_only_if_every_target_refuses_for_good(world, chats):
    channel(kind="apprise", url=f"{TELEGRAM}/111111/222222")
    chats.replies["111111"] = (400, {"description": "Bad Request: chat not found"})
    fail_and_send(world, 0, "a")
    assert stuck_deliveries(world.now, EVERYTHING) == [] and not Notice.objects.exists()
    chats.replies["222222"] = chats.replies["111111"]
    fail_and_send(world, 1, "b")
    assert [stuck.channel for stuck in stuck_deliveries(world.now, EVERYTHING)] == ["ops"]


def test_a_removed_target_gets_nothing_more(world, chats):
    channel(kind="apprise", url=f"{TELEGRAM}/111111/222222/333333")
    chats.replies = {"222222": FORBIDDEN, "333333": FORBIDDEN}
    fail_and_send(world, 0, "a")
    edit(1, world, url=f"{TELEGRAM}/333333")
    chats.replies.clear()
    fail_and_send(world, 2, "b")
    assert (chats.titles("222222"), chats.titles("333333")) == ([], failing("a", "b"))
    assert stuck_deliveries(world.at(10).now, EVERYTHING) == []


def test_what_waits_goes_to_the_new_target_when_all_are_replaced(world, chats):
    channel(kind="apprise", url=f"{TELEGRAM}/111111/222222")
    chats.replies = {"111111": FORBIDDEN, "222222": FORBIDDEN}
    fail_and_send(world, 0, "a")
    edit(1, world, url=f"{TELEGRAM}/333333")
    jobs.send_due()
    assert (
        chats.titles("333333") == failing("a")
        and stuck_deliveries(world.at(10).now, EVERYTHING) == []
    )


def test_a_removed_address_gets_nothing_more_and_health_recovers_at_once(world, smtp):
    channel(kind="email", to=[OPS, DEV])
    smtp.refuse[DEV] = "451 Try later"
    fail_and_send(world, 0, "a")
    fail_and_send(world, 6, "b")
    assert stuck_deliveries(world.now, EVERYTHING)
    edit(7, world, to=[OPS])
    assert (
        stuck_deliveries(world.now, EVERYTHING) == [] and Notice.objects.last().severity == "info"
    )
    smtp.refuse.clear()
    fail_and_send(world, 20, "c")
    assert (len(smtp.to(OPS)), smtp.to(DEV)) == (3, [])


@pytest.mark.parametrize("through_the_operation", [True, False])
def test_a_removed_digest_recipient_gets_nothing_more(world, smtp, through_the_operation):
    save_digest_settings([DigestSettings(to=[OPS, DEV])], world.now, TRUANT)
    smtp.refuse[DEV] = "451 Try later"
    send_digest(world.now.date(), [OPS, DEV], world.now)
    smtp.refuse.clear()
    (digest := DigestSettings.current()).to = [f'"Ops, Team" <{OPS}>']
    if through_the_operation:
        save_digest_settings([digest], world.at(6).now, TRUANT)
        assert stuck_deliveries(world.now, EVERYTHING) == []
    else:
        digest.save()
    world.at(7)
    jobs.send_due()
    assert (len(smtp.to(OPS)), smtp.to(DEV), stuck_deliveries(world.now, EVERYTHING)) == (1, [], [])


@pytest.mark.parametrize("reply", ["451 Try later", "421 Closing", "550 No such user"])
def test_an_address_that_waits_loses_nothing_when_the_others_then_fail(world, smtp, reply):
    channel(kind="email", to=[OPS, DEV])
    smtp.refuse[DEV] = "451 Try later"
    fail_and_send(world, 0, "a")
    smtp.refuse = {OPS: reply}
    fail_and_send(world, 1, "b")
    assert [email["Subject"] for email in smtp.to(DEV)] == failing("a", "b")


def test_a_server_that_hangs_up_at_one_address_still_serves_the_others(world, smtp):
    channel(kind="email", to=[OPS, DEV, "third@example.com"])
    smtp.refuse[DEV] = "421 Closing"
    fail_and_send(world, 0, "a")
    fail_and_send(world, 1, "b")
    assert len(smtp.to(OPS)) == len(smtp.to("third@example.com")) == 2


def deliveries(*arguments):
    call_command("deliveries", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def test_a_cancelled_delivery_frees_its_queue_and_shows_on_the_page(world, hook, admin_client):
    channel(url=(ops := hook((429, {"Retry-After": "3600"}))).url)
    fail_and_send(world, 0, "a")
    fail_and_send(world, 6, "b")
    first = json.loads(deliveries("--json"))["deliveries"][0]["id"]
    admin_client.post(
        "/admin/notifications/delivery/", {"action": "cancel", "_selected_action": first}
    )
    jobs.send_due()
    assert [body["title"] for body in ops.bodies] == failing("a", "b")
    assert stuck_deliveries(world.now, EVERYTHING) == []
    page = admin_client.get(f"/issues/{Issue.objects.get(task__name='a').pk}/").text
    assert "was not told" in page and "Cancelled by admin." in page


def test_the_command_lists_and_cancels(world):
    channel()
    fail_and_send(world, 0, "a")
    assert "pending  ops  Failing: a in shop  It could not be reached" in deliveries()
    for arguments, words in [
        (["--cancel"], "Say which"),
        (["--cancel", "9" * 30], "No delivery"),
        (["--channel", "opz"], "no channel"),
    ]:
        with pytest.raises(CommandError, match=words):
            deliveries(*arguments)
    assert deliveries("--cancel", "--channel", "ops") == "Deliveries cancelled: 1.\n"
    assert deliveries() == "Nothing waits or has failed.\n" and not jobs.has_work(world.at(9).now)


def test_a_delivery_cancelled_during_an_attempt_that_fails_stays_cancelled(world, hook):
    def cancel():
        deliveries("--cancel", "--channel", "ops")
        connection.close()
        return 500

    channel(url=hook(cancel).url)
    fail_and_send(world, 0, "a")
    assert Delivery.objects.get().error == "Cancelled from the command line."
