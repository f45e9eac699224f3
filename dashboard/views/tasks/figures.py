"""The figures of a task that several pages show: its problems, and its last and next runs."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from issues.models import Issue
from issues.shown_health import shown_health
from scanner.upcoming.next_runs import NextRun, next_runs
from truant.catalog.models import Health, Task
from truant.db.bulk import among
from truant.judge.kinds import Kind
from truant.runs.queries.latest import LATEST_RUN


class TaskFigures(NamedTuple):
    latest_start: float | None
    latest_success: float | None
    has_problem: bool
    health_words: str
    """Its health as a badge gives it. A problem is named by its kinds, the worst first."""
    next_run: NextRun | None = None


def past_figures(task_ids: Collection[int], scan_is_overdue: bool) -> dict[int, TaskFigures]:
    """By task id. It leaves out `next_run`, which costs the most."""
    problems = defaultdict(list)
    issues = Issue.objects.filter(among("task", task_ids), holds=True).order_by("rank", "id")
    for pk, kind in issues.values_list("task", "kind"):
        problems[pk].append(Kind(kind).label)
    tasks = Task.objects.filter(among("pk", task_ids)).annotate(**LATEST_RUN)
    columns = ("pk", "health", "latest_start", "latest_success", "has_first_run")
    found = {}
    for pk, stored, start, success, has_first_run in tasks.values_list(*columns):
        health = Health(shown_health(stored, "", scan_is_overdue)[0])
        words = str(health.label)
        if health == Health.PROBLEM and problems[pk]:
            words = ", ".join(problems[pk]).capitalize()
        elif health == Health.WAITING and has_first_run:
            words = "Just reported"
        found[pk] = TaskFigures(start, success, bool(problems[pk]), words)
    return found


def task_figures(
    task_ids: Collection[int], now: float, scan_is_overdue: bool
) -> dict[int, TaskFigures]:
    """By task id, in a fixed number of queries. The caller must have read them through the gate."""
    past, coming = past_figures(task_ids, scan_is_overdue), next_runs(task_ids, now)
    return {pk: figures._replace(next_run=coming.get(pk)) for pk, figures in past.items()}
