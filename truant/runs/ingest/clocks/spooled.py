"""Dates the events that happened before Truant's clock stepped forward, and arrive after it.

Corrected by `sent_at` alone, they would seem newer than every run that was stored before the step.
"""

from truant.judge.clocks.host_clocks import HostClock
from truant.judge.clocks.steps import ClockSteps
from truant.runs.events import Event
from truant.runs.ingest.clocks.requests import USUAL_DELAY


def date_by_former_clock(event: Event, clock: HostClock, steps: ClockSteps) -> Event:
    """`clock` is what is known of its sender's. Any other event is returned as it is."""
    at = event.at
    for step in reversed(steps):
        if step.size > 0 and at < step.until - USUAL_DELAY:
            at -= step.size
            # A measurement from after the step cannot show how the step changed the offset.
            clock = clock if clock.measured_at <= step.at else HostClock(clock.host)
    # If the sender's clock went forward too, Truant was only paused, and that time did pass.
    offsets = clock.likely_offsets(steps, event.clock.received) if at != event.at else ()
    if not any(abs(event.offset - offset) <= 2 * USUAL_DELAY for offset in offsets):
        return event
    dated = event.corrected_by(event.as_sent - at)
    # What the request measured is against the present clock, and so not of that moment.
    return dated._replace(clock=dated.clock._replace(measured=None))
