"""What the issues that are already on record tell this source about their tasks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import Q

from scanner.sources.catalog import CatalogSnapshot
from scanner.sources.reports.tasks import SOURCE
from truant.judge.facts import Place
from truant.judge.kinds import Kind
from truant.judge.verdicts import Details

JUDGED_IN_LANES = (
    *(Kind.MISSED, Kind.FAILING, Kind.SKIPPING),
    *(Kind.TOO_SHORT, Kind.NO_WORK, Kind.UNEXPECTED, Kind.UNUSUAL),
)
AWAIT_AN_END = (Kind.OVERRUNNING, Kind.STALLED, Kind.UNVERIFIED)
"""The kinds of issue that are about a run which has not ended."""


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
