"""Reading the audit log, for the admin, the API and `truant audit`."""

from datetime import datetime
from typing import Annotated, Any, Literal

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.actors import Via
from truant.catalog.audit.entries import AuditEntry
from truant.catalog.models import Service
from truant.db.search import holding_words
from truant.shapes import JsonShape

FILTERS = {
    "by": "by",
    "via": "via",
    "kind": "kind",
    "name": "name",
    "service": "service",
    "team": "team_name",
    "since": "at__gte",
    "until": "at__lt",
}
"""The lookup for each filter of the API and the command."""


class AuditEntryShape(JsonShape):
    id: int
    at: datetime
    by: str | None
    via: Via
    detail: str | None
    """Which file, token, setting, source or provider."""
    action: Literal["add", "change", "delete"]
    kind: str
    """Such as task, channel or maintenance_window."""
    row_id: int | None
    name: str
    service: str | None
    team: Annotated[str | None, "team_name"]
    changes: list[dict[str, Any]]
    """Each has `field`, `old`, `new` and `secret`. A secret's value is ••• if it is set."""


def readable_entries(access: Access) -> QuerySet[AuditEntry]:
    """A team's admins read what was done to the team's rows, but for services that it has lost."""
    entries = AuditEntry.objects.all()
    if (teams := access.team_ids(Role.ADMIN)) is None:
        return entries
    lost = Service.objects.exclude(team__in=teams).values("name")
    return entries.filter(Q(team_id__in=teams) & ~Q(service__in=lost))


def search_entries(entries: QuerySet[AuditEntry], text: str) -> QuerySet[AuditEntry]:
    searched = ("by", "detail", "kind", "name", "service", "team_name", "changes_text")
    entries = entries.alias(changes_text=Cast("changes", TextField()))
    return entries.filter(holding_words(text, searched))
