"""Whatever passes find and people do, in any order, the ledger keeps its promises."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from issues import ledger
from issues.events import Triage
from issues.models import Action, Issue
from issues.transition import Refused
from tests.factories import NOON, TaskFactory, holding, record
from truant.judge.kinds import Kind
from truant.judge.verdicts import CLEAR, UNKNOWN

PEOPLE = [Action.RESOLVED, Action.IGNORED, Action.SNOOZED, Action.REOPENED, Action.COMMENTED]
STEPS = ["holds", "holds", "fails again", "new episode", "clear", "unknown", "stale", *PEOPLE]
STATUS_AFTER = {"opened": "open", "reopened": "open", "woke": "open"}


def snapshot():
    return Issue.objects.values().first()


@pytest.mark.django_db
@settings(max_examples=60)
@given(st.lists(st.sampled_from(STEPS), min_size=8, max_size=25))
def test_the_ledger_holds_its_invariants(steps):
    with transaction.atomic():
        play(steps)
        transaction.set_rollback(True)


def play(steps):
    task, now = TaskFactory(), NOON
    verdict = holding(Kind.FAILING, now)
    record([(task, Kind.FAILING, verdict)], now)
    issue, held, failed_since_resolve = Issue.objects.get(), True, False
    for step in steps:
        now += timedelta(minutes=10)
        before = snapshot()
        if step == "stale":
            with pytest.raises(Refused):
                ledger.triage({issue.pk: before["episode"] - 1}, Triage(Action.IGNORED, "x"), now)
            entries = []
        elif step in PEOPLE:
            action = Triage(step, "oncall", "why", until=now + timedelta(minutes=25))
            entries = ledger.triage({issue.pk: before["episode"]}, action, now)
            failed_since_resolve &= before["status"] == "resolved"
            assert not any(entry.announce for entry in entries)
        else:
            if step in ("fails again", "new episode"):
                anchor = now.timestamp() - 1 if step == "new episode" else verdict.anchor
                verdict = replace(verdict, anchor=anchor, latest=now.timestamp())
                failed_since_resolve = True
            told = {"clear": CLEAR, "unknown": UNKNOWN}.get(step, verdict)
            held = held if told is UNKNOWN else told is verdict
            entries = record([(task, Kind.FAILING, told)], now)
            check_pass(before, told, now, failed_since_resolve)
            assert record([(task, Kind.FAILING, told)], now) == [], "a repeat changes nothing"
        check_history(issue, before, entries, held)


def check_pass(before, told, now, failed_since_resolve):
    after = snapshot()
    asleep = before["snoozed_until"] and before["snoozed_until"] > now
    if told is UNKNOWN:
        assert after == before
    elif before["status"] == "ignored" or asleep:
        assert after["status"] == before["status"]
    elif told is CLEAR:
        assert after["status"] == "resolved"
    elif before["resolved_by"] == "oncall" and not failed_since_resolve:
        assert after["status"] == "resolved", "a pass never contradicts a person's resolve"
    else:
        assert after["status"] == "open", "a problem that nobody knows of is never hidden"


def check_history(issue, before, entries, held):
    after = snapshot()
    assert Issue.objects.count() == 1
    assert after["holds"] == held
    assert after["episode"] - before["episode"] in (0, 1)
    changed = any(after[name] != before[name] for name in ("status", "snoozed_until"))
    assert len([entry for entry in entries if entry.action != "commented"]) == changed
    last = issue.history.exclude(action="commented").last().action
    assert after["status"] == STATUS_AFTER.get(last, last)
