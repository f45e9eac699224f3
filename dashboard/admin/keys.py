"""The admin's page for report keys."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest
from django.utils import timezone

from dashboard.admin.frame.secrets import RevocableAdmin, show_once
from dashboard.forms.catalog import ReportKeyForm
from dashboard.server.gate import actor_of
from truant.catalog.keys import issue_key, revoke_keys
from truant.catalog.models import ReportKey
from truant.wording import counted


@admin.register(ReportKey)
class ReportKeyAdmin(RevocableAdmin):
    intro = "A key is for one service, and reads nothing unless it is made to."
    form = ReportKeyForm
    list_display = ["key", "service", "access", "works", "created_at", "revoked_at"]
    search_fields = ["service", "prefix"]
    ordering = ["service", "-id"]
    add_fields = ["service", "access"]

    @admin.display(description="Key")
    def key(self, row: ReportKey) -> str:
        return f"{row.prefix}…"

    @admin.display(boolean=True)
    def works(self, row: ReportKey) -> bool:
        return row.revoked_at is None and not row.is_suspended

    def save_model(self, request: HttpRequest, obj: Any, form: ModelForm, change: bool) -> None:
        obj.secret = issue_key(obj, timezone.now(), actor_of(request))

    def response_add(self, request: HttpRequest, obj: Any, *args: Any, **kwargs: Any) -> Any:
        template, title = "admin/catalog/reportkey/created.html", f"New key for {obj.service}"
        return show_once(self, request, template, title=title, key=obj.secret, row=obj)

    @admin.action(description="Revoke selected keys", permissions=["change"])
    def revoke(self, request: HttpRequest, keys: QuerySet[ReportKey]) -> None:
        count = revoke_keys(keys, timezone.now(), actor_of(request))
        self.message_user(request, f"Revoked {counted(count, 'key')}.")
