"""Finding the rows that the caller may see or change, and refusing the others."""

from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from ninja.errors import HttpError

from dashboard.api.frame.auth import own_access
from dashboard.server import gate
from dashboard.server.gate import Row
from truant.accounts.models import Role


def find(request: HttpRequest, rows: QuerySet[Row], pk: int, role: Role = Role.VIEWER) -> Row:
    try:
        return gate.find(request, rows, pk, role)
    except Http404:
        raise _no_such_row(rows, pk) from None


def managed(request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
    """The rows of which the caller is an admin."""
    if not (access := own_access(request)).may_somewhere(Role.ADMIN):
        raise HttpError(403, "This needs the admin role.")
    return access.rows(rows, Role.ADMIN)


def find_managed(request: HttpRequest, rows: QuerySet[Any], pk: int) -> Any:
    """Like `find`, for any row that a team may own, and for a team."""
    access = own_access(request)
    if (row := access.visible(rows).filter(pk=pk).first()) is None:
        raise _no_such_row(rows, pk)
    access.require(Role.ADMIN, row)
    return row


def _no_such_row(rows: QuerySet[Any], pk: int) -> HttpError:
    return HttpError(404, f"There is no {rows.model._meta.verbose_name} {pk}.")
