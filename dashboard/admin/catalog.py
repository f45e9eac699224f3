"""The admin's pages for the default thresholds and report keys."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import ModelForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils import timezone

from dashboard.admin.base import ReadOnlyAdmin, TruantAdmin, folded
from dashboard.forms.catalog import DefaultsForm, ReportKeyForm
from dashboard.server.gate import actor_of
from truant.catalog.keys import issue_key, revoke_keys
from truant.catalog.models import Defaults, ReportKey
from truant.judge.thresholds import OFF, THRESHOLDS
from truant.wording import counted

_COMMON = ["missed_after", "overrun_after", "failure_threshold", "skip_threshold"]
_OPTIONAL = [
    name
    for name, threshold in THRESHOLDS.items()
    if not threshold.default and threshold.unset == OFF
]


def threshold_fieldsets(names: list[str]) -> list[Any]:
    rest = [name for name in names if name not in _COMMON + _OPTIONAL]
    hint = "Type durations like 90s, 15m, 1h30m or 7d. A blank inherits the value shown."
    return [
        ("Thresholds", {"fields": _COMMON, "description": hint}),
        folded("Checks that are off until set", _OPTIONAL),
        folded("More thresholds", rest),
    ]


@admin.register(Defaults)
class DefaultsAdmin(TruantAdmin):
    form = DefaultsForm
    fieldsets = threshold_fieldsets(list(THRESHOLDS))
    intro = "An override replaces these for the tasks that it wins."

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:catalog_defaults_change", 1)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changeform_view(request, *args, **kwargs)
        if isinstance(response, TemplateResponse) and response.context_data:
            response.context_data |= {
                "title": "Default thresholds",
                "subtitle": None,
                "has_no_list": True,
                "show_save_and_continue": False,
            }
        return response

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        """Until someone saves the defaults, no row exists, so the form shows an unsaved one."""
        return Defaults.objects.first() or Defaults()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(ReportKey)
class ReportKeyAdmin(ReadOnlyAdmin):
    intro = "A key is for one service, and reads nothing unless it is made to."
    form = ReportKeyForm
    team_admins_may = ("view", "add", "change")
    list_display = ["key", "service", "access", "works", "created_at", "revoked_at"]
    search_fields = ["service", "prefix"]
    ordering = ["service", "-id"]
    actions = ["revoke"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return TruantAdmin.has_add_permission(self, request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else ["service", "access"]

    @admin.display(description="Key")
    def key(self, row: ReportKey) -> str:
        return f"{row.prefix}…"

    @admin.display(boolean=True)
    def works(self, row: ReportKey) -> bool:
        return row.revoked_at is None and not row.is_suspended

    def save_model(self, request: HttpRequest, obj: Any, form: ModelForm, change: bool) -> None:
        obj.secret = issue_key(obj, timezone.now(), actor_of(request))

    def response_add(self, request: HttpRequest, obj: Any, *args: Any, **kwargs: Any) -> Any:
        # Render the secret directly: an admin message would store it in a cookie or the session.
        context = {"title": f"New key for {obj.service}", "key": obj.secret, "row": obj}
        template = "admin/catalog/reportkey/created.html"
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    @admin.action(description="Revoke selected keys", permissions=["change"])
    def revoke(self, request: HttpRequest, keys: QuerySet[ReportKey]) -> None:
        count = revoke_keys(keys, timezone.now(), actor_of(request))
        self.message_user(request, f"Revoked {counted(count, 'key')}.")
