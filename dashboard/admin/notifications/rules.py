"""The admin's pages for rules."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from dashboard.admin.frame.base import TruantAdmin, folded
from dashboard.admin.frame.gated import MANAGE
from dashboard.admin.notifications.coverage import SCOPE_FIELDS, coverage_in_words
from dashboard.forms.notifications import RuleForm
from dashboard.server.gate import actor_of
from notifications.models import Rule
from notifications.operations import (
    save_rules,
)
from truant.judge.durations import format_duration


@admin.register(Rule)
class RuleAdmin(TruantAdmin):
    intro = "Once a rule names a channel, that channel gets only what its rules cover."
    form = RuleForm
    team_admins_may = MANAGE
    list_display = ["name", "covers", "min_severity", "tells", "pace", "recoveries", "origin"]
    fieldsets = [
        (None, {"fields": ["name", "channels", "service", "min_severity"]}),
        folded("Narrow what it covers", ["environment", "task", "tags", "kind", "recoveries"]),
        folded("When and how often", ["after", "cooldown", "remind_every"]),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rule]:
        return super().get_queryset(request).prefetch_related("channels__team")

    def save_model(self, request: HttpRequest, obj: Rule, form: Any, change: bool) -> None:
        save_rules([(obj, form.cleaned_data["channels"])], timezone.now(), actor_of(request))

    def save_related(self, *args: Any, **kwargs: Any) -> None:
        """`save_rules` has already stored the channels."""

    def covers(self, rule: Rule) -> str:
        return coverage_in_words(rule, [*SCOPE_FIELDS, "tags", "kind"])

    def tells(self, rule: Rule) -> str:
        return ", ".join(
            channel.name if rule.team_id else channel.full_name for channel in rule.channels.all()
        )

    def pace(self, rule: Rule) -> str:
        spans = {"after": rule.after, "cooldown": rule.cooldown, "reminds every": rule.remind_every}
        return ", ".join(f"{name} {format_duration(span)}" for name, span in spans.items() if span)
