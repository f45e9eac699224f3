"""Overrides: their order, and a preview before one is saved."""

from functools import partial
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, re_path, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.views.decorators.http import require_POST

from dashboard.admin.defaults import threshold_fieldsets
from dashboard.admin.frame.base import TruantAdmin, folded
from dashboard.admin.frame.gated import MANAGE
from dashboard.forms.thresholds import OVERRIDABLE, OverrideForm
from dashboard.server.gate import actor_of
from issues.preview import preview_override
from truant.catalog.models import Override
from truant.catalog.override_order import Move, move_override, save_overrides
from truant.judge.hosts import AUTO, hosts_in_words
from truant.judge.thresholds import THRESHOLDS


class _PreviewForm(OverrideForm):
    def is_valid(self) -> bool:
        """Always False, so that the admin shows the form again and saves nothing."""
        super().is_valid()
        return False


@admin.register(Override)
class OverrideAdmin(TruantAdmin):
    intro = (
        "One override wins each task. An exact name beats every pattern; "
        "among patterns, the first listed wins."
    )
    form = OverrideForm
    team_admins_may = MANAGE
    save_operation = staticmethod(save_overrides)
    list_display = ["task", "scope", "sets", "enabled", "origin", "order"]
    sortable_by = ()
    search_fields = ["task", "service"]
    fieldsets = [
        ("Which tasks", {"fields": ["task", "service", "environment", "enabled", "inherits"]}),
        *threshold_fieldsets(OVERRIDABLE),
        folded(
            "Severity, runbook, cost center, objective and hosts",
            ["severity", "runbook", "cost_center", "objective", "hosts"],
        ),
    ]

    def scope(self, override: Override) -> str:
        service = override.service or "Every service"
        return f"{service} ({override.environment})" if override.environment else service

    def sets(self, override: Override) -> str:
        values = {name: THRESHOLDS[name].format(v) for name, v in override.thresholds.items()}
        extras = {"severity": override.severity, "cost_center": override.cost_center}
        extras["objective"] = override.objective
        if override.hosts != AUTO:
            extras["hosts"] = Truncator(hosts_in_words(override.hosts)).chars(60)
        parts = [f"{name} {value}" for name, value in (values | extras).items() if value]
        parts += ["a runbook"] * bool(override.runbook) + ["inherits the rest"] * override.inherits
        return ", ".join(parts) or "-"

    @admin.display(description="Move")
    def order(self, override: Override) -> str:
        # The admin's list is already inside a form, so each button only overrides its action URL.
        button = '<button class="move" formaction="{}" aria-label="Move {} {}">{}</button>'
        urls = {m: reverse("admin:catalog_override_move", args=[override.pk, m]) for m in Move}
        buttons = format_html_join(" ", button, ((urls[m], override, m, m.title()) for m in Move))
        return format_html('<span class="nowrap" id="override-{}">{}</span>', override.pk, buttons)

    def get_list_display(self, request: HttpRequest) -> Any:
        columns = super().get_list_display(request)
        return columns if self.has_change_permission(request) else columns[:-1]

    def get_urls(self) -> list[URLPattern]:
        view: Any = self.admin_site.admin_view(require_POST(self.move))
        view.model_admin = self
        route = rf"^([0-9]{{1,18}})/move/({'|'.join(Move)})/$"
        return [re_path(route, view, name="catalog_override_move"), *super().get_urls()]

    def move(self, request: HttpRequest, pk: str, move: str) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        override = get_object_or_404(rows := self.get_queryset(request), pk=pk)
        move_override(override, Move(move), timezone.now(), actor_of(request), rows)
        page = list(rows.values_list("pk", flat=True)).index(override.pk)
        query = {"p": page // self.list_per_page + 1}
        url = reverse("admin:catalog_override_changelist", query=query, fragment=f"override-{pk}")
        return redirect(url)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if "_preview" in request.POST:
            kwargs["form"] = _PreviewForm
        return super().get_form(request, *args, **kwargs)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        form = context["adminform"].form
        if isinstance(form, _PreviewForm) and not form.errors:
            # The preview is slow, so the template runs it after the admin's transaction has ended.
            context["get_preview"] = partial(preview_override, form.instance, timezone.now())
        return super().render_change_form(request, context, *args, **kw)
