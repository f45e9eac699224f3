"""Every cell of the table of statuses and verdicts, and what people may do."""

from datetime import timedelta

import pytest

from issues import ledger
from issues.events import Finding, Triage
from issues.models import Action, HistoryEntry, Issue
from issues.retirement import retire_tasks
from issues.transition import Refused
from tests.factories import NOON, holding, open_issue, record
from truant.actors import TRUANT
from truant.catalog.models import Task
from truant.judge.kinds import Kind
from truant.judge.verdicts import CLEAR, UNKNOWN, State, Verdict

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)
LATER = NOON + 2 * HOUR
SAME = holding(Kind.MISSED, NOON)
NEXT = holding(Kind.MISSED, LATER)


def act(issue, action, at=NOON, **extras):
    return ledger.triage({issue.pk: None}, Triage(action, "oncall", **extras), at)


def issue_that_is(status):
    issue = open_issue(kind=Kind.MISSED)
    if status == "resolved by Truant":
        record([(issue.task, Kind.MISSED, CLEAR)], NOON)
    elif status.startswith("snoozed"):
        act(issue, Action.SNOOZED, until=NOON + (HOUR if "ran out" in status else 9 * HOUR))
    elif status != "open":
        act(issue, Action(status.split()[0]))
    return issue


@pytest.mark.parametrize(
    ("before", "verdict", "status", "holds", "episode", "announced"),
    [
        ("open", SAME, "open", True, 1, None),
        ("open", NEXT, "open", True, 2, None),
        ("open", CLEAR, "resolved", False, 1, "resolved"),
        ("open", UNKNOWN, "open", True, 1, None),
        ("resolved by Truant", SAME, "open", True, 2, "reopened"),
        ("resolved by Truant", NEXT, "open", True, 2, "reopened"),
        ("resolved by Truant", CLEAR, "resolved", False, 1, None),
        ("resolved by Truant", UNKNOWN, "resolved", False, 1, None),
        ("resolved by a person", SAME, "resolved", True, 1, None),
        ("resolved by a person", NEXT, "open", True, 2, "reopened"),
        ("resolved by a person", CLEAR, "resolved", False, 1, None),
        ("resolved by a person", UNKNOWN, "resolved", True, 1, None),
        ("ignored", SAME, "ignored", True, 1, None),
        ("ignored", NEXT, "ignored", True, 2, None),
        ("ignored", CLEAR, "ignored", False, 1, None),
        ("ignored", UNKNOWN, "ignored", True, 1, None),
        ("snoozed", SAME, "snoozed", True, 1, None),
        ("snoozed", NEXT, "snoozed", True, 2, None),
        ("snoozed", CLEAR, "snoozed", False, 1, None),
        ("snoozed, ran out", SAME, "open", True, 1, "woke"),
        ("snoozed, ran out", CLEAR, "resolved", False, 1, "resolved"),
        ("snoozed, ran out", UNKNOWN, "snoozed", True, 1, None),
    ],
)
def test_status_table(before, verdict, status, holds, episode, announced):
    issue = issue_that_is(before)
    entries = record([(issue.task, Kind.MISSED, verdict)], LATER)
    issue.refresh_from_db()
    assert (issue.status, issue.holds, issue.episode) == (status, holds, episode)
    assert [(e.action, e.by, e.announce) for e in entries] == [(announced, "truant", True)] * bool(
        announced
    )
    assert record([(issue.task, Kind.MISSED, verdict)], LATER) == []


@pytest.mark.parametrize("verdict", [CLEAR, UNKNOWN])
def test_no_issue_comes_of_nothing_wrong(verdict):
    record([(open_issue().task, Kind.MISSED, verdict)], NOON)
    assert not Issue.objects.filter(kind=Kind.MISSED).exists()


def test_only_a_source_that_saw_a_problem_can_clear_it():
    issue = open_issue(kind=Kind.MISSED, source="gauges")
    assert record([(issue.task, Kind.MISSED, CLEAR)], LATER, source="reports") == []
    assert len(record([(issue.task, Kind.MISSED, CLEAR)], LATER, source="gauges")) == 1


