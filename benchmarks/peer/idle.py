"""Memory and processor time while all is well. Neither includes the peer's PostgreSQL."""

import time

from benchmarks.harness.ping_load import ping_at_full_rate
from benchmarks.harness.report import QUICK, Row
from benchmarks.harness.running import running
from benchmarks.harness.usage import ProcessorMeter, memory, wait_until_quiet
from benchmarks.ingest import SECONDS, TASKS
from benchmarks.peer.healthchecks import NAME, Healthchecks

FLEET = 10_000
IDLE_SECONDS = 10 if QUICK else 30


def compare(peer: Healthchecks) -> list[Row]:
    peer.grow_fleet(FLEET)
    with running(FLEET) as truant:
        monitors = (truant, peer)
        # A server that has never taken a ping holds less memory than one in use.
        for monitor in monitors:
            ping_at_full_rate(monitor.ping_urls(TASKS), SECONDS)
        wait_until_quiet(truant.pids + peer.pids, seconds=2)
        meters = [ProcessorMeter(monitor.pids) for monitor in monitors]
        time.sleep(IDLE_SECONDS)
        busy, their_busy = (meter.percent_of_a_core() for meter in meters)
        held, their_held = (memory(monitor.pids) for monitor in monitors)
        assert truant.instance.get("/health/monitor").ok, "the idle server was not watching"
    fleet = f"{FLEET:,} reporting tasks"
    return [
        Row(f"Idle memory of all processes (PSS), {fleet}", held, NAME, their_held, "MiB", 0.5),
        Row(f"Idle processor time over {IDLE_SECONDS} s, {fleet}", busy, NAME, their_busy, "%"),
    ]
