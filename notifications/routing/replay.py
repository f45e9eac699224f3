"""Replays an issue's unrouted history one announced change at a time.

Several changes can be waiting, as after a restart. Deciding on the issue as it is now would cancel
a failure against its recovery, or describe an earlier episode with the facts of a later one.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from issues.models import TRUANT, Action, HistoryEntry, Issue, Status
from truant.judge.endings import Ending, Reason


class Change(NamedTuple):
    issue: Issue
    """As it was after the change."""
    entries: Sequence[HistoryEntry]
    """At most one entry that is news, and the quiet ones around it."""
    seen: str = ""
    """The problem as the entry recorded it, if the issue has changed again since."""
    is_past: bool = False


def changes(issue: Issue, entries: Sequence[HistoryEntry]) -> list[Change]:
    """The last change always has the issue as it is now, and may have no entries."""
    news = [n for n, entry in enumerate(entries) if _is_news(entry)]
    if not news:
        return [Change(issue, entries)]
    found, cuts = [], [0, *news[1:], len(entries)]
    for index, start, end in zip(news, cuts, cuts[1:], strict=False):
        entry = entries[index]
        is_problem = entry.action != Action.RESOLVED
        if entry.episode != issue.episode or (is_problem and issue.resolved_by == TRUANT):
            seen = entry.note if is_problem and entry.announce else ""
            found.append(Change(_as_of(issue, entry), entries[start:end], seen, is_past=True))
        else:
            found.append(Change(issue, entries[start:end]))
    return [*found, Change(issue, ())] if found[-1].is_past else found


def _is_news(entry: HistoryEntry) -> bool:
    return entry.announce or (entry.action == Action.ACKNOWLEDGED and not entry.undo)


def _as_of(issue: Issue, entry: HistoryEntry) -> Issue:
    """A copy of the issue, with what history knows of that moment. It is never saved."""
    past = copy(issue)
    past.severity, past.episode, past.snoozed_until = entry.severity, entry.episode, None
    past.changed_at, past.details = entry.at, entry.details or issue.details
    past.holds = entry.action != Action.RESOLVED
    past.status, past.resolved_by = (Status.OPEN, "") if past.holds else (Status.RESOLVED, TRUANT)
    past.acknowledged_by = entry.owner if entry.action == Action.ACKNOWLEDGED else ""
    past.cleared_at, past.seen_until = None if past.holds else entry.at, None
    by = "" if entry.by == TRUANT else entry.by
    past.ending = Ending(Reason(entry.reason), entry.note, by) if entry.reason else None
    if entry.episode != issue.episode:
        past.since = (issue.history.filter(episode=entry.episode).first() or entry).at
    return past
