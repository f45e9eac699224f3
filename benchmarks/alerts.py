"""How soon an alert arrives in hard conditions, and what Truant costs while all is well."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler

from benchmarks.harness.latency import Event, Latency, sample
from benchmarks.harness.ping_load import ping_at_full_rate
from benchmarks.harness.report import QUICK, Row
from benchmarks.harness.running import Truant, running
from benchmarks.harness.usage import ProcessorMeter
from benchmarks.ingest import TASKS, Load, check_stored, median_rate
from tests.support.listener import Listener
from tests.support.processes import wait_until

IDLE_TASKS = 100 if QUICK else 10_000
_NO_SERIES = b'{"status": "success", "data": {"resultType": "vector", "result": []}}'


@contextmanager
def _behind_hanging_prometheus() -> Iterator[Truant]:
    """It has two connections: one takes 13 s a query, and the other never answers."""
    delays = {"slow": 13, "stalled": None}
    asked, finished = set(), threading.Event()

    def answer(request: BaseHTTPRequestHandler) -> tuple[int, dict[str, str], bytes]:
        name = request.path.split("/")[1]
        asked.add(name)
        finished.wait(delays[name])
        return 200, {"Content-Type": "application/json"}, _NO_SERIES

    with ExitStack() as stack:
        prometheus = Listener(answer)
        stack.callback(prometheus.stop)
        stack.callback(finished.set)
        connection = '[[connections]]\nname = "{0}"\nurl = "{1}/{0}"\n'
        config = "".join(connection.format(name, prometheus.url) for name in delays)
        truant = stack.enter_context(running(TASKS, config=config))
        wait_until(lambda: asked)
        yield truant
        assert asked == set(delays), f"Truant only queried {asked}"


@contextmanager
def _pinged_at_full_rate(truant: Truant, loads: list[Load]) -> Iterator[None]:
    enough = threading.Event()

    def keep_pinging() -> None:
        while not enough.is_set():
            loads.append(ping_at_full_rate(truant.ping_urls(TASKS), seconds=3))

    with ThreadPoolExecutor(1) as pool:
        pinging = pool.submit(keep_pinging)
        try:
            yield
        finally:
            enough.set()
        pinging.result()


def _rows(condition: str, latencies: dict[Event, Latency]) -> list[Row]:
    return [
        Row(f"{event} {condition}: {figure}", took, "One second", 1000, at_most=1)
        for event, latency in latencies.items()
        for figure, took in (("median", latency.median), ("99th percentile", latency.p99))
    ]


def _hanging_prometheus_and_celery() -> list[Row]:
    """Neither keeps a core busy, so they are sampled side by side."""
    with (
        running(TASKS, postgresql=True, celery=True) as fleet,
        _behind_hanging_prometheus() as behind,
    ):
        hanging, on_celery = sample(behind, fleet)
    return [
        *_rows("while Prometheus hangs", hanging),
        *_rows("on Celery, Redis and PostgreSQL", on_celery),
    ]


def _full_rate() -> list[Row]:
    loads: list[Load] = []
    with running(TASKS, runs_each=0) as truant:
        (latencies,) = sample(truant, meanwhile=lambda: _pinged_at_full_rate(truant, loads))
        check_stored(truant.instance, loads)
    return _rows(f"amid {median_rate(loads):,.0f} pings a second", latencies)


def run() -> list[Row]:
    # The idle server is measured for as long as the other rows take, to take in its rarer jobs.
    with running(IDLE_TASKS) as idle:
        meter = ProcessorMeter(idle.pids)
        rows = _hanging_prometheus_and_celery() + _full_rate()
        work = f"Idle processor time over {meter.seconds():.0f} s, {IDLE_TASKS:,} reporting tasks"
        rows.append(Row(work, meter.percent_of_a_core(), "0.3% of a core", 0.3, "%", at_most=1))
        assert idle.instance.get("/health/monitor").ok, "the idle server was not watching"
    return rows
