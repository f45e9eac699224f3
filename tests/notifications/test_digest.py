"""What the digest says, and that each recipient gets a date's once."""

import json
from datetime import UTC, date, datetime, time, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from issues.models import Action, BlindSpot
from notifications import jobs
from notifications.digest import daily
from notifications.digest.contents import build_digest
from notifications.digest.layout import digest_text
from notifications.digest.mail import queue_for
from notifications.models import Delivery, DigestSettings
from tests.factories import NOON, ServiceFactory, TaskFactory, open_issue
from tests.notifications.conftest import prune
from tests.support.smtp import body
from truant.accounts.access import EVERYTHING
from truant.db.leases import hold
from truant.db.models import Lease
from truant.judge.kinds import Kind
from truant.judge.verdicts import LEFT_SCHEDULE
from truant.runs.models import Attempt

pytestmark = pytest.mark.django_db
sends = pytest.mark.django_db(transaction=True)
OPS, DEV = "ops@example.com", "dev@example.com"


def scanned(now):
    Lease.objects.update_or_create(name="scan", defaults={"succeeded": now.timestamp()})


def digest(world, limit=None):
    scanned(world.now)
    return build_digest(world.now, limit, access=EVERYTHING)


def names(lines):
    return [str(line.issue.task or line.issue.service.name) for line in lines]


def run(*args):
    call_command("digest", *args, stdout=(output := StringIO()))
    return output.getvalue()


def test_what_is_wrong_now_leads_worst_and_oldest_first(world):
    open_issue(TaskFactory(name="today"))
    tuesday = NOON - timedelta(days=3)
    open_issue(TaskFactory(name="tuesday"), Kind.MISSED, now=tuesday)
    assert names(digest(world).problems) == ["tuesday", "today"]
    open_issue(ServiceFactory(), Kind.SCHEDULER_STOPPED)
    cut = digest(world, limit=2)
    assert (names(cut.problems), cut.counts.problems) == (["shop", "tuesday"], 3)
    assert "Missed for 3 days: tuesday in shop" in digest_text(cut)
    assert "And 1 more" in digest_text(cut)


def test_each_problem_is_in_the_section_of_its_fate(world):
    fates = ("open", "dismissed", "recovered", "long-ago", "left", "ignored", "snoozed")
    task = {name: TaskFactory(name=f"the-{name}") for name in fates}
    world.fail(*task.values())
    world.clear(task["long-ago"])
    world.at(25 * 60).clear(task["recovered"])
    world.clear(task["left"], verdict=LEFT_SCHEDULE)
    world.triage(task["dismissed"], Action.RESOLVED)
    world.triage(task["ignored"], Action.IGNORED)
    world.triage(task["snoozed"], Action.SNOOZED, until=world.now + timedelta(hours=1))
    TaskFactory(name="the-unlisted", unlisted_since=world.now.timestamp() - 60)
    TaskFactory(name="the-long-gone", unlisted_since=NOON.timestamp())
    found = digest(world)
    assert names(found.problems) == ["the-open"]
    assert names(found.still_holding) == ["the-dismissed"]
    assert names(found.recovered) == ["the-recovered"]
    assert [line.task for line in found.left_schedule] == ["the-left", "the-unlisted"]
    text = digest_text(found)
    places = [text.index(f"the-{name}") for name in ("open", "dismissed", "recovered", "left")]
    assert places == sorted(places)
    assert "the-ignored" not in text and "the-snoozed" not in text
    assert text.endswith("Not listed: 1 ignored and 1 snoozed problems.")


def test_all_clear_only_when_nothing_is_wrong_and_everything_was_seen(world):
    assert not digest(world).all_clear
    task = TaskFactory()
    assert digest(world).headline == "All clear"
    assert not build_digest(world.at(60).now, access=EVERYTHING).all_clear
    spot = BlindSpot.objects.create(topic="t", text="prod is down", since=world.now, store="prod")
    text = digest_text(digest(world))
    assert "prod is down" in text and "all clear" not in text.lower()
    spot.delete()
    world.fail(task)
    world.triage(task, Action.RESOLVED)
    assert not digest(world).all_clear
    world.triage(task, Action.IGNORED)
    assert digest(world).all_clear


def test_a_run_whose_output_is_complete_but_unreported_is_listed(world):
    moment = world.now.timestamp() - 600
    task = TaskFactory(name="export")
    Attempt.objects.create(
        task=task, service=task.service, run_id="r-7", first_at=moment, committed_at=moment
    )
    text = digest_text(digest(world))
    assert "Output complete, notification missing" in text and "r-7" in text


def test_its_cost_does_not_grow_with_the_problems(world, django_assert_max_num_queries):
    world.fail(*TaskFactory.create_batch(40))
    with django_assert_max_num_queries(23):
        digest_text(build_digest(world.now, access=EVERYTHING))


def tick(world):
    """Returns whether the digest was due."""
    scanned(world.now)
    if due := jobs.digest_is_due(world.now):
        with hold("digest", 60) as lease:
            jobs.queue_digest(lease, world.now)
    return due


