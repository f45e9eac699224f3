"""Tuning the thresholds of one task, in an override of its own."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from dashboard.forms.tasks import TaskThresholdsForm
from dashboard.server.gate import actor_of, gated
from dashboard.views.guards import is_saving, posted
from dashboard.views.permissions import CHANGE_OVERRIDE, configuring_access
from dashboard.views.tasks.configuring import find_to_configure, locked_if_saving, override_to_edit
from issues.preview import preview_override
from truant.catalog.policy import load_policy
from truant.catalog.task_overrides import save_task_override
from truant.judge.threshold_origins import threshold_origins


@gated
@require_http_methods(["GET", "HEAD", "POST"])
def tune_task(request: HttpRequest, pk: int) -> HttpResponse:
    now, task = timezone.now(), find_to_configure(request, pk, CHANGE_OVERRIDE)
    with locked_if_saving(request, pk):
        policy, override = load_policy(), override_to_edit(request, task)
        origins = threshold_origins(policy, task.key, task.own_thresholds)
        form = TaskThresholdsForm(
            posted(request),
            instance=override,
            origins=origins,
            access=configuring_access(request, CHANGE_OVERRIDE),
        )
        if form.is_valid() and is_saving(request):
            save_task_override(override, now, actor_of(request))
            messages.success(request, "Saved. The task is now judged by these thresholds.")
            return redirect(task)
    rows = [(origin, form[origin.threshold.name]) for origin in origins]
    folded = [(origin, field) for origin, field in rows if not origin.is_prominent]
    context: dict[str, Any] = {
        "task": task,
        "form": form,
        "override": override,
        "winner": policy.for_task(task.key).override,
        "prominent": [(origin, field) for origin, field in rows if origin.is_prominent],
        "folded": folded,
        "unfolds": any(field.value() for _, field in folded),
        "is_refused": is_saving(request),
    }
    if form.is_valid():
        context |= {"changes": form.changes(), "preview": preview_override(override, now)}
    return render(request, "tasks/tune.html", context, status=400 if is_saving(request) else 200)
