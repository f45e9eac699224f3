"""The three things about an issue that people change, and how to tell that one has changed.

A form carries the issue's **stamp**, which holds a checksum of each aspect as the page showed it.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from zlib import crc32

from issues.models import Action, HistoryEntry, Issue
from truant.judge.durations import duration_in_words

STAMP_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{8}){2}"


class Aspect(NamedTuple):
    columns: tuple[str, ...]
    """Everything that its actions write."""
    actions: tuple[Action, ...]

    def values(self, issue: Issue) -> dict[str, str | int | None]:
        """In a form that JSON holds without loss."""
        stored = {name: getattr(issue, name) for name in self.columns}
        return {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in stored.items()
        }

    def checksum(self, issue: Issue) -> str:
        stored = (getattr(issue, name) for name in self.columns)
        # The same moment must give the same sum in whatever zone it was written.
        plain = [value.timestamp() if isinstance(value, datetime) else value for value in stored]
        return f"{crc32(repr(list(map(str, plain))).encode()):08x}"


STATUS = Aspect(
    ("status", "changed_at", "resolved_by", "dismissed_at", "snoozed_until"),
    (Action.OPENED, Action.REOPENED, Action.RESOLVED, Action.IGNORED, Action.SNOOZED, Action.WOKE),
)
ACKNOWLEDGEMENT = Aspect(
    ("acknowledged_by", "acknowledger_id"), (Action.ACKNOWLEDGED, Action.UNACKNOWLEDGED)
)
ASSIGNMENT = Aspect(("assignee_id",), (Action.ASSIGNED, Action.UNASSIGNED))
_ASPECTS = (STATUS, ACKNOWLEDGEMENT, ASSIGNMENT)


def aspect_of(action: str) -> Aspect | None:
    """None for a comment, which changes nothing."""
    return next((aspect for aspect in _ASPECTS if action in aspect.actions), None)


def stamp_of(issue: Issue) -> str:
    return "-".join(aspect.checksum(issue) for aspect in _ASPECTS)


def changes_since(stamp: str, issue: Issue) -> Iterator[tuple[Aspect, HistoryEntry | None]]:
    """Each aspect that differs from the stamp, with the entry that last changed it, if any did."""
    for aspect, checksum in zip(_ASPECTS, stamp.split("-"), strict=False):
        if aspect.checksum(issue) != checksum:
            yield aspect, issue.history.filter(action__in=aspect.actions).order_by("id").last()


def change_in_words(issue: Issue, entry: HistoryEntry | None, now: datetime) -> str:
    """Such as "Issue 7 (Failing: backup) was ignored by ada 2 minutes ago"."""
    subject = f"Issue {issue.pk} ({str(issue)[:80]})"
    if entry is None:
        return f"{subject} has changed"
    verb = "reopened" if entry.action == Action.WOKE else entry.action
    if entry.action == Action.ASSIGNED:
        verb += f" to {entry.owner}"
    elif entry.action == Action.SNOOZED and issue.snoozed_until and issue.snoozed_until > now:
        verb += f" for another {duration_in_words((issue.snoozed_until - now).total_seconds())}"
    age = (now - entry.at).total_seconds() // 60 * 60
    when = f"{duration_in_words(age)} ago" if age > 0 else "just now"
    return f"{subject} was {verb} by {entry.by} {when}"
