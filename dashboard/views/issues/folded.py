"""Draws an issue beneath the upstream one that explains it, where a list has them both."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from issues.freshness import judged_until
from issues.models import Issue
from truant.accounts.access import Access
from truant.accounts.models import Role

HAS_FOLDED = Exists(Issue.objects.filter(folded_under=OuterRef("pk")))
MOST_FOLDED_SHOWN = 50
_MOST_NAMED = 3


class FoldedRow(NamedTuple):
    issue: Issue
    summary: str
    may_respond: bool


class Folded(NamedTuple):
    """The issues under one cause."""

    rows: list[FoldedRow]
    total: int
    """Of them all, which may be more than are shown."""

    @property
    def names(self) -> str:
        names = list(dict.fromkeys(str(row.issue.task)[:60] for row in self.rows))
        return ", ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")


def without_folded(issues: QuerySet[Issue]) -> QuerySet[Issue]:
    """Leaves out only those whose cause is among the rest, so that none can go missing."""
    cause = issues.filter(pk=OuterRef("folded_under"))
    # A cause that is itself drawn under another has no row to draw this one under.
    stands_alone = Q(folded_under=None) | ~Exists(cause.filter(~Exists(cause)))
    any_at_all = Exists(Issue.objects.filter(folded_under__isnull=False))
    return issues.filter(stands_alone).annotate(is_cause=HAS_FOLDED, any_folded=any_at_all)


def any_folded(rows: Sequence[Issue]) -> bool:
    """For rows from `without_folded`: whether it may have left any issue out."""
    return bool(rows) and vars(rows[0])["any_folded"]


def folded_under(
    rows: Sequence[Issue], issues: QuerySet[Issue], access: Access, now: datetime
) -> dict[int, Folded]:
    """By the id of each of these rows, the `issues` that `without_folded` left out for it."""
    if not (causes := [row.pk for row in rows if vars(row)["is_cause"]]):
        return {}
    by_cause = F("folded_under")
    ranked = issues.filter(folded_under__in=causes).exclude(pk__in=[row.pk for row in rows])
    ranked = ranked.annotate(
        siblings=Window(Count("pk"), partition_by=by_cause),
        place=Window(RowNumber(), order_by=["since", "id"], partition_by=by_cause),
    )
    shown, counts, until = defaultdict(list), {}, judged_until(now)
    for issue in ranked.filter(place__lte=MOST_FOLDED_SHOWN).order_by("since", "id"):
        may_respond = access.may(Role.RESPONDER, issue.service)
        seen = issue.explain(now, until).seen
        shown[issue.folded_under_id].append(FoldedRow(issue, seen, may_respond))
        counts[issue.folded_under_id] = vars(issue)["siblings"]
    return {pk: Folded(shown[pk], counts[pk]) for pk in causes if pk in shown}
