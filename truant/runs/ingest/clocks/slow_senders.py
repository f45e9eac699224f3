"""Finds the slow clocks of senders that give no `sent_at`.

Taken alone, an event from such a clock looks like one that waited in a spool. But waits vary,
while a clock is behind by the same each time. And when Truant's own clock steps forward, every
other falls behind by just that much.
"""

from collections import defaultdict
from collections.abc import Iterator

from truant.judge.clocks.host_clocks import HostClock
from truant.judge.clocks.steps import ClockSteps
from truant.runs.events import ENDINGS, Event, SenderClock, Step
from truant.runs.host_clocks import ClocksByTask
from truant.runs.ingest.clocks.requests import USUAL_DELAY, seems_old
from truant.runs.ingest.summaries import LockedTasks

_SAME_LATENESS = 2.0
# Requests that follow each other more closely may be the parts of one spool.
_LEAST_APART = 10.0


def correct_slow_senders(
    events: list[Event], tasks: LockedTasks, clocks: ClocksByTask, steps: ClockSteps
) -> list[Event]:
    """It also notes, in `clocks`, the hosts that it suspects."""
    corrected = list(events)
    for positions in _late_requests(events):
        newest = max((events[position] for position in positions), key=lambda event: event.at)
        hosts, host = clocks[tasks[newest.task].id], newest.values.get("host", "")
        clock, received = hosts.get(host, HostClock(host)), newest.clock.received
        late_by = received - newest.at
        if _is_explained(late_by, clock, steps, received) or _is_late_again(newest, clock):
            sender = SenderClock(received, measured=-late_by, is_exact=True)
            offset = -late_by
        elif -late_by < clock.offset < -USUAL_DELAY:
            sender, offset = SenderClock(received, is_exact=True), clock.offset  # It also waited.
        else:
            if host and len(positions) == 1 and (suspect := _suspected(newest, clock)) != clock:
                hosts[host] = suspect
            continue
        for position in positions:
            corrected[position] = events[position]._replace(clock=sender).corrected_by(offset)
    return corrected


def _late_requests(events: list[Event]) -> Iterator[list[int]]:
    """The positions of one host's events in one request for one task, if all of them are late."""
    requests = defaultdict(list)
    for position, event in enumerate(events):
        if event.stamped and not event.clock.is_exact:
            requests[event.task, event.values.get("host"), event.clock.received].append(position)
    return (found for found in requests.values() if all(seems_old(events[one]) for one in found))


def _is_explained(late_by: float, clock: HostClock, steps: ClockSteps, received: float) -> bool:
    """By what was measured of this clock before, or by a step of Truant's."""
    offsets = clock.likely_offsets(steps, received)
    return any(abs(late_by + offset) <= USUAL_DELAY for offset in offsets if offset < -USUAL_DELAY)


def _is_late_again(event: Event, clock: HostClock) -> bool:
    """Whether this run starts just as late as the one before started and ended."""
    is_next_run = event.step is Step.STARTED and clock.late_ending > 0
    is_apart = event.clock.received > clock.late_ending + _LEAST_APART
    return is_next_run and is_apart and _is_as_late(event, clock)


def _suspected(event: Event, clock: HostClock) -> HostClock:
    received = event.clock.received
    if not _is_as_late(event, clock):
        late = clock._replace(late_by=received - event.at, late_start=received, late_ending=0)
        return late if event.step is Step.STARTED else clock
    is_first_ending = event.step in ENDINGS and not clock.late_ending
    return clock._replace(late_ending=received) if is_first_ending else clock


def _is_as_late(event: Event, clock: HostClock) -> bool:
    return abs(event.clock.received - event.at - clock.late_by) <= _SAME_LATENESS
