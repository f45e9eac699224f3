"""The admin's pages for API tokens."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from dashboard.admin.frame.audited import AuditedAdmin
from dashboard.admin.frame.secrets import show_once
from dashboard.forms.tokens import TokenForm
from dashboard.server.gate import actor_of
from truant.accounts.models import ApiToken
from truant.accounts.tokens import rename_token, revoke_tokens

_FACTS = ["read_only", "created_at", "last_used_at", "expires_at", "revoked_at"]


@admin.register(ApiToken)
class ApiTokenAdmin(AuditedAdmin):
    form = TokenForm
    list_display = ["prefix", "user", "name", *_FACTS]
    list_select_related = ["user"]
    search_fields = ["user__username", "name", "prefix"]
    actions = ["revoke"]

    def get_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> Any:
        return ["user", "name", *(["prefix", *_FACTS] if obj else ["read_only", "expires"])]

    def get_readonly_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> list[str]:
        return ["user", "prefix", *_FACTS] if obj else []

    def formfield_for_foreignkey(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        users = User.objects.filter(is_active=True).order_by("username")
        return super().formfield_for_foreignkey(db_field, request, queryset=users, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            rename_token(obj, form.cleaned_data["name"], timezone.now(), actor_of(request))
        else:
            obj.secret = form.issue(request, timezone.now())

    def response_add(self, request: HttpRequest, obj: Any, *args: Any) -> HttpResponse:
        template = "admin/dashboard/new_token.html"
        return show_once(self, request, template, title="New API token", token=obj)

    @admin.action(description="Revoke the selected tokens", permissions=["change"])
    def revoke(self, request: HttpRequest, tokens: QuerySet[ApiToken]) -> None:
        self.message_user(
            request, f"Tokens revoked: {revoke_tokens(tokens, timezone.now(), actor_of(request))}."
        )
