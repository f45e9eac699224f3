"""Samples the time from a user's event until a webhook has the alert, on any running monitor.

Each sample is a task of its own, called a probe, because a task that fails again and again is
flapping and is no longer announced at once. Probes are added to the monitor's fleet.

Truant gathers the news of a busy channel into fewer messages. To time a lone alert, probes are
spread over many channels with a rule each, as a company's teams are: no channel has two events
within `CHANNEL_REST`, so none has more than four in 30 seconds.
"""

import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from statistics import median, quantiles
from typing import NamedTuple, Protocol

from benchmarks.harness.report import QUICK
from benchmarks.harness.usage import wait_until_quiet
from benchmarks.harness.webhook import Webhook

SAMPLES = 10 if QUICK else 100
# In seconds. Events are spread evenly over at least one default polling interval.
WINDOW = 3 if QUICK else 30
CHANNEL_REST = 8


class Event(StrEnum):
    FAILURE = "A failure is reported"
    DEADLINE = "A deadline passes"


@dataclass(frozen=True)
class Probe:
    name: str
    event: Event
    at: float
    """When the event happens, in seconds from the start of the sampling."""
    channel: str


class Monitor(Protocol):
    pids: list[int]
    countdown: float
    """Seconds from `start_countdown` to the task's deadline."""

    def watching(self, probes: Sequence[Probe], webhook_url: str) -> AbstractContextManager[None]:
        """While this lasts, the probes exist and their alerts go to the webhook."""

    def report_failure(self, task: str) -> None: ...

    def start_countdown(self, task: str) -> None: ...


class Latency(NamedTuple):
    """In milliseconds."""

    median: float
    p99: float


def _plan(turn: int, turns: int, deadlines_from: float) -> list[Probe]:
    """One monitor's probes. Each event is at a random moment of that monitor's turn."""
    # Failures fill the wait for the first deadline, if that is longer than a window.
    spans = {
        Event.FAILURE: (0, max(WINDOW, deadlines_from)),
        Event.DEADLINE: (deadlines_from, WINDOW),
    }
    moments = sorted(
        (start + (n + (turn + random.random()) / turns) * length / SAMPLES, event)
        for event, (start, length) in spans.items()
        for n in range(SAMPLES)
    )
    probes: list[Probe] = []
    last_used: dict[str, float] = {}
    for at, event in moments:
        rested = (channel for channel, used in last_used.items() if at - used >= CHANNEL_REST)
        channel = next(rested, f"team-{len(last_used)}")
        last_used[channel] = at
        probes.append(Probe(f"{channel}:{event.name.lower()}-{len(probes)}", event, at, channel))
    return probes


def _cause_events(monitor: Monitor, probes: Sequence[Probe], start: float) -> dict[str, float]:
    """The Unix time of each probe's event, counted from just before its request is sent."""

    def delay(probe: Probe) -> float:
        return monitor.countdown if probe.event is Event.DEADLINE else 0

    def cause(probe: Probe) -> float:
        send = monitor.start_countdown if probe.event is Event.DEADLINE else monitor.report_failure
        sent = time.time()
        send(probe.name)
        return sent + delay(probe)

    # Requests go in threads, so that a slow answer does not put off the next event.
    with ThreadPoolExecutor(16) as pool:
        caused = {}
        for probe in sorted(probes, key=lambda probe: probe.at - delay(probe)):
            time.sleep(max(0, start + probe.at - delay(probe) - time.time()))
            caused[probe.name] = pool.submit(cause, probe)
        return {name: future.result() for name, future in caused.items()}


def _measure(
    monitor: Monitor, probes: Sequence[Probe], webhook: Webhook, start: float
) -> dict[Event, Latency]:
    happened = _cause_events(monitor, probes, start)
    arrived = webhook.arrivals(happened)
    latencies = {}
    for event in Event:
        waits = [1000 * (arrived[p.name] - happened[p.name]) for p in probes if p.event is event]
        assert min(waits) > 0, f"an alert came {-min(waits):.0f} ms before its event"
        latencies[event] = Latency(median(waits), quantiles(waits, n=100, method="inclusive")[-1])
    return latencies


def sample(
    *monitors: Monitor, meanwhile: Callable[[], AbstractContextManager[object]] = nullcontext
) -> list[dict[Event, Latency]]:
    """Each monitor's latencies. They take turns within one stretch of time."""
    deadlines_from = max(monitor.countdown for monitor in monitors)
    with ExitStack() as stack:
        sides = []
        for turn, monitor in enumerate(monitors):
            probes = _plan(turn, len(monitors), deadlines_from)
            webhook = stack.enter_context(closing(Webhook()))
            stack.enter_context(monitor.watching(probes, webhook.url))
            sides.append((monitor, probes, webhook))
        wait_until_quiet([pid for monitor in monitors for pid in monitor.pids])
        with meanwhile(), ThreadPoolExecutor(len(sides)) as pool:
            start = time.time() + 0.5
            return list(pool.map(lambda side: _measure(*side, start), sides))
