"""Acknowledging and assigning on the pages, and from a message's link."""

import re

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from issues.aspects import stamp_of
from issues.models import Issue
from tests.dashboard.callers import signed_in, user_in
from tests.dashboard.views.scene import troubled
from tests.dashboard.views.test_triage import happen_again, post, undo
from tests.factories import record
from tests.support.instance import PASSWORD
from truant.judge.kinds import Kind
from truant.judge.verdicts import CLEAR


@pytest.fixture
def bob(db):
    return signed_in(user_in("responder", "bob"))


def owners():
    rows = Issue.objects.order_by("pk")
    return list(rows.values_list("acknowledged_by", "acknowledger__username", "assignee__username"))


def names(page):
    return re.findall(r'class="name clip"[^>]*>(\w+)<', page.text)


def recover(issue):
    record([(issue.task, Kind.FAILING, CLEAR)], timezone.now())


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"action": "acknowledged"}, "Acknowledged 1 issue."),
        ({"action": "acknowledged"}, "Issue {} was already acknowledged by bob"),
        ({"action": "unacknowledged"}, "Took back the acknowledgement of 1 issue."),
        ({"assign": "admin"}, "Assigned 2 issues to admin."),
        ({"action": "unassigned"}, "Unassigned 1 issue."),
    ],
)
def test_undo_gives_each_issue_its_former_owners(admin, bob, fields, answer):
    issues = [troubled(name) for name in "ab"]
    post(bob, issues[:1], action="acknowledged")
    post(bob, issues[:1], assign="bob")
    before = owners()
    assert before == [("bob", "bob", "bob"), ("", None, None)]
    response = post(admin, issues, **fields)
    assert answer.format(issues[0].pk) in response.text
    assert owners() != before
    assert " back: " in undo(admin, response).text
    assert owners() == before


def test_undo_leaves_what_a_colleague_did_since(admin, bob):
    issues = [troubled("a")]
    acknowledged = post(admin, issues, action="acknowledged")
    assigned = post(admin, issues, assign="admin")
    for fields in ({"action": "unacknowledged"}, {"action": "acknowledged"}, {"assign": "bob"}):
        post(bob, issues, **fields)
    assert [undo(admin, one).status_code for one in (acknowledged, assigned)] == [409, 409]
    assert owners() == [("bob", "bob", "bob")]


def test_undo_survives_the_deletion_of_the_former_assignee(admin, bob):
    issues = [troubled("a")]
    post(admin, issues, assign="bob")
    response = post(admin, issues, assign="admin")
    User.objects.filter(username="bob").delete()
    undo(admin, response)
    assert owners() == [("", None, None)]
    refused = post(admin, issues, assign="bob", note="Keep this")
    assert (refused.status_code, "There is no user" in refused.text) == (400, True)
    assert "Keep this" in refused.text


def test_the_inbox_filters_by_owner_in_as_many_queries_for_many_rows(admin, bob):
    def add(number):
        taken, given, bobs, _ = (troubled(f"{name}{number}") for name in "abcd")
        post(admin, [taken], action="acknowledged")
        post(bob, [given], assign="admin")
        post(bob, [bobs], assign="bob")

    def look(owner):
        with CaptureQueriesContext(connection) as made:
            page = admin.get("/", {"owner": owner})
        return len(made), names(page)

    add(1)
    first = [look(owner) for owner in ("mine", "nobody", "bob")]
    assert [shown for _, shown in first] == [["a1", "b1"], ["d1"], ["c1"]]
    add(2)
    add(3)
    assert [look(owner)[0] for owner in ("mine", "nobody", "bob")] == [n for n, _ in first]


def test_one_person_sees_nothing_about_assignment(admin):
    issue = troubled("a")
    for path in ("/", issue.get_absolute_url()):
        page = admin.get(path).text
        assert "Acknowledge" in page
        assert not re.search("assign|owner", page, re.IGNORECASE)
    post(admin, [issue], action="acknowledged")
    assert names(admin.get("/?owner=nobody")) == []


def test_history_names_a_renamed_user_both_ways(admin, bob):
    issue = troubled("a")
    post(bob, [issue], assign="bob")
    User.objects.filter(username="bob").update(username="robert")
    page = admin.get(issue.get_absolute_url()).text
    assert "by bob (now robert)" in page
    assert "Assigned to robert" in page


def test_a_link_changes_nothing_until_its_button_is_pressed(bob):
    issue, phone = troubled("a"), Client()
    link = issue.acknowledge_path
    assert issue.acknowledge_url.endswith(link)
    sign_in = phone.get(link).url
    page = phone.post(sign_in, {"username": "bob", "password": PASSWORD}, follow=True)
    assert (page.request["PATH_INFO"], str(issue) in page.text) == (link, True)
    assert phone.head(link).status_code == 200
    assert signed_in(user_in("viewer")).get(link).status_code == 403
    assert (owners(), issue.history.count()) == ([("", None, None)], 1)

    assert "Acknowledged by you" in phone.post(link, follow=True).text
    colleague = signed_in(user_in("responder"))
    assert "Already acknowledged by bob" in colleague.post(link, follow=True).text
    assert owners() == [("bob", "bob", None)]
    phone.post(link, {"take_back": stamp_of(issue)})
    assert owners() == [("bob", "bob", None)]
    phone.post(link, {"take_back": stamp_of(Issue.objects.get())})
    assert owners() == [("", None, None)]


@pytest.mark.parametrize(
    ("change", "words", "next_step"),
    [(recover, "already over", "ack/1/"), (happen_again, "an earlier episode", "ack/2/")],
)
def test_an_old_link_acknowledges_nothing_and_shows_how_things_stand(bob, change, words, next_step):
    issue = troubled("a")
    change(issue)
    page = bob.post(issue.acknowledge_path, follow=True).text
    assert words in page
    assert f'action="{issue.get_absolute_url()}{next_step}"' in page
    assert owners() == [("", None, None)]
