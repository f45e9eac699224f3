"""Corrects all events of an attempt by one offset, so that its duration survives.

Each request measures the sender's clock anew, and the time that it spent on its way makes the
result too low. So an attempt keeps the highest offset measured for it, unless a measurement
differs by so much that the clock must have stepped. That event then keeps its own.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.db.models import F

from truant.judge.clocks.host_clocks import HostClock
from truant.judge.clocks.steps import ClockSteps, skipped_since
from truant.judge.times import DAY
from truant.runs.events import ENDINGS, Event, Step
from truant.runs.host_clocks import decode_clocks, encode_clocks, save_clocks
from truant.runs.ingest.clocks.requests import NEGLIGIBLE, USUAL_DELAY, seems_old
from truant.runs.ingest.clocks.slow_senders import correct_slow_senders
from truant.runs.ingest.clocks.spooled import date_by_former_clock
from truant.runs.ingest.summaries import LockedTasks
from truant.runs.models import ATTEMPT_MOMENTS, Attempt
from truant.runs.sql import over_rows
from truant.runs.uptime import read_uptime

# Seconds by which two measurements of a steady clock may differ: with `sent_at`, and without it.
_LONGEST_DELAY = 60.0
_LONGEST_RETRY = 300.0
_ROUNDING = 1e-5
_STORED = f"""
    SELECT a.task_id, a.run_id, a.attempt, a.id, a.clock_offset,
        {", ".join(f"a.{step}_at" for step in Step)}
    FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND a.run_id = v.run_id AND a.attempt = v.attempt
"""

_Key = tuple[int, str, int]


@dataclass(slots=True)
class _Dated:
    """An attempt's events so far, and the offset by which they were corrected."""

    offset: float
    moments: dict[Step, float] = field(default_factory=dict)
    stored_id: int | None = None

    def is_repeated_by(self, event: Event) -> bool:
        known = self.moments.get(event.step)
        return known is not None and abs(event.as_sent - self.offset - known) < _ROUNDING


def correct(events: list[Event], tasks: LockedTasks) -> list[Event]:
    """The events with their final times. It also notes what they show of their hosts' clocks."""
    watched = {e.task for e in events if abs(e.offset) > NEGLIGIBLE or seems_old(e)}
    watched.update(key for key, task in tasks.items() if task.clocks)
    if not watched:
        return events
    before = {tasks[key].id: tasks[key].clocks for key in watched}
    clocks = {pk: {c.host: c for c in decode_clocks(text)} for pk, text in before.items()}
    steps = read_uptime(math.inf).outages.steps
    events = correct_slow_senders(events, tasks, clocks, steps)
    for position, event in enumerate(events if steps else ()):
        if event.clock.is_exact and seems_old(event):
            host = event.values.get("host", "")
            clock = clocks[tasks[event.task].id].get(host, HostClock(host))
            events[position] = date_by_former_clock(event, clock, steps)

    # A report that has merely waited must not make its task's later ones cost more.
    concerned = {event.task for event in events if abs(event.offset) > NEGLIGIBLE}
    concerned.update(key for key in watched if tasks[key].clocks or clocks[tasks[key].id])
    positions: dict[_Key, list[int]] = defaultdict(list)
    for position, event in enumerate(events):
        if event.task in concerned and (event.stamped or event.clock.is_exact):
            positions[tasks[event.task].id, event.run_id, event.attempt].append(position)
    stored, corrected, heard = _read(list(positions)), list(events), {}
    for key, group in positions.items():
        hosts, known, of_attempt = clocks[key[0]], stored.get(key), [events[at] for at in group]
        host = next((e.values["host"] for e in of_attempt if e.values.get("host")), "")
        clock = hosts.get(host, HostClock(host))
        has_begun = known is not None and Step.STARTED in known.moments
        agreed = _agree(of_attempt, known, clock, steps)
        hosts[host] = _with_measurements(clock, agreed, has_begun)
        heard[key[0]] = agreed[0].clock.received
        for position, event in zip(group, agreed, strict=True):
            corrected[position] = event
    after = {pk: encode_clocks([*clocks[pk].values()], now, steps) for pk, now in heard.items()}
    save_clocks({pk: text for pk, text in after.items() if text != before[pk]})
    return corrected


def _read(keys: list[_Key]) -> dict[_Key, _Dated]:
    rows = over_rows(_STORED, keys, "task_id, run_id, attempt")
    return {
        (task_id, run_id, attempt): _Dated(
            offset or 0.0, {step: at for step, at in zip(Step, times, strict=True) if at}, pk
        )
        for task_id, run_id, attempt, pk, offset, *times in rows
    }


