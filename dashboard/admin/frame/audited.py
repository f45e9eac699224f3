"""Puts the audit log in the place of Django's own admin log, so that there is one record."""

from typing import Any

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from dashboard.admin.frame.plain_words import PlainWordsAdmin
from dashboard.server.gate import actor_of
from truant.catalog.audit.entries import kind_of_row
from truant.catalog.audit.recording import Edit, record, values_of
from truant.catalog.audit.values import Values


class AuditedAdmin(PlainWordsAdmin):
    """The base of every admin page. Operations write the entries, so the page logs nothing."""

    has_audit_log = True
    """False for records that are no settings, such as issues."""

    def log_addition(self, *args: Any, **kwargs: Any) -> Any:
        pass

    log_change = log_deletions = log_addition

    def history_view(
        self, request: HttpRequest, object_id: str, *_: Any, **__: Any
    ) -> HttpResponse:
        if (row := self.get_object(request, object_id)) is None:
            raise Http404
        query = {"kind": kind_of_row(row), "row_id": row.pk or 0}
        return redirect(reverse("admin:catalog_auditentry_changelist", query=query))

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete_queryset(request, [obj])

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        """For the models of libraries, which have no operation of ours."""
        rows = list(queryset)
        edits = [Edit(row, self.audited_values(row), None) for row in rows]
        record(edits, timezone.now(), actor_of(request))
        for row in rows:
            row.delete()

    def audited_values(self, row: Any) -> Values:
        return values_of(row)
