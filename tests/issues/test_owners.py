"""Acknowledging and assigning: in the ledger, and through the commands and the API."""

import json
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import CommandError

from issues import ledger
from issues.events import Triage
from issues.models import Action, HistoryEntry, Issue
from issues.owners import assignee_named
from issues.retirement import retire_tasks
from tests.dashboard.callers import Caller, user_in
from tests.factories import NOON, UserFactory, holding, open_issue, record
from tests.issues.test_commands import listed, run
from truant.accounts.access import EVERYTHING
from truant.actors import Actor, Via
from truant.catalog.models import Task
from truant.judge.kinds import Kind
from truant.judge.verdicts import CLEAR, UNKNOWN, State, Verdict

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)
SAME = holding(Kind.FAILING, NOON)


@pytest.fixture(autouse=True)
def ada():
    User.objects.create(username="gone", is_active=False)
    UserFactory(username="bob", role="viewer")
    return user_in("responder", "ada")


def act(issue, action, by="ada", **extras):
    return ledger.triage({issue.pk: None}, Triage(action, by, **extras), NOON)


def like_same(**changes):
    fields = {"anchor": SAME.anchor, "since": SAME.since, "details": SAME.details}
    return Verdict(State.HOLDS, **fields | changes)


@pytest.mark.parametrize(
    ("steps", "status", "acknowledged_by"),
    [
        ([SAME, UNKNOWN, like_same(latest=(NOON + HOUR).timestamp())], "open", "ada"),
        ([like_same(occurrences={"a": 1}), like_same(occurrences={"a": 1, "b": 2})], "open", "ada"),
        ([Action.SNOOZED], "snoozed", "ada"),
        ([Action.SNOOZED, SAME], "open", "ada"),
        ([Action.RESOLVED, Action.REOPENED], "open", "ada"),
        ([CLEAR], "resolved", "ada"),
        ([CLEAR, SAME], "open", ""),
        ([holding(Kind.FAILING, NOON + HOUR)], "open", ""),
        ([Action.RESOLVED, like_same(latest=(NOON + HOUR).timestamp())], "open", ""),
    ],
    ids=[
        *("fails on", "worsens", "snoozed", "wakes", "resolve undone", "recovers", "returns"),
        *("next episode unannounced", "fails after a resolve"),
    ],
)
def test_an_acknowledgement_lasts_for_its_episode_and_an_assignee_for_good(
    ada, steps, status, acknowledged_by
):
    issue = open_issue()
    act(issue, Action.ACKNOWLEDGED)
    act(issue, Action.ASSIGNED, owner=assignee_named("bob", Issue.objects.all(), EVERYTHING))
    for step in steps:
        if isinstance(step, Action):
            act(issue, step, until=NOON + HOUR)
        else:
            record([(issue.task, Kind.FAILING, step)], NOON + 2 * HOUR)
    issue.refresh_from_db()
    assert (issue.status, issue.acknowledged_by) == (status, acknowledged_by)
    assert issue.acknowledger == (ada if acknowledged_by else None)
    assert issue.assignee.username == "bob"


def test_history_records_that_an_unannounced_episode_cleared_the_acknowledgement():
    issue = open_issue()
    act(issue, Action.ACKNOWLEDGED)
    [entry] = record([(issue.task, Kind.FAILING, holding(Kind.FAILING, NOON + HOUR))], NOON + HOUR)
    assert (entry.action, entry.by, entry.owner) == ("unacknowledged", "truant", "ada")
    assert (entry.episode, entry.announce) == (2, False)


def test_each_command_says_what_it_did_and_history_keeps_it():
    issue = open_issue()
    for command, answer in [
        ("ack --by ada", "is now acknowledged by ada."),
        ("ack --by ada", "was already acknowledged by ada."),
        ("ack --by bob --note Looking", "was already acknowledged by ada."),
        ("unack --by bob", "is no longer acknowledged."),
        ("unack --by bob", "was not acknowledged."),
        ("assign --to bob --by ada", "is now assigned to bob."),
        ("assign --to bob --by ada", "was already assigned to bob."),
        ("unassign --by ada", "is now assigned to nobody."),
        ("resolve --by bob", "is now resolved by bob."),
        ("ack --by ada", "was already resolved by bob, so there is nothing to acknowledge."),
    ]:
        verb, *flags = command.split()
        assert run("issue", verb, issue.pk, *flags).endswith(f") {answer}\n"), command
    history = json.loads(run("issue", "show", issue.pk, "--json"))["history"][1:]
    assert [(entry["action"], entry["by"], entry["owner"]) for entry in history] == [
        ("acknowledged", "ada", "ada"),
        ("commented", "bob", None),
        ("unacknowledged", "bob", "ada"),
        ("assigned", "ada", "bob"),
        ("unassigned", "ada", None),
        ("resolved", "bob", None),
    ]
    assert "assigned to bob" in run("issue", "show", issue.pk)


