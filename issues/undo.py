"""People's actions on the pages, kept for an hour so that each can be taken back exactly."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from issues import aspects, ledger
from issues.events import Restore, Triage
from issues.models import Action, HistoryEntry, Issue, Undo, UndoableAction
from issues.transition import Refused
from truant.db.bulk import among

UNDO_FOR = timedelta(hours=1)
_USER_COLUMNS = ("acknowledger_id", "assignee_id")


class Reversal(NamedTuple):
    """What it takes to put one issue back. `UndoableAction.reversals` stores these as lists."""

    issue_id: int
    episode: int
    entry_id: int
    stamp: str
    """Of the issue as the action left it."""
    former: dict[str, Any]
    """What the columns of the action's aspect held before."""


@transaction.atomic
def act(
    episodes: Mapping[int, int | None], action: Triage, now: datetime, stamps: Mapping[int, str]
) -> list[Reversal]:
    """Like `ledger.triage`. Returns a reversal for each issue that changed."""
    before = {issue.pk: issue for issue in ledger.lock_for_triage(episodes, now)}
    entries = ledger.triage(episodes, action, now, stamps)
    return [
        Reversal(
            entry.issue_id,
            entry.episode,
            entry.pk,
            aspects.stamp_of(entry.issue),
            aspect.values(before[entry.issue_id]),
        )
        for entry in entries
        if (aspect := aspects.aspect_of(entry.action))
    ]


def remember(action: UndoableAction) -> None:
    UndoableAction.objects.filter(at__lte=action.at - UNDO_FOR).delete()
    action.save()


def undoable_by(user_id: int | None, now: datetime) -> QuerySet[UndoableAction]:
    """The latest first. Those that have been undone already are among them."""
    return UndoableAction.objects.filter(user=user_id or 0, at__gt=now - UNDO_FOR).order_by("-id")


def reversals_of(action: UndoableAction) -> dict[int, Reversal]:
    return {row[0]: Reversal(*row) for row in action.reversals}


@transaction.atomic
def undo(action: UndoableAction, by: str, now: datetime) -> bool:
    """Put every issue back as it was, or none if it raises `Refused`. False if it is undone."""
    if not UndoableAction.objects.filter(pk=action.pk, is_undone=False).update(is_undone=True):
        return False
    reversals = reversals_of(action)
    issues = ledger.lock_for_triage(reversals, now)
    for issue in issues:
        _check_unchanged(issue, reversals[issue.pk], action.action, now)
    formers = [reversal.former for reversal in reversals.values()]
    user_ids = {former.get(column) or 0 for former in formers for column in _USER_COLUMNS}
    names = dict(User.objects.filter(pk__in=user_ids).values_list("pk", "username"))
    events = [(issue, _restore(reversals[issue.pk].former, by, names)) for issue in issues]
    ledger.apply_locked(events, now)
    taken_back = among("pk", [reversal.entry_id for reversal in reversals.values()])
    HistoryEntry.objects.filter(taken_back).update(undo=Undo.TAKEN_BACK)
    return True


def _check_unchanged(issue: Issue, reversal: Reversal, action: str, now: datetime) -> None:
    own = aspects.aspect_of(action)
    # Only an assignment outlasts an episode. An acknowledgement that was put back on a problem
    # which has since ended or returned would silence it.
    relevant = {own} if own is aspects.ASSIGNMENT else {own, aspects.STATUS}
    for aspect, entry in aspects.changes_since(reversal.stamp, issue):
        if aspect in relevant:
            raise Refused(f"{aspects.change_in_words(issue, entry, now)}, so nothing was undone.")
    if own is not aspects.ASSIGNMENT and issue.episode != reversal.episode:
        raise Refused(f"Issue {issue.pk} has happened again since, so nothing was undone.")


def _restore(former: Mapping[str, Any], by: str, names: Mapping[int, str]) -> Restore:
    """A former owner's account may have been deleted meanwhile, and is then not in `names`."""
    field = Issue._meta.get_field
    columns = {name: field(name).to_python(value) for name, value in former.items()}  # type: ignore[union-attr]
    columns |= {name: None for name in _USER_COLUMNS if former.get(name, 0) not in (0, *names)}
    if "status" in columns:
        status = columns["status"]
        return Restore(columns, Action.REOPENED if status == "open" else Action(status), by)
    if "assignee_id" in columns:
        owner = names.get(columns["assignee_id"], "")
        return Restore(columns, Action.ASSIGNED if owner else Action.UNASSIGNED, by, owner)
    owner = columns["acknowledged_by"]
    return Restore(columns, Action.ACKNOWLEDGED if owner else Action.UNACKNOWLEDGED, by, owner)
