"""Truant's own downtime, during which a job's report may have been lost."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from truant.judge.clocks.steps import ClockSteps


class Gap(NamedTuple):
    """A period in which no Truant server was accepting reports."""

    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Outages:
    as_of: float
    """The record of downtime is complete up to this moment."""
    gaps: tuple[Gap, ...] = ()
    """Oldest first. No two overlap."""
    first_start: float | None = None
    """When a Truant server first ran."""
    steps: ClockSteps = ()
    skipped: frozenset[Gap] = frozenset()
    """The gaps that are only steps forward of the clock. They count as gaps all the same, because
    to itself, a virtual machine that was paused seems to have had its clock stepped."""

    def during(self, start: float, end: float) -> Gap | None:
        """The first gap that overlaps the period from `start` to `end`."""
        index = bisect_right(self.gaps, start, key=attrgetter("end"))
        return self.gaps[index] if index < len(self.gaps) and self.gaps[index].start < end else None

    def without_skipped(self) -> "Outages":
        return replace(self, gaps=tuple(gap for gap in self.gaps if gap not in self.skipped))

    def since(self, declared: float) -> "Outages":
        """The outages that affect a task whose schedule was declared at this moment.

        If no server had run by then, the time until the first one started is a gap too.
        """
        if self.first_start is None or declared >= self.first_start:
            return self
        return replace(self, gaps=(Gap(declared, self.first_start), *self.gaps))
