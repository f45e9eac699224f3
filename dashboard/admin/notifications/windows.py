"""The admin's pages for maintenance windows."""

from collections.abc import Iterable

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from dashboard.admin.frame.base import TruantAdmin, folded
from dashboard.admin.frame.gated import MANAGE
from dashboard.admin.notifications.coverage import SCOPE_FIELDS, coverage_in_words
from dashboard.forms.maintenance import WindowForm
from dashboard.server.gate import actor_of
from notifications.maintenance import end_windows, open_until, unfinished_windows
from notifications.models import MaintenanceWindow
from truant.judge.durations import format_duration
from truant.wording import counted


@admin.register(MaintenanceWindow)
class WindowAdmin(TruantAdmin):
    intro = "While a window is open, issues are recorded but their announcements wait."
    form = WindowForm
    team_admins_may = MANAGE
    list_display = [
        "__str__",
        "covers",
        "repeats",
        "start",
        "end",
        "ended_at",
        "open_now",
        "origin",
    ]
    actions = ["end_now"]
    ordering = ["-id"]
    fieldsets = [
        (None, {"fields": ["name", *SCOPE_FIELDS, "reason", "timezone"]}),
        ("Once", {"fields": ["start", "end"]}),
        folded("Or on a schedule", ["schedule", "duration"]),
    ]

    def warnings(self, request: HttpRequest, rows: Iterable[MaintenanceWindow]) -> list[str]:
        current = unfinished_windows(timezone.now()).filter(pk__in=[row.pk for row in rows])
        return super().warnings(request, current)

    def covers(self, window: MaintenanceWindow) -> str:
        return coverage_in_words(window, SCOPE_FIELDS)

    def repeats(self, window: MaintenanceWindow) -> str:
        span = format_duration(window.duration or 0)
        return window.schedule and f"{window.schedule} ({window.timezone}) for {span}"

    @admin.display(boolean=True)
    def open_now(self, window: MaintenanceWindow) -> bool:
        return open_until(window, timezone.now()) is not None

    @admin.action(description="End the selected windows now", permissions=["change"])
    def end_now(self, request: HttpRequest, windows: QuerySet[MaintenanceWindow]) -> None:
        ended = end_windows(windows, timezone.now(), actor_of(request))
        self.message_user(request, f"Ended {counted(ended, 'open window')}.")
