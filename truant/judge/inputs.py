"""Whether an upstream task's output was ready when a run that needs it started.

That is a question about the past. It is answered from the times of the upstream task's runs, so
that the answer depends neither on when Truant looks nor on the order in which reports arrived.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from truant.judge.clocks.outages import Outages
from truant.judge.schedules.expectation import Due
from truant.judge.schedules.schedule import Schedule
from truant.judge.thresholds import Thresholds

LEEWAY = 10.0
"""A success that is dated up to this many seconds after a start still counts as before it.

Reports are dated by Truant's clock, but a clock that is a few seconds off looks like a slow
network and is not corrected. A job may also set off the next one just before it reports.
"""
SETTLED_AFTER = LEEWAY + 2
"""By then, the report of such a success has usually arrived."""


class Readiness(StrEnum):
    """The last four are stored in issues, and complete the sentence "It was …"."""

    READY = "ready"
    CANNOT_TELL = "cannot tell"
    FAILING = "failing"
    MISSED = "missed"
    RUNNING = "still running"
    DUE = "still due"

    @property
    def is_stale(self) -> bool:
        return self not in (Readiness.READY, Readiness.CANNOT_TELL)


class Input(NamedTuple):
    """The state of one upstream task as one run started."""

    readiness: Readiness
    since: float = 0
    """When it came to be in a stale state."""
    certain_at: float = 0
    """Until then, a report that is on its way may still show that it was ready."""


READY, CANNOT_TELL = Input(Readiness.READY), Input(Readiness.CANNOT_TELL)


@dataclass(frozen=True, slots=True)
class Start:
    """A run of the downstream task, or a retry."""

    at: float
    succeeded: bool
    inputs: Mapping[str, Input]
    """By the upstream task's name. Those of other teams have names that `is_unnamed` knows."""
    run_id: str = ""


@dataclass(frozen=True, slots=True)
class InputFacts:
    starts: Sequence[Start]
    """The newest first."""
    seen_until: float = math.inf
    """The last start that an earlier evaluation saw."""
    held: Mapping[str, object] | None = None
    """The details of the task's `stale_input` issue, if that holds."""
    held_inputs: Mapping[str, Input] | None = None
    """The inputs of the run that those details are about, as they look now."""


def unnamed(number: int) -> str:
    """Stands for another team's task. No task's name is unprintable."""
    return f"\0{number}"


def is_unnamed(name: str) -> bool:
    return name.startswith("\0")


class UpstreamRun(NamedTuple):
    began: float
    finished: float | None
    outcome: str
    ad_hoc: bool = False
    partition: str = ""
    run_id: str = ""
    is_last_try: bool = True
    """False for a failure after which a retry is expected."""
    is_lost: bool = False


@dataclass(frozen=True, slots=True)
class UpstreamPast:
    """What the reports of an upstream task show of the time up to one moment."""

    moment: float
    runs: Sequence[UpstreamRun]
    """The last few of each outcome that had begun by then, without failures that were cleared."""
    limits: Thresholds
    outages: Outages
    schedule: Schedule | None = None
    owed: Due | None = None
    """The first due time that those runs leave unfilled."""
    has_run_since: bool = False

    def input(self) -> Input:
        busy = self._busy()
        found = self._failing() or busy or self._unstarted()
        if found is None:
            return READY
        # A run that was going may be about to report the success that makes all this untrue.
        may_succeed = any(run.finished is None and not run.is_lost for run in self.runs)
        wait = self.moment + SETTLED_AFTER if busy or may_succeed else 0
        return found._replace(certain_at=max(found.certain_at, wait))

    def _failing(self) -> Input | None:
        streaks: dict[str, dict[str, float]] = {}
        for run in self.runs:
            if run.outcome != "failed" or run.finished is None or run.finished > self.moment:
                continue
            age = self.moment - run.finished
            is_gone = run.partition and age > self.limits.streak_lookback
            if (run.is_last_try or age > self.limits.overrun_after) and not is_gone:
                streaks.setdefault(run.partition, {})[run.run_id] = run.finished
        long = [one for one in streaks.values() if len(one) >= self.limits.failure_threshold]
        return Input(Readiness.FAILING, min(min(one.values()) for one in long)) if long else None

    def _busy(self) -> Input | None:
        for run in sorted(self.runs, key=lambda run: run.began):
            if run.ad_hoc or not self._was_going(run) or self._was_superfluous(run):
                continue
            if run.finished is None and self.outages.during(run.began, self.moment + LEEWAY):
                return CANNOT_TELL  # The report of its end may have been lost.
            return Input(Readiness.RUNNING, min(run.began, self.moment))
        return None

    def _was_going(self, run: UpstreamRun) -> bool:
        if run.outcome == "skipped" or run.is_lost:
            return False
        if run.began > self.moment and not 0 < self._due_time_of(run) <= self.moment:
            return False
        if run.finished is None or run.outcome == "succeeded":
            return run.finished is None or run.finished > self.moment + LEEWAY
        was_retried = any(one.run_id == run.run_id and one.began > run.began for one in self.runs)
        return run.finished > self.moment or not (run.is_last_try or was_retried)

    def _was_superfluous(self, run: UpstreamRun) -> bool:
        """Whether a later run had succeeded, or another that filled the same due time."""
        due = self._due_time_of(run)
        return any(
            other.began >= run.began or (due and self._due_time_of(other) == due)
            for other in self.runs
            if other.outcome == "succeeded"
            and (other.finished or 0) <= self.moment + LEEWAY
            and other.partition == run.partition
        )

    def _due_time_of(self, run: UpstreamRun) -> float:
        """0 unless the task has fixed due times."""
        if self.schedule is None or self.schedule.every is not None:
            return 0
        return self.schedule.credit(run.began, self.limits.early_by) or 0

    def _unstarted(self) -> Input | None:
        if self.owed is None or self.schedule is None:
            return None
        due = self.owed.at
        if not isinstance(due, float | int) or due > self.moment:
            excused = any(gap.start <= self.moment for gap in self.owed.excused_by)
            return CANNOT_TELL if excused else None
        missed_at = due + (self.owed.allowance or self.limits.missed_after)
        if missed_at < self.moment:
            return Input(Readiness.MISSED, due)
        if self.schedule.every is not None:
            return None  # A period is counted from the last run, and is often a little over.
        return Input(Readiness.DUE, due, 0 if self.has_run_since else missed_at)
