"""What Truant knows of the clock of a host that reports, and how it words one that is off."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from truant.judge.clocks.steps import ClockSteps, former_clocks, skipped_since
from truant.judge.durations import duration_in_words
from truant.judge.times import HOUR

NAMED_FROM = 30.0
"""Seconds by which a clock must be off to be named. A slow network can explain less."""
DETAIL = "clock"
"""The key under which the details of any kind of issue name its task's wrong clocks."""
_MOST_NAMED = 3


class HostClock(NamedTuple):
    host: str
    """Blank for the reports that name no host."""
    offset: float = 0
    """By how many seconds it was last ahead of Truant's clock. Negative if it was behind."""
    measured_at: float = 0
    start: float = 0
    """When, by Truant's clock, the host last began a run while its own was off. 0 for never."""
    start_offset: float = 0
    """How far ahead it was then."""
    late_by: float = 0
    """How late a start arrived that had no `sent_at`. It may have waited, or the clock is slow."""
    late_start: float = 0
    """When that start arrived."""
    late_ending: float = 0
    """When an ending then arrived just as late. 0 if none has."""

    def likely_offsets(self, steps: ClockSteps, now: float) -> list[float]:
        """How far ahead it is now if nobody has set it, or if Truant's was right before a step."""
        offsets = [offset for _, offset in former_clocks(steps, now)]
        if self.measured_at:
            offsets.append(self.offset - skipped_since(steps, self.measured_at))
        return offsets

    def as_of_start(self, start: float, steps: ClockSteps) -> "HostClock":
        """The same clock, as it was at an earlier start."""
        if not 0 < start < self.start:
            return self
        skipped = skipped_since(steps, start) - skipped_since(steps, self.start)
        return self._replace(start=start, start_offset=self.start_offset + skipped)

    def moved_back(self, shift: Callable[[float], float]) -> "HostClock":
        """After Truant's clock was set back. `shift` says how far each moment has moved."""
        measured, started = (at and shift(at) for at in (self.measured_at, self.start))
        return HostClock(
            self.host,
            self.offset + measured,
            self.measured_at - measured,
            self.start - started,
            self.start_offset + started,
        )


def wrong_clocks_in_words(clocks: Iterable[HostClock]) -> str:
    """Such as "the clock of web-1 is 50 minutes fast". Blank if none is far enough off."""
    wrong = sorted(clock for clock in clocks if abs(clock.offset) >= NAMED_FROM)
    words = ", ".join(map(_in_words, wrong[:_MOST_NAMED]))
    return f"{words}, and others are off too" if wrong[_MOST_NAMED:] else words


def _in_words(clock: HostClock) -> str:
    size = abs(clock.offset)
    # Each measurement differs a little. Rounding keeps an issue's details from changing with it.
    unit = 10 if size < 55 else 60 if size < 7170 else HOUR
    amount = duration_in_words(round(size / unit) * unit)
    direction = "fast" if clock.offset > 0 else "slow"
    return f"the clock of {clock.host or 'its host'} is {amount} {direction}"
