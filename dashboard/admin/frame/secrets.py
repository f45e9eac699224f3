"""What the pages for report keys, status links and API tokens share: a secret shown only once."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.template.response import TemplateResponse

from dashboard.admin.frame.base import ReadOnlyAdmin, TruantAdmin


def show_once(
    page: admin.ModelAdmin, request: HttpRequest, template: str, **context: Any
) -> TemplateResponse:
    """Renders a new secret directly: a message would store it in a cookie or the session."""
    return TemplateResponse(request, template, page.admin_site.each_context(request) | context)


class RevocableAdmin(ReadOnlyAdmin):
    """A row can be added and then revoked, but never edited. A subclass defines `revoke`."""

    team_admins_may = ("view", "add", "change")
    actions = ["revoke"]
    add_fields: list[str]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return TruantAdmin.has_add_permission(self, request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else self.add_fields
