"""Runs the transition function on stored issues: locked, and saved with their history."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from operator import attrgetter

from django.db import transaction
from django.db.models import Q, QuerySet

from issues.models import TRUANT, Action, HistoryEntry, Issue, Status
from issues.owners import Person, user_ids
from issues.transition import Event, Refused, Triage, transition
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Service
from truant.db.bulk import Writes, among, create_rows
from truant.db.wakeups import wake_worker
from truant.judge.kinds import Kind

# Small enough that a report never waits long behind a pass.
CHUNK = 500
_CHANGING = [
    *("status", "severity", "holds", "episode", "anchors", "returned", "since", "details"),
    *("runbook", "changed_at", "cleared_at", "resolved_by", "dismissed_at", "snoozed_until"),
    *("occurrences", "judged_under", "ended", "acknowledged_by", "seen_until"),
]
_state = attrgetter(*_CHANGING)


def fingerprint(kind: Kind, service: str, environment: str, task: str | None) -> str:
    # JSON keeps the parts apart whatever characters they hold.
    return hashlib.sha256(json.dumps([kind, service, environment, task]).encode()).hexdigest()


def changeable(issues: QuerySet[Issue]) -> QuerySet[Issue]:
    """Those that a verdict of clear could change."""
    return issues.filter(Q(holds=True) | Q(status__in=[Status.OPEN, Status.SNOOZED]))


def differ(one: Issue, other: Issue) -> bool:
    return _state(one) != _state(other)


def record(
    events: Sequence[tuple[Issue, Event]], now: datetime, pass_token: str
) -> list[HistoryEntry]:
    """Apply the judge's events, inside a transaction.

    Each is paired with its issue as it was last read, or with an unsaved one. Either way it is
    applied to the issue as it is stored now, which a person may have changed meanwhile.
    """
    if not events:
        return []
    rows = _locked(Issue.objects.filter(fingerprint__in=[issue.fingerprint for issue, _ in events]))
    stored = {issue.fingerprint: issue for issue in rows}
    current = [(stored.get(issue.fingerprint, issue), event) for issue, event in events]
    return _apply(current, now, pass_token)


@transaction.atomic
def apply_to(issues: QuerySet[Issue], event: Event, now: datetime) -> list[HistoryEntry]:
    return _apply([(issue, event) for issue in _locked(issues)], now)


@transaction.atomic
def triage(episodes: Mapping[int, int | None], action: Triage, now: datetime) -> list[HistoryEntry]:
    """A person's action on all of these issues, or on none if it raises `Refused`.

    `episodes` maps each issue's id to the episode that the person saw, or to None for any.
    """
    if action.action == Action.ACKNOWLEDGED and action.owner is None:
        action = replace(action, owner=Person(action.by, user_ids([action.by]).get(action.by)))
    ids = sorted(pk for pk in episodes if 0 < pk < 2**63)
    # An action can set a deadline, as a snooze does, or change which hung runs count.
    chosen = Issue.objects.filter(among("pk", ids))
    services = Service.objects.filter(pk__in=chosen.filter(task=None).values("service"))
    if services.update(judge_at=now.timestamp()):
        wake_worker()
    request_judgement(chosen.exclude(task=None).values_list("task", flat=True))
    issues = list(_locked(chosen))
    if missing := episodes.keys() - {issue.pk for issue in issues}:
        raise Refused(f"There is no issue {min(missing)}.")
    return _apply([(issue, replace(action, episode=episodes[issue.pk])) for issue in issues], now)


def _locked(issues: QuerySet[Issue]) -> QuerySet[Issue]:
    # Everyone locks in the same order, so nobody deadlocks.
    return issues.select_for_update(of=["self"], no_key=True).order_by("pk")


def _apply(
    events: Sequence[tuple[Issue, Event]], now: datetime, pass_token: str = ""
) -> list[HistoryEntry]:
    writes, entries = Writes(Issue), []
    for issue, event in events:
        before = writes.columns_of(issue)
        for entry in transition(issue, event, now):
            entry.pass_token = pass_token
            entries.append(entry)
        if issue.status:
            writes.add(issue, before)
    writes.save()
    users = user_ids({entry.by for entry in entries} - {TRUANT})
    for entry in entries:
        entry.user_id = users.get(entry.by)
    return create_rows(entries)
