"""The "allow longer" page, which raises one threshold for one task and changes nothing else."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from dashboard.forms.stale import RefusesStale
from dashboard.forms.thresholds import ThresholdField
from dashboard.server.gate import access_of, actor_of, find, gated
from dashboard.views.guards import is_saving, posted
from dashboard.views.permissions import CHANGE_OVERRIDE, may_configure
from dashboard.views.tasks.configuring import locked_if_saving, override_to_edit
from dashboard.views.tasks.task_facts import task_evidence, task_status
from dashboard.views.tasks.timeline import failure_in_words, gauge_timeline, reported_runs
from issues.models import Issue
from issues.preview import preview_override
from scanner.clients.http import ConnectionFailure
from truant.accounts.access import Access
from truant.catalog.models import Override, Task
from truant.catalog.override_order import save_overrides
from truant.catalog.policy import load_policy
from truant.judge.allowance import suggest_allowance
from truant.judge.diagnosis import find_patterns
from truant.judge.durations import format_duration
from truant.judge.past_runs import PastRun
from truant.judge.policy import TaskPolicy
from truant.judge.thresholds import THRESHOLDS
from truant.judge.times import from_iso

RUNS_READ = 50


class AllowanceForm(RefusesStale, forms.ModelForm):
    """Once it is valid, `instance` has the new value."""

    guards_new_row = True

    class Meta:
        model = Override
        fields: list[str] = []

    def __init__(self, data: Any, override: Override, name: str) -> None:
        super().__init__(data, instance=override)
        self.threshold = THRESHOLDS[name]
        self.fields["value"] = ThresholdField(self.threshold)
        self.fields["value"].required = True
        if name in override.thresholds:
            self.initial["value"] = self.threshold.format(override.thresholds[name])

    def clean(self) -> None:
        if "value" in self.cleaned_data:
            typed = {self.threshold.name: self.cleaned_data["value"]}
            self.instance.thresholds = self.instance.thresholds | typed


@gated
@require_http_methods(["GET", "HEAD", "POST"])
def allow_longer(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows what a value would do. A POST saves it, unless it asks only for that preview."""
    issue = find(request, Issue.objects.select_related("service", "task__service"), pk)
    if not may_configure(request, CHANGE_OVERRIDE, issue.service):
        raise PermissionDenied
    task, name = issue.task, issue.evidence.threshold_to_raise
    if task is None or name is None:
        raise Http404
    form = None
    if saving := is_saving(request):
        with locked_if_saving(request, task.pk):
            form = AllowanceForm(request.POST, override_to_edit(request, task), name)
            if form.is_valid():
                save_overrides([form.instance], timezone.now(), actor_of(request))
                messages.success(request, f"Saved. Its {name} is now {_value(form)}.")
                return redirect(issue)
    policy = load_policy().for_task(task.key, task.own_thresholds)
    context = _suggestion(issue, task, name, policy, access_of(request))
    if form is None:
        offered = {"value": request.GET.get("value", format_duration(context["suggested"]))}
        form = AllowanceForm(posted(request) or offered, override_to_edit(request, task), name)
    if form.is_valid():
        preview = preview_override(form.instance, timezone.now())
        context |= {
            "value": _value(form),
            "preview": preview,
            "wins": any(match.task_id == task.pk for match in preview.won),
            "clears": issue in preview.cleared,
        }
    context |= {"issue": issue, "form": form, "override": form.instance, "winner": policy.override}
    return render(request, "pages/allow.html", context, status=400 if saving else 200)


def _value(form: AllowanceForm) -> str:
    return form.threshold.format(form.cleaned_data["value"])


def _suggestion(
    issue: Issue, task: Task, name: str, policy: TaskPolicy, access: Access
) -> dict[str, Any]:
    now, limits = timezone.now().timestamp(), policy.thresholds
    facts = task_status(task, scan_is_overdue=False)
    runs, store_error = reported_runs(task, now, RUNS_READ), ""
    if not runs and facts.from_gauges:
        try:
            start = now - min(limits.streak_lookback, RUNS_READ * (task.interval or 86_400))
            runs = gauge_timeline(task, limits, start, now).runs
        except ConnectionFailure as error:
            store_error = failure_in_words(error, access)
    past = [span for run in runs if (span := _span(run, name)) is not None]
    # A job that reports only its finish is allowed more than `missed_after` says.
    allowed = getattr(limits, name) or 0
    allowed = max(allowed, issue.details["allowed_seconds"]) if name == "missed_after" else allowed
    deadline = from_iso(issue.details.get("deadline"))
    began = deadline - allowed if deadline else issue.since.timestamp()
    present = (issue.cleared_at.timestamp() if issue.cleared_at else now) - began
    return {
        "threshold": name,
        "allowed": allowed,
        "suggested": suggest_allowance(allowed, past, present),
        "longest": max(past, default=None),
        "runs_read": len(past),
        "store_error": store_error,
        "patterns": find_patterns(task_evidence(facts, runs), now) if facts.from_gauges else [],
    }


def _span(run: PastRun, name: str) -> float | None:
    """The length of time in a past run that the named threshold limits, if it is known."""
    delay = max(0, run.delay) if run.delay is not None and run.scheduled else None
    took = run.duration if run.state == "succeeded" else None
    to_end = None if delay is None or took is None else delay + took
    return {"missed_after": delay, "overrun_after": took, "deadline": to_end}.get(name)
