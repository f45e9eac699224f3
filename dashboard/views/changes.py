"""Tells an open page whether any issue has changed, far more cheaply than drawing it again.

Each visible tab asks every second. A held connection would answer sooner, but a browser has only
six for each host, and each web process of a fleet would have to watch the database. The answer is
made from the last few minutes of the caller's own history, so its cost does not grow with the
ledger, and it does not move when another team's issue does.
"""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Exists, Max, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.server.gate import access_of, gated
from dashboard.templatetags.triage import subject
from issues.models import Action, HistoryEntry, Issue, Status
from truant.accounts.access import Access

# A pass dates its entries by its start, so this must be longer than a pass takes.
_RECENT = timedelta(minutes=5)
_MOST_NAMED = 3
_OPENINGS = (Action.OPENED, Action.REOPENED, Action.WOKE)


@gated
@require_safe
def changes(request: HttpRequest) -> HttpResponse:
    """`stamp` changes with every new entry, and is empty if there is none. Ages are in seconds."""
    now = timezone.now()
    # Entries leave the count once a minute, because each time they do, pages are fetched again.
    since = (now - _RECENT).replace(second=0, microsecond=0)
    access = access_of(request)
    recent = access.visible(HistoryEntry.objects.filter(at__gte=since))
    # Naming every action lets the index on (action, at) be used. The count notices an entry that
    # PostgreSQL commits after a later one.
    found = recent.filter(action__in=Action.values).aggregate(count=Count("*"), latest=Max("at"))
    if not found["count"]:
        return JsonResponse({"stamp": "", "age": None, "opened": []})
    return JsonResponse(
        {
            "stamp": f"{found['count']} {found['latest'].timestamp()}",
            "age": (now - found["latest"]).total_seconds(),
            "opened": _newly_opened(recent, access, now),
        }
    )


def _newly_opened(
    recent: QuerySet[HistoryEntry], access: Access, now: datetime
) -> list[dict[str, Any]]:
    """The latest that are still open, except those that a person reopened or a cause explains."""
    openings = recent.filter(action__in=_OPENINGS, announce=True, issue__status=Status.OPEN)
    cause = access.visible(Issue.objects.filter(pk=OuterRef("issue__folded_under")))
    openings = openings.exclude(Exists(cause)).order_by("-at", "-id")
    latest = openings.select_related("issue__task", "issue__service")[:_MOST_NAMED]
    # An issue that has opened twice is named once, for the later time.
    by_issue = {entry.issue: entry for entry in reversed(latest)}
    return [
        {
            "key": f"{issue.pk}:{entry.episode}",
            "url": issue.get_absolute_url(),
            "text": subject(issue),
            "age": (now - entry.at).total_seconds(),
        }
        for issue, entry in reversed(by_issue.items())
    ]
