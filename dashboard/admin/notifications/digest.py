"""The admin's pages for who gets a digest, and when."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.admin.frame.base import TruantAdmin
from dashboard.admin.frame.gated import MANAGE
from dashboard.forms.notifications import DigestSettingsForm
from dashboard.server.gate import access_of
from notifications.models import DigestSettings
from notifications.operations import (
    delete_digest_settings,
    save_digest_settings,
)


@admin.register(DigestSettings)
class DigestSettingsAdmin(TruantAdmin):
    intro = "It is also sent when all is clear."
    form = DigestSettingsForm
    team_admins_may = MANAGE
    fields = ["to", "at", "timezone"]
    list_display = ["__str__", "at", "timezone", "origin"]
    save_operation = staticmethod(save_digest_settings)
    delete_operation = staticmethod(delete_digest_settings)

    def has_add_permission(self, request: HttpRequest) -> bool:
        has_room = access_of(request).has_teams or not DigestSettings.objects.exists()
        return has_room and self.has_change_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(obj and obj.team_id) and super().has_delete_permission(request, obj)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        if not access_of(request).has_teams:
            context |= {"title": "Digest", "subtitle": None, "has_no_list": True}
        return super().render_change_form(request, context, *args, **kw)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if access_of(request).has_teams:
            return super().changelist_view(request, extra_context)
        if only := DigestSettings.objects.first():
            return redirect("admin:notifications_digestsettings_change", only.pk)
        if self.has_add_permission(request):
            return redirect("admin:notifications_digestsettings_add")
        return super().changelist_view(request, extra_context)