def _agree(
    events: list[Event], known: _Dated | None, clock: HostClock, steps: ClockSteps
) -> list[Event]:
    """One attempt's new events, corrected to agree with each other and with what is stored."""
    attempt = known or _Dated(_first_offset(events, clock))
    expected = clock.offset - skipped_since(steps, clock.measured_at)
    stored_offset, steady = attempt.offset, set()
    for index, event in sorted(enumerate(events), key=lambda pair: pair[1].step != Step.STARTED):
        if not event.stamped or _has_stepped(event, attempt, expected):
            continue
        if (ahead := event.as_sent - attempt.offset - event.clock.received) > 0:
            # An ending stays where it is, or a failure could slip behind an earlier success.
            if known and known.moments.keys() & ENDINGS:
                continue
            attempt.offset += ahead
            attempt.moments = {step: at - ahead for step, at in attempt.moments.items()}
        attempt.moments.setdefault(event.step, event.as_sent - attempt.offset)
        steady.add(index)
    if attempt.stored_id and (shift := attempt.offset - stored_offset):
        moved = {name: F(name) - shift for name in ATTEMPT_MOMENTS}
        Attempt.objects.filter(pk=attempt.stored_id).update(**moved, clock_offset=attempt.offset)
    return list(_with_offsets(events, steady, attempt))


def _with_offsets(events: list[Event], steady: set[int], attempt: _Dated) -> Iterator[Event]:
    for index, event in enumerate(events):
        final = event.corrected_by(attempt.offset) if index in steady else event
        if attempt.is_repeated_by(event):
            # Rounding must not date it a hair later, which would count as a newer run.
            final = final._replace(at=min(attempt.moments[event.step], event.clock.received))
        # After a step, the attempt keeps the offset that its start was corrected by.
        if (index in steady or final.step is Step.STARTED) and abs(final.offset) > NEGLIGIBLE:
            final = final._replace(values={**final.values, "clock_offset": final.offset})
        yield final


def _first_offset(events: list[Event], clock: HostClock) -> float:
    """The offset of an attempt that is not stored yet."""
    first = min(events, key=lambda event: event.step != Step.STARTED)
    steps = {event.step for event in events}
    # A spool is sent just after the newest run. Without `sent_at`, its successes from a fast
    # clock would be dated at their receipt, and so clear the failure of that newer run.
    if not first.clock.is_exact and first.offset > NEGLIGIBLE and Step.FAILED not in steps:
        is_fresh = first.clock.received - clock.measured_at < _LONGEST_DELAY
        if is_fresh and Step.SUCCEEDED in steps:
            return max(first.offset, clock.offset)
    return first.offset


def _has_stepped(event: Event, attempt: _Dated, expected: float) -> bool:
    """Whether either clock was set between the attempt's other events and this one.

    `expected` is how far ahead the sender's should be now, going by its latest reports.
    """
    at, difference = event.as_sent - attempt.offset, event.offset - attempt.offset
    if attempt.is_repeated_by(event):
        return False  # Its `sent_at` may be that of its first sending.
    if event.step is not Step.STARTED and at < attempt.moments.get(Step.STARTED, 0) - NEGLIGIBLE:
        return True
    if event.clock.is_exact:
        return abs(difference) > _LONGEST_DELAY
    if difference > 0:
        return difference > (DAY if attempt.offset > NEGLIGIBLE else _LONGEST_RETRY)
    # It may have waited in a spool for any time, unless it shows the clock as it is now.
    measured = event.clock.measured
    is_current = measured is not None and (not measured or abs(measured - expected) <= USUAL_DELAY)
    return is_current and difference < -_LONGEST_DELAY


def _with_measurements(clock: HostClock, events: list[Event], has_begun: bool) -> HostClock:
    """A host's clock, after it has sent these events of one attempt."""
    for event in events:
        # An older event, as from a spool, may tell of a clock that has been set since.
        if event.clock.measured is not None and event.at >= clock.measured_at:
            clock = HostClock(
                clock.host, event.clock.measured, event.at, clock.start, clock.start_offset
            )
    first = min(events, key=lambda event: event.at)
    is_scheduled = first.attempt == 1 and "ad_hoc" not in first.values
    is_newest_start = is_scheduled and not has_begun and first.at > clock.start
    if is_newest_start and abs(first.offset) > NEGLIGIBLE:
        return clock._replace(start=first.at, start_offset=first.offset)
    return clock