def test_the_api_acknowledges_and_assigns_and_the_issue_stays_open(ada):
    api, path = Caller(ada), f"/api/v1/issues/{open_issue().pk}/"
    for verb, body, owners in [
        ("acknowledge", {"episode": 1}, ("ada", None)),
        ("assign", {"to": "bob", "note": "Yours"}, ("ada", "bob")),
        ("unacknowledge", "", (None, "bob")),
        ("unassign", "", (None, None)),
    ]:
        answer = api.post(path + verb, body).json()
        assert (answer["status"], answer["acknowledged_by"], answer["assignee"]) == (
            "open",
            *owners,
        )
    assert api.post(path + "acknowledge", {"episode": 2}).status_code == 409
    assert api.post(path + "assign").status_code == 422
    viewer = Caller(user_in("viewer"))
    assert viewer.post(path + "acknowledge").status_code == 403
    assert viewer.post(path + "assign", {"to": "bob"}).status_code == 403


@pytest.mark.parametrize(
    ("name", "cause"),
    [("bbo", 'no user "bbo". Did you mean "bob"'), ("gone", "deactivated"), ("", "no user")],
)
def test_only_an_active_user_can_be_assigned(ada, name, cause):
    issue = open_issue()
    with pytest.raises(CommandError, match=cause):
        run("issue", "assign", issue.pk, "--to", name)
    answer = Caller(ada).post(f"/api/v1/issues/{issue.pk}/assign", {"to": name})
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert issue.history.count() == 1


def test_lists_filter_by_owner_through_a_rename_a_deactivation_and_a_deletion(ada, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "root")
    taken, given, bobs, roots, free = (open_issue().pk for _ in range(5))
    run("issue", "ack", taken, "--by", "ada")
    run("issue", "assign", given, "--to", "ada")
    run("issue", "assign", bobs, "--to", "bob")
    run("issue", "ack", roots)
    User.objects.filter(username="ada").update(username="lovelace")
    User.objects.create(username="ada")
    api = Caller(ada)

    def by_api(owner):
        return [one["id"] for one in api.get("/api/v1/issues", {"owner": owner}).json()["items"]]

    assert by_api("mine") == listed("--owner", "lovelace") == [taken, given]
    assert by_api("ada") == []
    assert listed("--owner", "mine") == [roots]
    assert by_api("nobody") == listed("--owner", "nobody") == [free]
    assert api.get("/api/v1/issues", {"owner": "bbo"}).status_code == 422
    assert "ACKNOWLEDGED_BY  ASSIGNEE" in run("issues")
    assert "ASSIGNEE" not in run("issues", "--owner", "nobody")

    User.objects.filter(username="bob").update(is_active=False)
    ada.delete()
    assert listed("--owner", "nobody") == [given, bobs, free]
    entry = Issue.objects.get(pk=taken).history.last()
    assert (entry.action, entry.by, entry.user) == ("acknowledged", "ada", None)


def test_history_refers_to_whoever_has_an_account_also_after_an_upgrade(ada):
    User.objects.create(username="truant")
    issue = open_issue()
    act(issue, Action.COMMENTED, by="root", note="Seen")
    act(issue, Action.ACKNOWLEDGED)
    retire_tasks(Task.objects.all(), NOON, by=Actor("ada", Via.COMMAND))
    expected = [("truant", None), ("root", None), ("ada", ada.pk), ("ada", ada.pk)]
    assert list(issue.history.values_list("by", "user")) == expected
    HistoryEntry.objects.update(user=None)
    import_module("issues.migrations.0008_history_users").link_history_to_users(apps, None)
    assert list(issue.history.values_list("by", "user")) == expected
