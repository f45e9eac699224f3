"""The record of when Truant could commit reports, and the gaps in it."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection

from truant.catalog.judgement_requests import request_sweep
from truant.judge.clocks.outages import Gap, Outages
from truant.judge.clocks.steps import ClockStep
from truant.judge.times import as_datetime
from truant.runs.models import Uptime

BEAT = 1.0
STALL = 5.0
"""A server that commits nothing for this long has outlasted its senders' patience."""
_CREDIBLE_GAP = 600.0
# On Linux the monotonic clock stands still while the machine is suspended, which is no step.
_STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady_time() -> float:
    """Seconds on a clock that nobody can set. The system's clock gains on it only by stepping."""
    return time.clock_gettime(_STEADY_CLOCK)


@dataclass(frozen=True, slots=True)
class ClockReading:
    """The system's clock beside one that nobody can set. Two readings show a step between them."""

    steady: float
    base: float
    """The system's time less the steady time. Only a step of the system's clock changes it."""

    @classmethod
    def take(cls, steady: float) -> "ClockReading":
        return cls(steady, time.time() - steady)

    def step_since(self, earlier: "ClockReading") -> float:
        """Seconds. Negative if the clock was set back."""
        return self.base - earlier.base

    def has_jumped_since(self, earlier: "ClockReading") -> bool:
        """Whether it stepped so far, either way, that a server's next beat begins a new stretch."""
        return abs(self.step_since(earlier)) > STALL


class Recorder:
    """Keeps one server's current stretch up to date."""

    def __init__(self) -> None:
        self._id = 0
        self._until = self._steady_until = 0.0

    def beat(self, now: float) -> None:
        steady = steady_time()
        passed = steady - self._steady_until
        unbroken = self._id and 0 <= now - self._until <= STALL
        if not (unbroken and self._extend(now)):
            step = now - self._until - passed if self._until else 0.0
            # If only the clock has stepped, the server has been up ever since its last beat.
            began = now - passed if self._id and passed <= STALL and not unbroken else now
            # A setback is recorded by whoever mends it.
            stretch = Uptime(began=began, until=now, clock_step=step if step > STALL else 0)
            stretch.save()
            self._id = stretch.pk
            # A gap has ended, or the clock has stepped.
            request_sweep()
        self._until, self._steady_until = now, steady

    def _extend(self, now: float) -> bool:
        # Plain SQL, because the ORM would double the work of an idle server.
        with connection.cursor() as cursor:
            cursor.execute("UPDATE runs_uptime SET until = %s WHERE id = %s", (now, self._id))
            return bool(cursor.rowcount)

    def interrupt(self) -> None:
        """A report was turned away, so the next beat begins a new stretch."""
        self._id = 0


@dataclass(frozen=True, slots=True)
class Record:
    outages: Outages
    unnoticed: dict[int, Gap]
    """Gaps that have ended and have not been announced, by the stretch that ended each."""

    def surely_ago(self, seconds: float, now: float) -> float:
        """The latest moment that is at least this old, even if the clock has jumped ahead.

        A jump may look just like an outage, so only the first minutes of a gap count as time that
        has passed. Whatever is deleted for its age must be older than this moment.
        """
        moment = now - seconds
        for gap in reversed(self.outages.gaps):
            if moment >= gap.end - _CREDIBLE_GAP:
                break
            moment -= max(0.0, gap.end - gap.start - _CREDIBLE_GAP)
        return moment


def time_for_pruning(longest_kept: timedelta, now: datetime) -> datetime:
    """`now`, less any time that a jump of the clock may have added within `longest_kept`."""
    at = now.timestamp()
    return as_datetime(read_record(at).surely_ago(longest_kept.total_seconds(), at)) + longest_kept


def is_stalled(now: float) -> bool:
    """Servers have run, but none has been able to commit lately."""
    stretches = Uptime.objects.filter(began__lte=now + STALL)
    return stretches.exists() and not stretches.filter(until__gte=now - STALL).exists()


def has_stepped_since(moment: float) -> bool:
    """Also true of a step that has been undone."""
    return Uptime.objects.exclude(clock_step=0).filter(began__gte=moment).exists()


def read_record(now: float) -> Record:
    """A gap is a time that no server's stretch covers, from the first server's start on."""
    stretches = Uptime.objects.filter(began__lte=now).order_by("began", "id")
    rows = list(stretches.values_list("id", "began", "until", "noticed", "clock_step"))
    if not rows:
        return Record(Outages(now), {})
    gaps, unnoticed, steps, skipped = [], {}, [], set()
    first = covered = rows[0][1]
    for pk, began, until, noticed, step in rows:
        if began > covered:
            gaps.append(Gap(covered, began))
            if not noticed:
                unnoticed[pk] = gaps[-1]
        if step < 0:
            steps.append(ClockStep(began, step))
        # A step forward counts once, however many servers saw it, and only as far as no setback
        # has undone it.
        elif (step := min(step, began - covered)) > STALL:
            steps.append(ClockStep(max(covered, began - step), step))
            if began - step - covered <= STALL:
                skipped.add(gaps[-1])
        covered = max(covered, until)
    if is_down := now - covered > STALL:
        gaps.append(Gap(covered, now))
    # While a beat is late, it is too soon to say whether this is a gap.
    as_of = now if is_down else min(now, covered + 1.5 * BEAT)
    return Record(Outages(as_of, tuple(gaps), first, tuple(steps), frozenset(skipped)), unnoticed)