def dates(address=OPS):
    rows = Delivery.objects.filter(recipient=address).order_by("id")
    return [f"{row.digest_date:%d}" for row in rows]


@pytest.mark.parametrize(
    ("first", "at", "expected"),
    [
        # 02:30 does not exist on 28 March, and comes twice on 31 October.
        (date(2027, 3, 26), time(2, 30), ["27 01:30", "28 01:30", "29 00:30"]),
        (date(2027, 10, 29), time(2, 30), ["30 00:30", "31 00:30", "01 01:30"]),
        (date(2027, 3, 26), time(8), ["27 07:00", "28 06:00", "29 06:00"]),
    ],
)
def test_it_is_due_once_a_day_across_both_clock_changes(world, first, at, expected):
    DigestSettings.objects.create(at=at, timezone="Europe/Berlin", to=[OPS])
    start = (datetime.combine(first, time(23), UTC) - NOON).total_seconds() / 60
    due = [f"{world.now:%d %H:%M}" for n in range(130) if tick(world.at(start + 30 * n))]
    assert due == expected


def test_it_comes_late_after_downtime_even_past_midnight(world):
    DigestSettings.objects.create(at=time(22), to=[OPS])
    assert not tick(world)
    assert tick(world.at(10 * 60 + 40))
    assert tick(world.at(3 * 1440 + 13 * 60))
    assert not tick(world)
    assert dates() == ["01", "04"]


def test_a_new_recipient_gets_it_without_a_repeat_for_the_others(world):
    DigestSettings.objects.create(to=[OPS])
    tick(world)
    DigestSettings.objects.update(to=[OPS.upper(), DEV])
    tick(world)
    assert dates(OPS) == dates(DEV) == ["01"]


def test_whoever_loses_a_race_queues_nothing(world):
    for _ in range(2):
        queue_for(NOON.date(), [OPS], world.now)
    assert dates() == ["01"]


def test_a_late_digest_waits_for_the_first_scan_after_a_restart(world, monkeypatch):
    TaskFactory()
    DigestSettings.objects.create(to=[OPS])
    scanned(NOON - timedelta(hours=9))
    monkeypatch.setattr(daily.time, "sleep", lambda seconds: scanned(NOON))
    with hold("digest", 60) as lease:
        jobs.queue_digest(lease, world.now)
    assert Delivery.objects.get().title.startswith("All clear")


@sends
def test_each_recipient_gets_it_also_when_all_is_clear_and_another_is_refused(world, smtp):
    TaskFactory()
    smtp.refuse[DEV] = "550 No such user"
    DigestSettings.objects.create(to=[DEV, OPS])
    tick(world)
    jobs.send_due()
    (email,) = smtp.messages
    assert (email.recipients, email["Subject"]) == ([OPS], "All clear (Truant digest, 1 Mar)")
    assert "All clear" in body(email) and "All clear" in body(email, "html")
    assert not tick(world) and not jobs.has_work(world.now)


@sends
def test_the_command_sends_a_date_once_even_after_pruning(world, smtp):
    issue = open_issue(TaskFactory(name="<b>sync"))
    DigestSettings.objects.create(to=[OPS])
    assert f"2027-03-01 was sent to {OPS}" in run("--send")
    assert not tick(world)
    world.at(40 * 1440)
    prune()
    assert Delivery.objects.get().message == {}
    assert "already sent" in run("--send", "--for", "2027-03-01")
    assert json.loads(run("--send", "--json"))["recipients"][0]["sent"]
    assert len(smtp.messages) == 2
    html = body(smtp.messages[0], "html")
    assert issue.url in html and issue.url in body(smtp.messages[0]) and "<b>" not in html


@sends
def test_mail_that_cannot_be_sent_is_reported_as_unsent_and_sent_when_it_can(world, smtp, settings):
    DigestSettings.objects.create(to=[OPS])
    settings.EMAIL_HOST = ""
    with pytest.raises(CommandError, match=r"unsent to ops@example\.com.*EMAIL_URL"):
        run("--send")
    settings.EMAIL_HOST = "127.0.0.1"
    run("--send")
    assert len(smtp.messages) == 1


def test_the_command_prints_text_and_json(world):
    issue = open_issue(TaskFactory(name="sync\x1b[2J"))
    assert issue.url in run() and "\x1b" not in run()
    BlindSpot.objects.create(topic="t", text="prod is down", since=world.now)
    printed = json.loads(run("--json"))
    assert [problem["id"] for problem in printed["problems"]] == [issue.pk]
    assert (printed["all_clear"], printed["blind"]) == (False, ["prod is down"])
    assert not Delivery.objects.exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--send"], "no recipient"),
        (["--send", "--for", "friday"], "not a date"),
        (["--for", "2020-01-01"], "wrong now"),
    ],
)
def test_the_command_says_what_is_wrong_with_its_input(world, args, words):
    with pytest.raises(CommandError, match=words):
        run(*args)
