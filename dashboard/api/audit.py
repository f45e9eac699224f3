"""Reading the audit log."""

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from ninja.errors import HttpError

from dashboard.api.frame.answers import Page, page
from dashboard.api.frame.auth import own_access
from dashboard.api.frame.paging import LongTextListing
from dashboard.api.frame.values import Moment, Name
from truant.accounts.audit import FILTERS, AuditEntryShape, readable_entries, search_entries
from truant.accounts.models import Role
from truant.actors import Via

router = Router(tags=["audit"])


class AuditListing(LongTextListing):
    by: Name = ""
    via: Via | None = None
    kind: Name = ""
    name: Name = ""
    service: Name = ""
    team: Name = ""
    since: Moment | None = None
    until: Moment | None = None
    q: Name = ""
    """Words that must all occur in the entry."""


@router.get("", response=Page[AuditEntryShape])
def list_audit_entries(request: HttpRequest, query: Query[AuditListing]) -> HttpResponse:
    """The newest first. An admin reads all of them, and a team's admin those of the team."""
    access = own_access(request)
    if not access.may_somewhere(Role.ADMIN):
        raise HttpError(403, "The audit log needs the admin role.")
    entries = search_entries(readable_entries(access).filter(**query.lookups(FILTERS)), query.q)
    return page([AuditEntryShape.dump(entry) for entry in entries[query.window]], entries.count())
