"""From a failure's report, or a deadline, until the webhook has the alert."""

from benchmarks.harness.latency import Event, sample
from benchmarks.harness.report import QUICK, Row
from benchmarks.harness.running import running
from benchmarks.peer.healthchecks import NAME, Healthchecks

SMALL, LARGE = 10, 1000 if QUICK else 100_000


def compare(peer: Healthchecks) -> list[Row]:
    """Both of Truant's fleets are held against the peer's best case, which is the small one."""
    peer.grow_fleet(SMALL)
    with running(LARGE) as large, running(SMALL) as small:
        theirs, *ours = sample(peer, small, large)
    against, rows = f"{NAME}, {SMALL} checks", []
    for event in Event:
        for size, latencies in zip((SMALL, LARGE), ours, strict=True):
            work, (median, p99) = f"{event}, {size:,} tasks", latencies[event]
            rows += [
                Row(f"{work}: median", median, against, theirs[event].median, at_most=0.1),
                Row(f"{work}: 99th percentile", p99, "Half a second", 500, at_most=1),
            ]
    return rows
