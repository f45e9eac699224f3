"""A run as pages, the API and commands see it. It has the state of its last attempt."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from truant.judge.metrics.names import metrics_of
from truant.runs.models import State


class Reconciliation(StrEnum):
    """Whether what a run reported agrees with the record that its output was committed."""

    COMPLETE = "complete"
    NOT_REPORTED = "output complete, notification missing"
    UNKNOWN = "output unknown"
    NOT_CONFIRMED = "reported, not confirmed"
    FAILED_AFTER_COMMIT = "output complete, then failed"
    NONE = ""
    """It failed or was skipped, and there is no output to ask about."""


class Cursor(NamedTuple):
    """A run's place in the order."""

    began: float
    id: int


def duration_of(started_at: float | None, finished_at: float | None) -> float | None:
    """An attempt's duration as it is shown. `long_runs._DURATION` says the same in SQL."""
    if started_at is None or finished_at is None:
        return None
    return max(0.0, round(finished_at - started_at, 6))


@dataclass(frozen=True, slots=True)
class RunAttempt:
    attempt: int
    state: str
    began: float
    """Its start, or its first event if it reported none."""
    started_at: float | None
    finished_at: float | None
    committed_at: float | None
    scheduled_for: float | None
    scheduled: bool
    final: bool | None
    intended: bool
    items_total: int | None
    items_processed: int | None
    items_failed: int | None
    message: str
    error: str
    exit_code: int | None
    output: str
    output_removed: bool
    """It had output, which the cleanup has removed."""
    db_queries: int | None
    component: str
    host: str
    cost_center: str
    partition: str
    schedule_lane: str | None
    clock_offset: float | None
    meta: Any
    usage: Mapping[str, float]
    metrics: Mapping[str, float]
    """Those that the job reported."""

    @property
    def all_metrics(self) -> dict[str, float]:
        """With its duration, its item counts and their `failed_ratio`."""
        counts = (self.items_total, self.items_processed, self.items_failed)
        return metrics_of(self.metrics, self.started_at, self.finished_at, *counts)

    @property
    def duration(self) -> float | None:
        return duration_of(self.started_at, self.finished_at)


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    """The id of its last attempt. `find_run` accepts the id of any of its attempts."""
    task_id: int
    service: str
    environment: str
    task: str
    run_id: str
    state: str
    attempts: tuple[RunAttempt, ...]
    """Its first and its newest, in order, and never empty. `AttemptList` reads them all."""
    attempt_count: int
    duration: float | None
    """The sum of its attempts' durations, without the waits between them."""
    scheduled_for: float | None
    """The due time that it reported."""
    committed_at: float | None
    credited_to: float | None = None
    """If it reported none, the one that follows from the schedule. `with_due_times` finds it."""

    @property
    def last(self) -> RunAttempt:
        return self.attempts[-1]

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.last.began, self.id)

    @property
    def began(self) -> float:
        return self.attempts[0].began

    @property
    def started_at(self) -> float | None:
        return self.attempts[0].started_at

    @property
    def finished_at(self) -> float | None:
        return self.last.finished_at

    @property
    def scheduled(self) -> bool:
        return self.last.scheduled

    @property
    def delay(self) -> float | None:
        """The time from its reported due time to its reported start."""
        due, start = self.scheduled_for, self.started_at
        return None if due is None or start is None else round(start - due, 6)

    @property
    def due_at(self) -> float | None:
        return self.credited_to if self.scheduled_for is None else self.scheduled_for

    @property
    def after_due(self) -> float | None:
        """The time from `due_at` to its start or, if it reported none, to its first report."""
        return None if self.due_at is None else round(self.began - self.due_at, 6)

    @property
    def reconciliation(self) -> Reconciliation:
        committed = self.committed_at is not None
        if self.state == State.SUCCEEDED:
            return Reconciliation.COMPLETE if committed else Reconciliation.NOT_CONFIRMED
        if self.finished_at is None:
            return Reconciliation.NOT_REPORTED if committed else Reconciliation.UNKNOWN
        failed = committed and self.state == State.FAILED
        return Reconciliation.FAILED_AFTER_COMMIT if failed else Reconciliation.NONE
