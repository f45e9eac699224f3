"""Carrying out an action on issues for a page, and telling the user what it changed."""

from collections.abc import Mapping
from datetime import datetime

from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from dashboard.templatetags.formats import minute
from dashboard.templatetags.triage import subject
from issues.events import Triage
from issues.models import Action, Issue, UndoableAction
from issues.outcomes import outcome
from issues.undo import act, remember
from truant.db.bulk import among
from truant.wording import counted, first_few

_MOST_NAMED = 3


@transaction.atomic
def carry_out(
    request: HttpRequest,
    asked: Triage,
    issues: QuerySet[Issue],
    episodes: Mapping[int, int | None],
    stamps: Mapping[int, str],
    now: datetime,
) -> None:
    """What changed is told beside the Undo button, and anything else in a message."""
    reversals = act(episodes, asked, now, stamps)
    changed = {reversal.issue_id for reversal in reversals}
    if changed:
        shown = in_order(issues.filter(among("pk", changed)))
        undoable = UndoableAction(user_id=request.user.pk, at=now, action=asked.action)
        undoable.reversals, undoable.summary = reversals, _what_changed(asked, len(changed))
        undoable.subjects = subjects_in_words(shown)
        undoable.caution = _caution(shown) if asked.action == Action.RESOLVED else ""
        remember(undoable)
    elif asked.note:
        messages.success(request, "Comment added.")
    if asked.action != Action.COMMENTED and (unchanged := episodes.keys() - changed):
        # Someone who was too late must not go away believing that the issue is theirs.
        first = issues.get(pk=min(unchanged))
        others = f" {len(unchanged) - 1} more did not change." * (len(unchanged) > 1)
        messages.info(request, f"Issue {first.pk} {outcome(first, asked.action, False)}.{others}")


def _what_changed(asked: Triage, count: int) -> str:
    action = asked.action
    verb = "Took back the acknowledgement of" if action == Action.UNACKNOWLEDGED else action.label
    end = f" until {minute(asked.until)}" if asked.until else ""
    to = f" to {asked.owner.name}" if asked.owner else ""
    return f"{verb} {counted(count, 'issue')}{end}{to}."


def _caution(resolved: list[Issue]) -> str:
    """For problems that go on, and whose repeats will not reopen their issues."""
    kinds = [issue.evidence for issue in resolved if issue.holds]
    ends = {kind.resolved_until for kind in kinds if not kind.repeats_reopen}
    if not ends:
        return ""
    if len(resolved) == 1:
        return f"It stays resolved until {ends.pop()}, even if the problem goes on."
    return "A problem that simply goes on will not reopen its issue."


def in_order(issues: QuerySet[Issue]) -> list[Issue]:
    return list(issues.select_related("task", "service").order_by("pk"))


def subjects_in_words(issues: list[Issue]) -> str:
    return first_few(issues, _MOST_NAMED, subject)
