"""Pings a second while they are being judged, with Truant on SQLite and on PostgreSQL."""

from statistics import median

from benchmarks.harness.ping_load import ping_at_full_rate
from benchmarks.harness.report import QUICK, Row
from benchmarks.harness.running import Truant, running
from benchmarks.harness.usage import wait_until_quiet
from benchmarks.ingest import ROUNDS, SECONDS, TASKS, Load, check_stored, median_rate
from benchmarks.peer.healthchecks import NAME, Healthchecks
from tests.support.processes import wait_until

WARM_UP_SECONDS = 1 if QUICK else 10


def _turn(monitor: Truant | Healthchecks, urls: list[str], seconds: int) -> Load:
    load = ping_at_full_rate(urls, seconds)
    wait_until_quiet(monitor.pids)
    return load


def _check_judged(truant: Truant, loads: list[Load]) -> None:
    """The tasks had never run, so only judging their pings can have made them healthy."""
    pinged = min(TASKS, max(load.answered for load in loads))
    token = truant.instance.run("token", "create", "admin").stdout.strip()
    path, headers = "/api/v1/tasks?health=ok&limit=1", {"Authorization": f"Bearer {token}"}
    wait_until(lambda: truant.instance.get(path, headers=headers).json()["count"] >= pinged)


def _rows(database: str, ours: list[Load], theirs: list[Load], target: float) -> list[Row]:
    work = f"Pings on {database}, while they are being judged"
    p99, their_p99 = (median(load.p99 for load in side) for side in (ours, theirs))
    return [
        Row(work, median_rate(ours), NAME, median_rate(theirs), "/s", at_least=target),
        Row("Their 99th percentile", p99, NAME, their_p99, at_most=1),
    ]


def compare(peer: Healthchecks) -> list[Row]:
    peer.grow_fleet(TASKS)
    stored_before = peer.pings_stored(TASKS)
    with (
        running(TASKS, runs_each=0) as sqlite,
        running(TASKS, runs_each=0, postgresql=True) as postgresql,
    ):
        urls = {monitor: monitor.ping_urls(TASKS) for monitor in (sqlite, postgresql, peer)}
        loads: dict[Truant | Healthchecks, list[Load]] = {monitor: [] for monitor in urls}
        for seconds in [WARM_UP_SECONDS, *[SECONDS] * ROUNDS]:
            for monitor in urls:
                loads[monitor].append(_turn(monitor, urls[monitor], seconds))
        for truant in (sqlite, postgresql):
            check_stored(truant.instance, loads[truant])
            _check_judged(truant, loads[truant])
    assert peer.pings_stored(TASKS) - stored_before >= sum(load.answered for load in loads[peer])
    warm = {monitor: turns[1:] for monitor, turns in loads.items()}
    return [
        *_rows("SQLite", warm[sqlite], warm[peer], target=15),
        *_rows("PostgreSQL", warm[postgresql], warm[peer], target=8),
    ]
