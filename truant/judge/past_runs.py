"""What past runs show: a usual duration, a wrong time zone, or runs too long for the schedule."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from truant.judge.durations import duration_in_words
from truant.judge.schedules.schedule import Schedule
from truant.judge.schedules.zones import parse_zone
from truant.judge.times import HOUR, as_datetime

HALF_HOUR = 1800
# No zone is further from UTC than this, so a larger offset is not put down to time zones.
WIDEST_OFFSET = 14 * HOUR
PUNCTUAL = 300
USUAL_OF = 5
"""How many successes a usual duration is the median of."""


@dataclass(frozen=True, slots=True)
class PastRun:
    """One run, in the terms that every source can supply."""

    start: float
    state: str
    duration: float | None = None
    due: float | None = None
    scheduled: bool = True
    items: int | None = None
    id: int | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    """Its host, partition and schedule."""

    @property
    def delay(self) -> float | None:
        return None if self.due is None else self.start - self.due


@dataclass(frozen=True, slots=True)
class RunPattern:
    """Something noticed across several runs, worded for a page."""

    title: str
    text: str


def steady_offset(schedule: Schedule | None, runs: Sequence[PastRun]) -> RunPattern | None:
    """Finds runs that follow the schedule in the wrong time zone. `runs` are newest first."""
    starts = [run.start for run in runs if run.scheduled][:3]
    if schedule is None or schedule.every is not None or not starts:
        return None
    # Runs within moments of each other were started by hand, and show no pattern.
    if any(later - earlier <= PUNCTUAL for later, earlier in pairwise(starts)):
        return None
    around = (schedule.latest_at(starts[0]), schedule.next_after(starts[0]))
    nearby = [round((starts[0] - due) / HALF_HOUR) * HALF_HOUR for due in around if due]
    if min(map(abs, nearby), default=0) < HOUR:
        return None
    ahead = as_datetime(starts[0]).astimezone(parse_zone(schedule.timezone)).utcoffset()
    in_utc = ahead.total_seconds() if ahead else 0
    # A single run may be off by chance, so it counts only if its offset is exactly what a
    # scheduler running in UTC would cause.
    candidates = [in_utc, *sorted(nearby, key=abs)] if len(starts) > 1 else [in_utc]
    for offset in candidates:
        if 0 < abs(offset) <= WIDEST_OFFSET and all(_is_due(schedule, t - offset) for t in starts):
            amount = f"{abs(offset) / HOUR:g} hour{'s' * (abs(offset) != HOUR)}"
            which = f"Its last {len(starts)} runs each" if len(starts) > 1 else "Its only run"
            clock = "UTC" if offset == in_utc else "another zone"
            return RunPattern(
                f"It runs a steady {amount} {'late' if offset > 0 else 'early'}",
                f"{which} began {amount} {'after' if offset > 0 else 'before'} a due time. The "
                f"schedule is declared in {schedule.timezone}, but the scheduler seems to read it "
                f"in {clock}. Give both the same zone.",
            )
    return None


def _is_due(schedule: Schedule, moment: float) -> bool:
    due = schedule.latest_at(moment + PUNCTUAL)
    return due is not None and moment - due <= PUNCTUAL


def shortest_gap(schedule: Schedule, now: float) -> float | None:
    gaps = pairwise(schedule.between(now, math.inf, 8))
    return min((later - earlier for earlier, later in gaps), default=None)


def usual_duration(runs: Sequence[PastRun]) -> float | None:
    """The median of the last few successes."""
    return usual_of(run.duration for run in runs if run.state == "succeeded")


def usual_of(durations: Iterable[float | None]) -> float | None:
    """The same, from the durations of successes, the newest first."""
    took = [duration for duration in durations if duration is not None]
    return median(took[:USUAL_OF]) if took else None


def outgrown(interval: float | None, runs: Sequence[PastRun]) -> RunPattern | None:
    """Finds a task whose runs usually last about as long as its interval, or longer.

    Only finished runs count, so one that hangs does not trigger it.
    """
    usual = usual_duration(runs)
    if not interval or usual is None or usual < 0.9 * interval:
        return None
    return RunPattern(
        f"It has {'' if usual >= interval else 'nearly '}outgrown its interval",
        f"A run usually takes {duration_in_words(usual)}, and one is due every "
        f"{duration_in_words(interval)}. Runs will overlap, or be skipped behind a lock. "
        "Run it less often, or split the work.",
    )
