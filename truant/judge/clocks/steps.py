"""Steps of Truant's own clock, and how much time really passed across them.

A setback has already been taken out of the recent stored moments (`scanner/clock_setback.py`).
A step forward has not, so a moment from before one looks older than it is.
"""

from collections.abc import Iterator
from typing import NamedTuple

from truant.judge.times import DAY, HOUR


class ClockStep(NamedTuple):
    at: float
    """What the clock showed before a step forward, or after a setback."""
    size: float
    """In seconds. Negative for a setback."""

    @property
    def until(self) -> float:
        """What it showed afterwards."""
        return self.at + max(0.0, self.size)


ClockSteps = tuple[ClockStep, ...]
"""Oldest first."""


def skipped_since(steps: ClockSteps, moment: float) -> float:
    """How many of the seconds since this moment never passed, because the clock skipped them."""
    return sum(step.size for step in steps if step.size > 0 and step.at >= moment)


def skipped_within(steps: ClockSteps, moment: float, seconds: float) -> float:
    """The same, until `seconds` had really passed. A later step postpones no such deadline."""
    skipped = 0.0
    for step in steps:
        if step.size > 0 and moment <= step.at <= moment + seconds + skipped:
            skipped += step.size
    return skipped


def shown_at_the_time(steps: ClockSteps, moment: float) -> float:
    """What Truant's clock showed at a moment that is counted back from what it shows now."""
    for step in reversed(steps):
        if step.size > 0 and moment < step.until:
            moment -= step.size
    return moment


def reach_of_setback(size: float) -> float:
    """Moments that were less than this many seconds old when the clock went back move with it.

    Moving all would take as long as the history is. The age of an older one changes by under a
    twentieth, or it is hours old.
    """
    return 2 * size + min(20 * size, 3 * HOUR)


def moved_with_outages(steps: ClockSteps, moment: float, counted_from: float) -> float:
    """Where a past deadline belongs among the outages, which setbacks have moved.

    A deadline that is counted from a run too old to have moved has stayed behind with that run.
    """
    for step in (step for step in steps if step.size < 0):
        oldest_moved = step.at - step.size - reach_of_setback(-step.size)
        if counted_from < oldest_moved < moment < step.at:
            # To make room, the oldest of the moments that moved were squeezed into one second.
            squeezed = oldest_moved + (moment - oldest_moved) / (1 - step.size)
            moment = max(squeezed, moment + step.size)
    return moment


def former_clocks(steps: ClockSteps, moment: float) -> Iterator[tuple[ClockStep, float]]:
    """Each step since a day before `moment`, and how far ahead the clock would now be without it
    and those after it. Truant cannot know whether a step mended its clock or broke it.
    """
    offset = 0.0
    for step in reversed(steps):
        if step.until < moment - DAY:
            return
        age = step.at - step.size - moment
        if step.size > 0 or age <= reach_of_setback(-step.size):  # An older one was not moved.
            offset -= step.size
            yield step, offset
