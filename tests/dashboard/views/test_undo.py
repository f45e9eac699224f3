"""Stale actions are refused, and undone ones leave no trace but their history."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.admin.issues import IssueAdmin
from issues.models import Issue, UndoableAction
from issues.response_times import response_times
from notifications.digest.contents import build_digest
from provisioning.checks.activity import flips_of
from tests.dashboard.callers import signed_in, user_in
from tests.dashboard.views.scene import troubled
from tests.dashboard.views.test_owners import recover
from tests.dashboard.views.test_triage import happen_again, post, states, undo
from tests.factories import NOON
from tests.notifications.conftest import channel, pager, route, rule
from truant.accounts.access import EVERYTHING
from truant.judge.kinds import Kind

RESOLVE, IGNORE, REOPEN = ({"action": name} for name in ("resolved", "ignored", "reopened"))
ACKNOWLEDGE, TAKE_BACK = {"action": "acknowledged"}, {"action": "unacknowledged"}
SNOOZE, TO_BOB = {"snooze": "4h"}, {"assign": "bob"}


@pytest.fixture
def bob(db):
    return signed_in(user_in("responder", "bob"))


@pytest.fixture(autouse=True)
def clock(time_machine):
    time_machine.move_to(NOON, tick=False)
    return time_machine


def as_shown(client, issue):
    page = client.get(issue.get_absolute_url()).text
    return re.search(r'name="issue" value="([^"]+)"', page)[1]


def everything_about(issue):
    now = timezone.now()
    return (
        Issue.objects.values().get(pk=issue.pk),
        [line.issue.pk for line in build_digest(now, access=EVERYTHING).recovered],
        response_times([issue.task_id], now.date(), now.date()),
        flips_of(issue.task, now),
    )


@pytest.mark.parametrize(
    ("earlier", "theirs", "mine", "change"),
    [
        ([], IGNORE, RESOLVE, "ignored by bob"),
        ([SNOOZE], {"snooze": "7d"}, {"snooze": "1h"}, "snoozed for another 7 days by bob"),
        ([], ACKNOWLEDGE, IGNORE, "acknowledged by bob"),
        ([], ACKNOWLEDGE, TAKE_BACK, "acknowledged by bob"),
        ([], TO_BOB, {"assign": "admin"}, "assigned to bob by bob"),
        ([], None, IGNORE, "resolved by truant"),
    ],
)
def test_a_stale_action_is_refused_with_who_changed_what(admin, bob, earlier, theirs, mine, change):
    issue, other = troubled("a"), troubled("b")
    for fields in earlier:
        post(admin, [issue], **fields)
    seen = [as_shown(admin, one) for one in (other, issue)]
    post(bob, [issue], **theirs) if theirs else recover(issue)
    before = list(Issue.objects.order_by("pk").values())
    answer = post(admin, [], issue=seen, note="My long note", **mine)
    assert answer.status_code == 409
    assert f"Issue {issue.pk} (Failing: a) was {change} just now" in answer.text
    assert "My long note" in answer.text
    assert list(Issue.objects.order_by("pk").values()) == before


def test_what_overwrites_nothing_unseen_is_not_stale(admin, bob):
    issue = troubled("a")
    seen = as_shown(admin, issue)
    post(bob, [issue], action="commented", note="Looking")
    undo(bob, post(bob, [issue], **IGNORE))
    for fields in (ACKNOWLEDGE, RESOLVE):
        assert post(admin, [], issue=seen, **fields).status_code == 200
    assert "was already resolved by admin" in post(bob, [], issue=seen, **RESOLVE).text
    assert "Comment added" in post(bob, [], issue=seen, action="commented", note="Thanks").text
    assert post(admin, [], issue=seen, **IGNORE).status_code == 409


def test_the_admin_refuses_a_stale_action_too(admin_client, bob):
    issue, path = troubled("a"), "/admin/issues/issue/"
    seen = dict(re.findall(r'name="(stamp-\d+)" value="([^"]+)"', admin_client.get(path).text))
    post(bob, [issue], **IGNORE)
    fields = {"action": "resolve", "_selected_action": issue.pk, **seen}
    assert "was ignored by bob" in admin_client.post(path, fields, follow=True).text
    assert states() == [("ignored", None)]


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        (None, IGNORE),
        (None, REOPEN),
        (RESOLVE, IGNORE),
        (SNOOZE, RESOLVE),
        (SNOOZE, {"snooze": "1h"}),
        (TO_BOB, ACKNOWLEDGE),
        (TO_BOB, RESOLVE),
        (ACKNOWLEDGE, TAKE_BACK),
    ],
)
def test_undo_restores_the_issue_and_every_figure_about_it(admin, bob, clock, theirs, mine):
    issue = troubled("a")
    clock.shift(60)
    post(bob, [issue], **theirs) if theirs else recover(issue)
    before = everything_about(issue)
    assert before[1] == ([] if theirs else [issue.pk])
    clock.shift(60)
    answer = post(admin, [issue], **mine)
    assert everything_about(issue) != before
    clock.shift(60)
    undo(admin, answer)
    assert everything_about(issue) == before
    assert "<strong>Undone</strong>" in admin.get(issue.get_absolute_url()).text


@pytest.mark.parametrize(("before", "mine"), [(None, IGNORE), (SNOOZE, RESOLVE), (TO_BOB, IGNORE)])
def test_channels_hear_nothing_of_an_action_that_is_undone_at_once(admin, bob, before, mine):
    channels = [channel(), pager()]
    rule(*channels)
    issue = troubled("a")
    route()
    post(bob, [issue], **before) if before else recover(issue)
    route()
    told = [one.deliveries.count() for one in channels]
    assert all(told)
    undo(admin, post(admin, [issue], **mine))
    route()
    assert [one.deliveries.count() for one in channels] == told


def test_each_action_is_undone_in_turn_from_any_page_for_an_hour(admin, bob, clock):
    one, other = troubled("a"), troubled("b")
    post(admin, [other], **IGNORE)
    clock.shift(120)
    before = everything_about(one)
    for fields in (SNOOZE, ACKNOWLEDGE, TO_BOB, RESOLVE):
        clock.shift(1)
        post(admin, [one], **fields)
    assert 'id="undo"' not in bob.get("/").text
    assert undo(bob, admin.get("/")).status_code == 409
    clock.shift(timedelta(minutes=57))
    for path in ("/", "/tasks/", "/runs/", one.get_absolute_url()):
        page = admin.get(path)
        for _ in range(2):
            assert "Put 1 issue back: a (failing)" in undo(admin, page).text
    assert everything_about(one) == before
    page = admin.get("/")
    clock.shift(60)
    assert 'id="undo"' not in admin.get("/").text
    assert "too late" in undo(admin, page).text
    post(admin, [one], **IGNORE)
    assert UndoableAction.objects.count() == 5


def test_an_action_that_cannot_be_undone_makes_way_for_the_one_before(admin):
    one, other = troubled("a"), troubled("b")
    post(admin, [one], **IGNORE)
    answer = post(admin, [other], **IGNORE)
    happen_again(other)
    refusal = undo(admin, answer)
    assert "has happened again since, so nothing was undone" in refusal.text
    undo(admin, refusal)
    assert states() == [("open", None), ("ignored", None)]


def test_resolving_a_miss_says_how_long_it_lasts_and_offers_to_acknowledge(admin):
    miss, failure = troubled("a", Kind.MISSED), troubled("b")
    for path in ("/", miss.get_absolute_url()):
        assert "Resolve until the task has run" in admin.get(path).text
    page = admin.get(failure.get_absolute_url()).text
    assert ("Resolve until it fails again" in page, "instead" in page) == (True, False)
    assert "Acknowledge instead" not in post(admin, [failure], **RESOLVE).text
    answer = post(admin, [miss], **RESOLVE)
    assert "It stays resolved until the task has run" in answer.text
    assert "Acknowledged 1 issue." in undo(admin, answer, acknowledge="1").text
    miss.refresh_from_db()
    assert (miss.status, miss.acknowledged_by, miss.dismissed_at) == ("open", "admin", None)


def test_a_snooze_shows_its_end_and_zone_wherever_it_shows(admin):
    issue = troubled("a")
    admin.cookies["zone"] = "Asia/Tokyo"
    post(admin, [issue], snooze="until", until="2199-01-05T08:00")
    UndoableAction.objects.all().delete()
    for path in ("/?status=snoozed", f"/tasks/{issue.task_id}/", issue.acknowledge_path):
        assert "ntil Sat 5 Jan 2199 08:00 JST" in admin.get(path).text, path


@pytest.mark.parametrize(("count", "lands_on"), [(26, "/?q=t"), (51, "/?q=t&page=2")])
def test_emptying_the_last_page_leads_to_the_one_before(admin, count, lands_on):
    issues = [troubled(f"t{number}") for number in range(count)]
    answer = post(admin, issues[-1:], next=f"/?q=t&page={count // 25 + 1}", **RESOLVE)
    assert answer.redirect_chain[-1] == (lands_on, 302)
    assert answer.text.count("data-row") == 25


@pytest.mark.parametrize("fields", [SNOOZE, RESOLVE, {"action": "commented"}])
def test_a_form_that_is_sent_twice_acts_once(admin, clock, fields):
    issue = troubled("a")
    token = re.search(r'name="csrfmiddlewaretoken" value="([^"]+)"', admin.get("/").text)[1]
    form = {"issue": as_shown(admin, issue), "note": "Once", "csrfmiddlewaretoken": token, **fields}
    for _ in range(2):
        clock.shift(1)
        answer = admin.post("/issues/triage/", form, follow=True)
        assert ('id="undo"' in answer.text) == (fields.get("action") != "commented")
    assert list(issue.history.values_list("note", flat=True))[1:] == ["Once"]


def test_the_admin_shows_its_last_page_for_one_that_has_emptied(admin_client, monkeypatch):
    monkeypatch.setattr(IssueAdmin, "list_per_page", 1)
    issues = [troubled(name) for name in "abc"]
    fields = {"action": "resolve", "_selected_action": issues[0].pk}
    path = "/admin/issues/issue/?status__exact=open&p=3"
    answer = admin_client.post(path, fields, follow=True)
    assert answer.redirect_chain == [(path, 302)]
    assert len(answer.context["cl"].result_list) == 1
