"""Facts that only run and queue reports can tell. Times are Unix seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from truant.judge.clocks.outages import Gap


@dataclass(frozen=True, slots=True)
class AwaitedReport:
    """A run from which another report is expected: more progress, or a completion record."""

    since: float
    run_id: str
    unseen: bool = False
    """Truant cannot tell whether the report was sent, as when it was down meanwhile."""


@dataclass(frozen=True, slots=True)
class Unverified:
    """An overdue report that may have been sent while Truant was down."""

    gap: Gap
    since: float
    """The due time, or the start of the run that has not ended."""
    run_id: str = ""


@dataclass(frozen=True, slots=True)
class Success:
    finished: float
    duration: float | None
    """None if the source cannot tell."""
    run_id: str = ""


@dataclass(frozen=True, slots=True)
class LaneSuccess:
    """The last success of an expected lane, among those whose length is known."""

    place: Mapping[str, str]
    finished: float
    duration: float
    run_id: str


@dataclass(frozen=True, slots=True)
class EndedRun:
    run_id: str
    finished: float | None
    """None if it is lost."""
    failed: bool
    skipped: bool = False


@dataclass(frozen=True, slots=True)
class EmptyRuns:
    """Successful runs in a row that processed no items."""

    count: int
    after: float | None
    first: float | None
    place: Mapping[str, str] = field(default_factory=dict)
    """The expected lane that they ran in. Empty for the task as a whole."""


@dataclass(frozen=True, slots=True)
class QueueFacts:
    reported_at: float
    oldest_pending_seconds: float | None = None
    depth: int | None = None
    failed_total: int | None = None
    failed_grew_at: float | None = None


@dataclass(frozen=True, slots=True)
class RunFacts:
    unverified: tuple[Unverified, ...] = ()
    progress: tuple[AwaitedReport, ...] = ()
    """Running attempts. Each one's `since` is when its progress last moved."""
    unconfirmed: tuple[AwaitedReport, ...] = ()
    """Successes with no completion record."""
    last_success: Success | None = None
    empty_runs: tuple[EmptyRuns, ...] = ()
    """Of each expected lane, or else of the whole task."""
    lost: tuple[str, ...] = ()
    """The ids of the runs that have just been given up for lost.

    One that hung without Truant noticing is also among the task's running runs, this once.
    """
    ended: tuple[EndedRun, ...] = ()
    """Of the runs that the task's issues name, those that are over."""
    lane_successes: tuple[LaneSuccess, ...] = ()
    queue: QueueFacts | None = None


NOTHING_MORE = RunFacts()
"""Shared by every task that has none of these facts, which lets the judge skip their rules."""
