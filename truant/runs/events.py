"""What every protocol parses its requests into, and how a request is refused."""

import math
from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from truant.judge.facts import TaskKey
from truant.judge.metrics.names import ITEM_COUNTS
from truant.judge.times import EARLIEST

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_ITEM_COUNTS = frozenset(ITEM_COUNTS)


class Step(StrEnum):
    STARTED = "started"
    PROGRESS = "progress"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    COMMITTED = "committed"


ENDINGS = (Step.SUCCEEDED, Step.FAILED, Step.SKIPPED)


class Declaration(NamedTuple):
    """A schedule that has been checked, under the names of the task's columns."""

    schedule: str
    every: float | None
    timezone: str
    dialect: str


class Entry(NamedTuple):
    """What a scheduler says of one task that it runs."""

    declaration: Declaration | None = None
    jitter: float = 0
    """The longest random delay that it adds to a due time."""
    first_at: float | None = None
    """When it will first run a task with a period, by its own clock."""
    formerly: str = ""
    """Another name that the task may have had."""
    skip_threshold: int | None = None


class Listing(NamedTuple):
    """Comes with a heartbeat. `truant.runs.ingest.listings` says what follows from it."""

    name: str
    process: str
    entries: Mapping[str, Entry] | None
    """By the task's name. None if they have not changed, or could not be read."""
    empty_is_meant: bool
    is_stopping: bool


class SenderClock(NamedTuple):
    """How the clock of an event's sender compares with Truant's. Positive seconds are ahead."""

    received: float = math.inf
    offset: float = 0
    """What has been taken off the sender's time, to give the event's `at`."""
    measured: float | None = None
    """The offset that the request itself shows, or None if it shows none."""
    is_exact: bool = False
    """It sent `sent_at`. Otherwise its clock may be further ahead than was measured."""


class Event(NamedTuple):
    task: TaskKey
    run_id: str
    """Blank where the sender gives none: `truant.runs.ingest.pairing` then finds the run."""
    step: Step
    at: float
    """By Truant's clock, and never after the event's receipt."""
    stamped: bool = True
    """Whether the sender gave the time. If not, `at` is when the event arrived."""
    attempt: int = 1
    values: Mapping[str, Any] = _NOTHING
    """The reported values, by the name of their column in `Attempt`. Absent ones are left out."""
    usage: Mapping[str, float] = _NOTHING
    declaration: Declaration | None = None
    scheduler: bool = False
    thresholds: Mapping[str, float] | None = None
    """Replaces the thresholds that the job has set for its task. None leaves them as they are."""
    failed_after: float | None = None
    """For an undated failure: how many seconds into its attempt it happened, if the sender says."""
    clock: SenderClock = SenderClock()
    metrics: Mapping[str, float] = _NOTHING
    listing: Listing | None = None

    @property
    def offset(self) -> float:
        return self.clock.offset

    @property
    def as_sent(self) -> float:
        """Its time by the sender's clock."""
        return self.at + self.clock.offset

    @property
    def has_metrics(self) -> bool:
        """Counts of items are metrics too."""
        return bool(self.metrics) or not _ITEM_COUNTS.isdisjoint(self.values)

    def corrected_by(self, offset: float) -> "Event":
        # The bounds take up rounding, and times that no clock could have shown.
        at = min(max(EARLIEST, self.at + (self.offset - offset)), self.clock.received)
        return self._replace(at=at, clock=self.clock._replace(offset=offset))


class QueueReading(NamedTuple):
    task: TaskKey
    at: float
    oldest_pending_seconds: float | None
    depth: int | None
    failed_total: int | None


class Note(NamedTuple):
    """A log line for a run that is already stored: the named one, or else the latest."""

    task: TaskKey
    run_id: str
    at: float
    text: str


Report = Event | QueueReading | Note


class Refusal(Exception):
    """Nothing of the request is stored. `position` counts a batch's reports from 0."""

    task = ""
    """The name of the task that it is about, if the request was read that far."""

    def __init__(
        self, message: str, field: str | None = None, status: int = 400, position: int | None = None
    ) -> None:
        super().__init__(message)
        self.field, self.status, self.position = field, status, position


class ServiceIsFull(Refusal):
    """The request would add a task to a service that has as many as it may."""


class BrokenOff(Refusal):
    """The sender hung up before its request was complete."""


def unknown_key() -> Refusal:
    return Refusal("The key is unknown or revoked. `truant key create` prints one.", status=401)
