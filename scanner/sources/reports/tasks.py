"""The tasks that report or are declared, and what their issues tell this source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Q

from scanner.sources.catalog import CatalogSnapshot, KnownTask
from truant.judge.clocks.steps import ClockSteps
from truant.judge.facts import Place, TaskKey
from truant.judge.kinds import Kind
from truant.judge.thresholds import Thresholds
from truant.judge.verdicts import Details
from truant.runs.evidence.owed import ExpectedTask, read_declared

SOURCE = "reports"
JUDGED_IN_LANES = (
    *(Kind.MISSED, Kind.FAILING, Kind.SKIPPING),
    *(Kind.TOO_SHORT, Kind.NO_WORK, Kind.UNEXPECTED, Kind.UNUSUAL),
)
AWAIT_AN_END = (Kind.OVERRUNNING, Kind.STALLED, Kind.UNVERIFIED)
"""The kinds of issue that are about a run which has not ended."""


@dataclass(slots=True)
class ReportingTask(ExpectedTask):
    key: TaskKey
    known: KnownTask
    limits: Thresholds

    def unlisted_since(self) -> float | None:
        """When it left its scheduler's list, unless a run is still expected of it.

        Raises ScheduleError.
        """
        left, last_run = self.summary.unlisted_at, self.summary.last_run
        if left is None or (schedule := self.schedule()) is None:
            return left
        # It is a one-off, or it has been given a schedule in another way.
        is_owed = self.expectation(schedule, self.declared).first_unfilled(last_run) is not None
        return None if is_owed else max(left, last_run)

    def counted_from(self, since: float) -> float:
        """`since` or, if that is later, the first moment that counts after its retirement."""
        if judged_from := self.known.judged_from:
            return max(since, math.nextafter(judged_from, math.inf))
        return since

    @property
    def is_judged(self) -> bool:
        return self.known.policy.enabled and self.known.retired is None

    @property
    def is_only_in_metrics(self) -> bool:
        """A metric source knows it, and it has never sent a report."""
        return self.known.observed.sources not in ("", SOURCE) and not self.summary.last_heard


class IssueState(NamedTuple):
    anchor: float | None
    holds: bool
    """True only if this source is among those that saw the problem."""
    dismissed: float
    """When a person last resolved it, or 0."""
    cleared: float | None
    since: float
    details: Details
    occurrences: Mapping[str, float]
    """The anchor of each that this source has counted, by its name."""

    @property
    def lanes(self) -> Sequence[Place]:
        """Those that its evidence names."""
        return self.details.get("lanes", ())


IssueStates = dict[tuple[str, int], IssueState]
"""By kind, and by the id of the task or, for a stopped scheduler, of the service."""


class Deadlines(dict[int, float]):
    """By task id, the next moment at which the passing of time alone changes the task's facts."""

    def __init__(self, as_of: float) -> None:
        self._as_of = as_of

    def passed(self, task_id: int, moment: float) -> bool:
        self.note(task_id, moment)
        return self._as_of > moment

    def note(self, task_id: int, moment: float | None) -> None:
        if moment is not None and self._as_of <= moment < self.get(task_id, math.inf):
            self[task_id] = moment


def read_tasks(catalog: CatalogSnapshot, steps: ClockSteps) -> dict[int, ReportingTask]:
    tasks = {}
    for summary, declared in read_declared(catalog.task_ids, catalog.now):
        # A task that was created since the catalog was read is judged next time.
        if key := catalog.task_keys.get(summary.id):
            known = catalog.tasks[key]
            tasks[summary.id] = ReportingTask(
                summary, declared, known.policy, steps, key, known, known.policy.thresholds
            )
    return tasks


def read_issue_states(catalog: CatalogSnapshot) -> IssueStates:
    issues = catalog.issues().filter(
        Q(kind__in=[*JUDGED_IN_LANES, *AWAIT_AN_END], holds=True)
        | Q(kind__in=[Kind.OVERRUNNING, Kind.UNVERIFIED], dismissed_at__isnull=False)
        | Q(kind=Kind.SCHEDULER_STOPPED)
    )
    columns = ("kind", "task", "service", "anchors", "holds", "dismissed_at", "cleared_at")
    rows = issues.values_list(*columns, "since", "details", "occurrences")
    return {
        (kind, task or service): IssueState(
            anchors.get(SOURCE),
            holds and SOURCE in anchors,
            dismissed.timestamp() if dismissed else 0,
            cleared.timestamp() if cleared and SOURCE in anchors else None,
            since.timestamp(),
            details,
            counted.get(SOURCE, {}),
        )
        for kind, task, service, anchors, holds, dismissed, cleared, since, details, counted in rows
    }
