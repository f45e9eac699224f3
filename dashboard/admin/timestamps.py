"""Timestamp gauges in the admin."""

from typing import Any

from django import forms
from django.contrib import admin
from django.utils import timezone as clock

from dashboard.admin.frame.base import TruantAdmin, folded
from dashboard.forms.catalog import TaskForm
from dashboard.forms.fields import DurationField
from scanner.models import Timestamp
from scanner.operations import delete_timestamps, save_timestamps
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS


class TimestampForm(forms.ModelForm):
    schedule = forms.CharField(
        required=False,
        max_length=500,
        widget=TaskForm.base_fields["schedule"].widget,
        help_text="Cron, such as 0 2 * * *, or systemd OnCalendar.",
    )
    every = DurationField(
        required=False, help_text="Instead of a schedule: a period from its last success."
    )
    dialect = TaskForm.base_fields["dialect"]

    def clean(self) -> dict[str, Any] | None:
        if self.cleaned_data.keys() >= set(SCHEDULE_FIELDS):
            typed = Timestamp(**{name: self.cleaned_data[name] for name in SCHEDULE_FIELDS})
            typed.check_schedule(clock.now().timestamp())
        return super().clean()


@admin.register(Timestamp)
class TimestampAdmin(TruantAdmin):
    form = TimestampForm
    fieldsets = [
        (None, {"fields": ["service", "environment", "name", "connection", "metric"]}),
        ("Schedule", {"fields": ["schedule", "every", "timezone"]}),
        folded("Its scheduler", ["dialect"]),
    ]
    list_display = ["name", "service", "environment", "connection", "metric", "origin"]
    list_select_related = ["connection"]
    search_fields = ["name", "service", "metric"]
    save_operation = staticmethod(save_timestamps)
    delete_operation = staticmethod(delete_timestamps)
