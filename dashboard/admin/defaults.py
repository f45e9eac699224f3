"""The admin's page for the default thresholds, and the groups in which forms show thresholds."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from dashboard.admin.frame.base import TruantAdmin, folded
from dashboard.forms.thresholds import DefaultsForm
from truant.catalog.models import Defaults
from truant.judge.thresholds import OFF, THRESHOLDS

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
