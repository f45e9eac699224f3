"""The run history, its export, and one run's page."""

import json
from collections.abc import Callable
from operator import attrgetter

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_safe

from dashboard.server.gate import access_of, gated
from dashboard.views.lists.paging import paginate
from dashboard.views.runs.forms import RunForm
from dashboard.views.runs.spreadsheet import Cell, CsvDownloads
from truant.accounts.access import Access
from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.judge.facts import TaskKey
from truant.judge.times import iso
from truant.runs.models import State
from truant.runs.queries.attempts import AttemptList
from truant.runs.queries.due_times import with_due_times
from truant.runs.queries.history import find_run, iter_runs
from truant.runs.queries.paging import page_of_runs, parse_cursor
from truant.runs.queries.run import Reconciliation, Run

PAGE_SIZE = 50
ATTEMPTS_SHOWN = 25
_OF_LAST_ATTEMPT = (
    *("error", "exit_code", "db_queries", "items_total", "items_processed", "items_failed"),
    *("message", "component", "host"),
)
_COLUMNS: dict[str, Callable[[Run], Cell]] = {
    **{name: attrgetter(name) for name in ("service", "environment", "task", "run_id", "state")},
    "kind": lambda run: "scheduled" if run.scheduled else "ad hoc",
    "scheduled_for": lambda run: iso(run.scheduled_for),
    "started_at": lambda run: iso(run.started_at),
    "finished_at": lambda run: iso(run.finished_at),
    "delay_seconds": lambda run: run.delay,
    "duration_seconds": lambda run: run.duration if run.finished_at else None,
    "attempts": lambda run: run.attempt_count,
    **{name: attrgetter(f"last.{name}") for name in _OF_LAST_ATTEMPT},
    "partition": lambda run: run.last.partition or run.attempts[0].partition,
    "cost_center": lambda run: run.last.cost_center or run.attempts[0].cost_center,
    "reconciliation": lambda run: run.reconciliation.value,
    "due_at": lambda run: iso(run.due_at),
    "seconds_after_due": lambda run: run.after_due,
}
_MEANINGS = {
    Reconciliation.COMPLETE: "It reported success, and a completion record confirms its output.",
    Reconciliation.NOT_REPORTED: "Its output was committed, but it has not reported its end.",
    Reconciliation.UNKNOWN: "It has neither reported its end nor left a completion record.",
    Reconciliation.NOT_CONFIRMED: "It reported success, and no completion record has arrived.",
    Reconciliation.FAILED_AFTER_COMMIT: "Its output was committed before it failed.",
}


@gated
@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    form, after, place_error = RunForm(request.GET, access_of(request)), None, ""
    try:
        after = parse_cursor(request.GET["after"]) if request.GET.get("after") else None
    except ValueError as error:
        place_error = f"{error}. These are the newest."
    runs, older = (
        page_of_runs(form.wanted(), timezone.now(), PAGE_SIZE, after)
        if form.is_valid()
        else ([], None)
    )
    context = {
        "form": form,
        "runs": [*with_due_times(runs)],
        "after": after,
        "place_error": place_error,
        "older": older or "",
    }
    return render(request, "runs/list.html", context)


@gated
@require_GET
def export(request: HttpRequest, downloads: CsvDownloads) -> HttpResponseBase:
    form = RunForm(request.GET, access_of(request))
    if not form.is_valid():
        return render(request, "runs/list.html", {"form": form}, status=400)
    runs = with_due_times(iter_runs(form.wanted(), timezone.now()))
    rows = ([cell(run) for cell in _COLUMNS.values()] for run in runs)
    return downloads.start("truant-runs.csv", list(_COLUMNS), rows)


@gated
@require_safe
def run_page(request: HttpRequest, pk: int) -> HttpResponse:
    now = timezone.now()
    run = find_run(pk, now, access_of(request))
    if run is None:
        raise Http404("There is no such run. The daily cleanup may have removed it.")
    [run] = with_due_times([run])
    page = paginate(request, AttemptList(run, now, newest_first=True), ATTEMPTS_SHOWN)
    # Call `items()` here: in a template, `usage.items` would find a unit named "items" first.
    attempts = [
        (attempt, attempt.usage.items(), json.dumps(attempt.meta, indent=2, ensure_ascii=False))
        for attempt in page
    ]
    context = {
        "run": run,
        "attempts": attempts,
        "page": page,
        "meaning": _meaning(run, access_of(request)),
        # A failed run may be retried.
        "may_change": run.state in (State.RUNNING, State.FAILED),
    }
    return render(request, "runs/run.html", context)


def _meaning(run: Run, access: Access) -> str | None:
    """Most jobs never send a completion record, so its absence is news only if one is required."""
    if run.reconciliation is Reconciliation.NOT_CONFIRMED:
        tasks = access.visible(Task.objects.filter(pk=run.task_id))
        own = tasks.values_list("own_thresholds", flat=True).first()
        policy = load_policy().for_task(TaskKey(run.service, run.environment, run.task), own)
        if not policy.thresholds.require_completion:
            return None
    return _MEANINGS.get(run.reconciliation)
