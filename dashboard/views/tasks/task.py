"""A task's page, and its history from gauges, which that page loads."""

from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.server.gate import access_of, find, gated
from dashboard.views.permissions import CHANGE_OVERRIDE, CHANGE_TASK, may_configure
from dashboard.views.runs.reliability import recent_record
from dashboard.views.tasks.chain import chain_of
from dashboard.views.tasks.charts import timeline_shapes
from dashboard.views.tasks.connect import job_setup
from dashboard.views.tasks.figures import task_figures
from dashboard.views.tasks.metric_charts import charts_of, polled_charts
from dashboard.views.tasks.task_facts import TaskStatus, task_evidence, task_status
from dashboard.views.tasks.timeline import (
    Timeline,
    failure_in_words,
    gauge_timeline,
    reported_timeline,
)
from issues.freshness import judged_until, scan_overdue
from scanner.clients.http import ConnectionFailure
from scanner.lanes.shown import lanes_of
from truant.accounts.models import Role
from truant.catalog.dependencies.links import ANY_DEPENDENCY
from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.judge.clocks.host_clocks import wrong_clocks_in_words
from truant.judge.diagnosis import find_patterns
from truant.judge.past_runs import shortest_gap
from truant.judge.policy import Policy, TaskPolicy
from truant.judge.threshold_origins import Layer, threshold_origins
from truant.runs.host_clocks import clocks_of
from truant.runs.models import Queue
from truant.runs.totals.counting import try_to_bring_up_to_date

PERIODS = {"1h": 3600, "6h": 21_600, "24h": 86_400, "7d": 604_800, "30d": 2_592_000}
_BADGES = {Layer.OVERRIDE: "override", Layer.TASK: "its own"}


@gated
@require_safe
def task_page(request: HttpRequest, pk: int) -> HttpResponse:
    now = timezone.now()
    policies = load_policy()
    facts, policy = _find(request, pk, policies)
    task = facts.task
    has_links = vars(task)["any_dependency"]
    issues = task.issues.order_by("-holds", "-changed_at", "-id")
    until = judged_until(now)
    this_task = access_of(request).visible(Task.objects.filter(pk=pk))
    is_counted = try_to_bring_up_to_date(now.timestamp(), this_task)
    context = {
        "task": task,
        "facts": facts,
        "figures": task_figures([pk], now.timestamp(), scan_overdue(now) is not None)[pk],
        "may_respond": access_of(request).may(Role.RESPONDER, task.service),
        "may_edit": may_configure(request, CHANGE_TASK, task.service),
        "setup": job_setup(request, task),
        "override": policy.override,
        "may_tune": may_configure(request, CHANGE_OVERRIDE, task.service),
        "thresholds": _thresholds(task, policies),
        "issues": [(i, i.explain(now, until).seen) for i in issues],
        # Counts that are behind could hide the latest misses.
        "record": recent_record(this_task, now) if is_counted else None,
        "chain": chain_of(task, access_of(request), now) if has_links else None,
        "lanes": lanes_of([pk])[pk],
        "queue": Queue.objects.filter(task=task).first() if task.is_queue else None,
        **_period(request, facts),
    }
    if facts.from_reports:
        context["wrong_clocks"] = wrong_clocks_in_words(clocks_of(task.pk))
        start = now.timestamp() - PERIODS[context["period"]]
        timeline = reported_timeline(facts, policy, start, now.timestamp())
        if not request.GET.get("period"):
            context["period"], timeline = _closer(context["period"], timeline, task)
        context |= _drawn(facts, policy, timeline)
    elif "kubernetes" in task.sources:
        context["charts"] = polled_charts(task, policy, now.timestamp())
    return render(request, "pages/task.html", context)


@gated
@require_safe
def gauge_history(request: HttpRequest, pk: int) -> HttpResponse:
    """A page of its own, so that a slow metrics store never delays the task's page."""
    now = timezone.now().timestamp()
    facts, policy = _find(request, pk, load_policy())
    context = {"task": facts.task, **_period(request, facts)}
    try:
        start = now - PERIODS[context["period"]]
        context |= _drawn(facts, policy, gauge_timeline(facts.task, policy.thresholds, start, now))
    except ConnectionFailure as error:
        context["store_error"] = failure_in_words(error, access_of(request))
    return render(request, "pages/gauge_history.html", context)


def _find(request: HttpRequest, pk: int, policies: Policy) -> tuple[TaskStatus, TaskPolicy]:
    now = timezone.now()
    task = find(
        request,
        Task.objects.select_related("service__team").annotate(any_dependency=ANY_DEPENDENCY),
        pk,
    )
    facts = task_status(task, scan_overdue(now) is not None)
    return facts, policies.for_task(task.key, task.own_thresholds)


def _period(request: HttpRequest, facts: TaskStatus) -> dict[str, Any]:
    """The period that the URL asks for, or else the shortest that holds 12 due times."""
    now = timezone.now().timestamp()
    gap = shortest_gap(facts.schedule, now) if facts.schedule else facts.task.interval
    # Reach back to the last run as well, so that a task that has stopped shows when it did.
    wanted = max(12 * (gap or 3600 * 12), now - (facts.task.last_start or now))
    fitting = next((name for name, length in PERIODS.items() if length >= wanted), "30d")
    asked = request.GET.get("period") or fitting
    if asked in PERIODS:
        return {"periods": PERIODS, "period": asked}
    error = f'"{asked[:20]}" is not one of these periods.'
    return {"periods": PERIODS, "period": fitting, "period_error": error}


def _closer(period: str, timeline: Timeline, task: Task) -> tuple[str, Timeline]:
    """A new task's few runs would be specks at the edge of a period that it has not lived."""
    starts = (run.start for run in timeline.runs)
    oldest = min(task.created_at.timestamp(), *timeline.dues[:1], *starts, timeline.end)
    for name, length in PERIODS.items():
        if timeline.start < timeline.end - length <= oldest and name != period:
            return name, replace(timeline, start=timeline.end - length)
    return period, timeline


def _drawn(facts: TaskStatus, policy: TaskPolicy, timeline: Timeline) -> dict[str, Any]:
    return {
        "timeline": timeline,
        "shapes": timeline_shapes(timeline),
        "states": sorted({run.state for run in timeline.runs}),
        "charts": charts_of(facts.task, policy, timeline.runs, timeline.end),
        "patterns": find_patterns(task_evidence(facts, timeline.runs), timeline.end),
    }


def _thresholds(task: Task, policy: Policy) -> dict[str, list[dict[str, str]]]:
    groups: dict[str, list[dict[str, str]]] = {"main": [], "others": []}
    for origin in threshold_origins(policy, task.key, task.own_thresholds):
        groups["main" if origin.is_prominent else "others"].append(
            {
                "name": origin.threshold.label,
                "meaning": origin.threshold.meaning,
                "value": origin.in_words.replace("; ", "\n"),
                "origin": _BADGES.get(origin.effective.layer, ""),
            }
        )
    return groups
