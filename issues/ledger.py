"""Runs the transition function on stored issues: locked, and saved with their history."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from operator import attrgetter

from django.db import transaction
from django.db.models import Q, QuerySet

from issues.aspects import aspect_of, change_in_words, changes_since, stamp_of
from issues.events import Event, Triage
from issues.models import TRUANT, Action, HistoryEntry, Issue, Status
from issues.owners import Person, user_ids
from issues.transition import Refused, transition
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Service
from truant.db.bulk import among, could_be_an_id
from truant.db.wakeups import wake_worker
from truant.db.writes import Writes, create_rows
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
    return apply_locked(current, now, pass_token)


@transaction.atomic
def apply_to(issues: QuerySet[Issue], event: Event, now: datetime) -> list[HistoryEntry]:
    return apply_locked([(issue, event) for issue in _locked(issues)], now)


@transaction.atomic
def triage(
    episodes: Mapping[int, int | None],
    action: Triage,
    now: datetime,
    stamps: Mapping[int, str] | None = None,
) -> list[HistoryEntry]:
    """A person's action on all of these issues, or on none if it raises `Refused`.

    `episodes` maps each issue's id to the episode that the person saw, or to None for any.
    `stamps` says how they saw the rest of it: see `issues.aspects`.
    """
    if action.action == Action.ACKNOWLEDGED and action.owner is None:
        action = replace(action, owner=Person(action.by, user_ids([action.by]).get(action.by)))
    events = []
    for issue in lock_for_triage(episodes, now):
        event = replace(action, episode=episodes[issue.pk])
        if stamps and stamps.get(issue.pk):
            _refuse_if_outdated(issue, event, stamps[issue.pk], now)
        events.append((issue, event))
    return apply_locked(events, now)


def lock_for_triage(ids: Collection[int], now: datetime) -> list[Issue]:
    """Call it in a transaction. It raises `Refused` unless all of these issues exist."""
    # An action can set a deadline, as a snooze does, or change which hung runs count.
    chosen = Issue.objects.filter(among("pk", sorted(pk for pk in ids if could_be_an_id(pk))))
    services = Service.objects.filter(pk__in=chosen.filter(task=None).values("service"))
    if services.update(judge_at=now.timestamp()):
        wake_worker()
    request_judgement(chosen.exclude(task=None).values_list("task", flat=True))
    issues = list(_locked(chosen))
    if missing := set(ids) - {issue.pk for issue in issues}:
        raise Refused(f"There is no issue {min(missing)}.")
    return issues


def _refuse_if_outdated(issue: Issue, action: Triage, stamp: str, now: datetime) -> None:
    if stamp == stamp_of(issue):
        return
    # An action that would change nothing overwrites nothing, as when two people resolve at once.
    if not any(aspect_of(entry.action) for entry in transition(copy(issue), action, now)):
        return
    for aspect, entry in changes_since(stamp, issue):
        # Someone who acknowledges and then at once resolves has not overlooked anything.
        if aspect is aspect_of(action.action) or (entry and entry.by != action.by):
            change = change_in_words(issue, entry, now)
            raise Refused(f"{change}, after you looked. Look at it again before you decide.")


def _locked(issues: QuerySet[Issue]) -> QuerySet[Issue]:
    # Everyone locks in the same order, so nobody deadlocks.
    return issues.select_for_update(of=["self"], no_key=True).order_by("pk")


def apply_locked(
    events: Sequence[tuple[Issue, Event]], now: datetime, pass_token: str = ""
) -> list[HistoryEntry]:
    """Apply each event to its issue, which this transaction has locked, and save the result."""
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
