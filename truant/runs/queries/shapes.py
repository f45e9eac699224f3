"""The JSON shape of a run, shared by the command line and the API."""

from datetime import datetime
from typing import Annotated, Any

from truant.runs.models import State
from truant.runs.queries.run import Run
from truant.shapes import JsonShape


class AttemptShape(JsonShape):
    attempt: int
    state: State
    started_at: datetime | None
    finished_at: datetime | None
    committed_at: datetime | None
    scheduled_for: datetime | None
    duration_seconds: Annotated[float | None, "duration"]
    scheduled: bool
    final: bool | None
    intended: bool
    items_total: int | None
    items_processed: int | None
    items_failed: int | None
    message: str | None
    error: str | None
    exit_code: int | None
    output: str | None
    output_removed: bool
    db_queries: int | None
    component: str | None
    host: str | None
    cost_center: str | None
    partition: str | None
    meta: Any
    usage: dict[str, float]
    metrics: dict[str, float]
    """Those that the job reported."""


class RunShape(JsonShape):
    run_id: str
    service: str
    environment: str
    task: str
    state: State
    scheduled_for: datetime | None
    scheduled: bool
    delay_seconds: Annotated[float | None, "delay"]
    """From `scheduled_for` to its start, if the job reported both."""
    due_at: datetime | None
    """`scheduled_for`, or else the due time of its task's schedule that it counts for."""
    seconds_after_due: Annotated[float | None, "after_due"]
    """From `due_at` to its start or, if it reported none, to its first report."""
    reconciliation: str | None
    attempt_count: int
    attempts: list[AttemptShape]
    """In order. Of a run with more than five, only the first and the newest four."""


def run_json(run: Run) -> dict[str, Any]:
    return RunShape.dump(run, attempts=[AttemptShape.dump(attempt) for attempt in run.attempts])
