"""Listing reported runs and their attempts."""

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.api.frame.answers import Page, page
from dashboard.api.frame.paging import LongTextListing, ServiceListing
from dashboard.api.frame.values import Moment, Name
from dashboard.server.gate import access_of
from truant.judge.facts import TaskKey
from truant.runs.models import State
from truant.runs.queries.attempts import AttemptList, find_named_run
from truant.runs.queries.due_times import with_due_times
from truant.runs.queries.history import RunFilter
from truant.runs.queries.paging import count_runs_cheaply, page_of_runs, parse_cursor
from truant.runs.queries.shapes import AttemptShape, RunShape, run_json

router = Router(tags=["runs"])


class RunPage(Page[RunShape]):
    count_is_exact: bool
    """False if counting stopped early in a large history: there are more than `count`."""
    next: str | None
    """Pass it as `after` for the next page."""


class RunListing(ServiceListing):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=100_000)
    after: Name = ""
    """The `next` of the page before. Unlike `offset`, it never repeats a run as new ones arrive."""
    task: Name = ""
    component: Name = ""
    state: State | None = None
    recovered: bool = False
    """If true, only runs that failed and then succeeded."""
    scheduled: bool | None = None
    since: Moment | None = None
    until: Moment | None = None


class AttemptListing(LongTextListing):
    service: Name
    environment: Name
    task: Name
    run_id: Name


@router.get("", response=RunPage)
def list_reported_runs(request: HttpRequest, query: Query[RunListing]) -> HttpResponse:
    """The newest first."""
    now = timezone.now()
    wanted = RunFilter(
        **query.model_dump(include={"task", "service", "environment", "component", "scheduled"}),
        team=query.team,
        recovered=query.recovered,
        access=access_of(request),
        outcome=query.state or "",
        since=query.since.timestamp() if query.since else None,
        until=query.until.timestamp() if query.until else None,
    )
    try:
        after = parse_cursor(query.after) if query.after else None
    except ValueError as error:
        raise HttpError(422, f"after: {error}") from error
    runs, older = page_of_runs(wanted, now, query.limit, after, query.offset)
    count, exact = count_runs_cheaply(wanted, now, query.window.stop)
    return page(
        [run_json(run) for run in with_due_times(runs)],
        count,
        count_is_exact=exact,
        next=older,
    )


@router.get("/attempts", response=Page[AttemptShape])
def list_attempts(request: HttpRequest, query: Query[AttemptListing]) -> HttpResponse:
    """Every attempt of one run, in order."""
    now = timezone.now()
    key = TaskKey(query.service, query.environment, query.task)
    run = find_named_run(key, query.run_id, now, access_of(request))
    if run is None:
        raise HttpError(404, "There is no such run. The daily cleanup may have removed it.")
    attempts = AttemptList(run, now)[query.window]
    return page([AttemptShape.dump(attempt) for attempt in attempts], run.attempt_count)
