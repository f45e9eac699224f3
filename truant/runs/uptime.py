"""Reading when Truant could commit reports, and the gaps between."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from truant.judge.clocks.outages import Gap, Outages
from truant.judge.clocks.steps import ClockStep
from truant.judge.times import as_datetime
from truant.runs.models import Uptime

BEAT = 1.0
STALL = 5.0
"""A server that commits nothing for this long has outlasted its senders' patience."""
_CREDIBLE_GAP = 600.0


@dataclass(frozen=True, slots=True)
class UptimeHistory:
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
    return as_datetime(read_uptime(at).surely_ago(longest_kept.total_seconds(), at)) + longest_kept


def is_stalled(now: float) -> bool:
    """Servers have run, but none has been able to commit lately."""
    stretches = Uptime.objects.filter(began__lte=now + STALL)
    return stretches.exists() and not stretches.filter(until__gte=now - STALL).exists()


def has_stepped_since(moment: float) -> bool:
    """Also true of a step that has been undone."""
    return Uptime.objects.exclude(clock_step=0).filter(began__gte=moment).exists()


def read_uptime(now: float) -> UptimeHistory:
    """A gap is a time that no server's stretch covers, from the first server's start on."""
    stretches = Uptime.objects.filter(began__lte=now).order_by("began", "id")
    rows = list(stretches.values_list("id", "began", "until", "noticed", "clock_step"))
    if not rows:
        return UptimeHistory(Outages(now), {})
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
    return UptimeHistory(
        Outages(as_of, tuple(gaps), first, tuple(steps), frozenset(skipped)), unnoticed
    )