def test_holds_beats_clear_and_a_second_source_starts_no_episode():
    issue = issue_that_is("resolved by a person")
    both = Finding({"gauges": CLEAR, "reports": NEXT})
    assert ledger.apply_to(Issue.objects.all(), both, LATER) == []
    issue.refresh_from_db()
    assert (issue.status, issue.holds, issue.episode) == ("resolved", True, 1)


def test_without_an_anchor_only_a_clear_verdict_ends_an_episode():
    issue = issue_that_is("resolved by a person")
    unanchored = [(issue.task, Kind.MISSED, Verdict(State.HOLDS, details=SAME.details))]
    assert record(unanchored, LATER) == []
    record([(issue.task, Kind.MISSED, CLEAR)], LATER)
    assert [entry.action for entry in record(unanchored, LATER)] == ["reopened"]


def test_an_override_replaces_the_severity_even_of_a_return():
    issue = issue_that_is("resolved by Truant")
    record([(issue.task, Kind.MISSED, NEXT)], LATER, severity="info", runbook="https://x.example")
    issue.refresh_from_db()
    assert (issue.severity, issue.runbook) == ("info", "https://x.example")


def test_a_pass_does_not_overwrite_what_a_person_did_after_it_read_the_issue():
    as_the_pass_read_it = open_issue(kind=Kind.MISSED)
    act(as_the_pass_read_it, Action.IGNORED)
    ledger.record([(as_the_pass_read_it, Finding({"gauges": CLEAR}))], LATER, pass_token="")
    assert Issue.objects.values_list("status", "holds").get() == ("ignored", False)


def test_an_action_on_a_replaced_episode_is_refused_for_the_whole_selection():
    fresh, stale = open_issue(), open_issue(kind=Kind.MISSED)
    record([(stale.task, Kind.MISSED, NEXT)], LATER)
    with pytest.raises(Refused, match="has happened again"):
        ledger.triage({fresh.pk: 1, stale.pk: 1}, Triage(Action.RESOLVED, "oncall"), LATER)
    assert set(Issue.objects.values_list("status", flat=True)) == {"open"}


@pytest.mark.parametrize(
    ("action", "extras", "message"),
    [
        (Action.SNOOZED, {"until": NOON}, "must end in the future"),
        (Action.COMMENTED, {"note": " "}, "needs some text"),
        (Action.RESOLVED, {"note": "a\0b"}, "not text"),
        (Action.RESOLVED, {"note": "x" * 10_001}, "at most 10,000"),
    ],
)
def test_bad_actions_are_refused(action, extras, message):
    with pytest.raises(Refused, match=message):
        act(open_issue(), action, **extras)


def test_a_second_resolve_keeps_the_first_and_its_own_note():
    issue = issue_that_is("resolved by a person")
    assert act(issue, Action.RESOLVED) == []
    assert [e.action for e in act(issue, Action.RESOLVED, note="me too")] == ["commented"]


def test_a_person_named_truant_is_still_a_person():
    issue = open_issue(kind=Kind.MISSED)
    ledger.triage({issue.pk: None}, Triage(Action.RESOLVED, "truant"), NOON)
    assert record([(issue.task, Kind.MISSED, SAME)], LATER) == []


@pytest.mark.parametrize("status", ["open", "ignored", "snoozed", "resolved by a person"])
def test_retiring_resolves_quietly(status):
    issue_that_is(status)
    retire_tasks(Task.objects.all(), LATER, TRUANT)
    assert Issue.objects.values_list("status", "holds").get() == ("resolved", False)
    assert HistoryEntry.objects.filter(announce=True).count() == 1


def test_no_two_tuples_share_a_fingerprint():
    tuples = [("a/b", "c", "d"), ("a", "b/c", "d"), ("a", "b", None), ("a", "b", "null")]
    tuples += [("a", "b", ""), ('a", "b', "", "")]
    assert len({ledger.fingerprint(Kind.MISSED, *names) for names in tuples}) == len(tuples)
