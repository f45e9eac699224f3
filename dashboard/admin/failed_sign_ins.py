"""The admin's page for failed sign-ins, which lifts a lock."""

from typing import Any

from axes.models import AccessAttempt
from django.contrib import admin
from django.http import HttpRequest

from dashboard.admin.frame.audited import AuditedAdmin
from truant.catalog.audit.values import Values


@admin.register(AccessAttempt)
class FailedSignInAdmin(AuditedAdmin):
    intro = "Deleting a row lifts its lock."
    list_display = ("username", "ip_address", "failures_since_start", "attempt_time")
    fields = list_display
    search_fields = ["username"]

    def audited_values(self, row: Any) -> Values:
        return {"username": row.username, "ip_address": row.ip_address}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
