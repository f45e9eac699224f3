"""The list of tasks, the least healthy first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.server.gate import gated
from dashboard.views.lists.filters import ALL, TaskFilter
from dashboard.views.lists.paging import paginate
from dashboard.views.permissions import ADD_TASK, may_configure_somewhere
from dashboard.views.tasks.figures import task_figures
from dashboard.views.tasks.task_facts import task_status
from issues.freshness import scan_overdue
from issues.shown_health import stored_as
from scanner.sources.gauges.outcomes import KEPT, noted_outcomes
from truant.catalog.models import Health, Task
from truant.judge.past_runs import PastRun
from truant.runs.queries.recent import recent_states

PAGE_SIZE = 25


@dataclass(frozen=True, slots=True)
class _ByHealth:
    """Tasks in order of health, with a query for each health: one sort would read every task."""

    tasks: QuerySet[Task]
    healths: Sequence[str]
    counts: Mapping[str, int]

    def __getitem__(self, wanted: slice) -> list[Task]:
        rows: list[Task] = []
        start, stop = wanted.start, wanted.stop
        for health in self.healths:
            count = self.counts.get(health, 0)
            if count and start < count and stop > 0:
                rows += self.tasks.filter(health=health).order_by("name", "id")[
                    max(start, 0) : stop
                ]
            start, stop = start - count, stop - count
        return rows


@gated
@require_safe
def task_list(request: HttpRequest) -> HttpResponse:
    context = task_table(request, TaskFilter(request))
    context["may_add_tasks"] = may_configure_somewhere(request, ADD_TASK)
    return render(request, "pages/tasks.html", context)


def task_table(request: HttpRequest, filters: TaskFilter) -> dict[str, Any]:
    """The context for `parts/task_table.html`."""
    now = timezone.now()
    overdue = scan_overdue(now) is not None
    counts = filters.counts()
    healths = {ALL: Health.values} | {tab: stored_as(tab, overdue) for tab in Health.values}
    totals = {tab: sum(counts.get(h, 0) for h in stored) for tab, stored in healths.items()}
    page = paginate(request, _ByHealth(filters.qs, healths[filters.tab], counts), PAGE_SIZE)
    prefetch_related_objects(page.rows, "service__team")
    strips = _recent_outcomes(page.rows, now.timestamp())
    figures = task_figures([task.pk for task in page], now.timestamp(), overdue)
    return {
        "filters": filters,
        "tabs": [(tab, label, totals[tab]) for tab, label in [(ALL, "All"), *Health.choices]],
        "page": page,
        "total": totals[filters.tab],
        "rows": [(task_status(task, overdue), figures[task.pk], strips[task.pk]) for task in page],
    }


def _recent_outcomes(tasks: Sequence[Task], now: float) -> dict[int, list[PastRun]]:
    """By task id, oldest first: its reported runs, or else what its gauges have shown."""
    found = recent_states(tasks, KEPT, now)
    unreported = [task.pk for task in tasks if task.pk not in found and "gauges" in task.sources]
    for task_id, states in noted_outcomes(unreported).items():
        found[task_id] = [(now, state) for state in states]
    return {task.pk: [PastRun(*run) for run in found.get(task.pk, ())] for task in tasks}
