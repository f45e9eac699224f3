"""A config file of 10,000 tasks, applied through the API and locally, while reports arrive."""

import threading
import time
from collections.abc import Callable

from benchmarks.harness.ping_load import ping
from benchmarks.harness.report import QUICK, Row, milliseconds
from benchmarks.harness.running import running
from benchmarks.harness.usage import wait_until_quiet

TASKS = 500 if QUICK else 10_000
_TASK = '[[tasks]]\nservice = "shop-{}"\nname = "job-{}"\nschedule = "{} {} * * *"\n'
# The hour at which the tasks are due. With none, the file lists no task.
_STEPS = {"new": 3, "unchanged": 3, "changed": 4, "pruned": None}


def run() -> list[Row]:
    local, remote = _measure(through_api=False), _measure(through_api=True)
    rows = []
    for step in _STEPS:
        (took, wait), (took_locally, _) = remote[step], local[step]
        work = f"Applying {TASKS:,} {step} tasks through the API"
        rows.append(Row(work, took, "Locally", took_locally, at_most=2))
        rows.append(Row("The slowest report meanwhile", wait, "A second", 1000, at_most=1))
    return rows


def _measure(through_api: bool) -> dict[str, tuple[float, float]]:
    """For each step, how long it took and how long the slowest report did, in milliseconds."""
    with running(10) as truant:
        instance, (url,) = truant.instance, truant.ping_urls(1)
        token = instance.run("token", "create", "admin").stdout.strip()
        flags = ["--prune", *(["--url", instance.url] if through_api else [])]
        figures = {}
        for step, hour in _STEPS.items():
            tasks = (_TASK.format(n % 100, n, n % 60, hour) for n in range(TASKS if hour else 0))
            (instance.folder / "many.toml").write_text("".join(tasks))
            figures[step] = _beside_reports(
                lambda: instance.run("apply", "many.toml", *flags, TRUANT_TOKEN=token), url
            )
            wait_until_quiet(truant.pids)
        return figures


def _beside_reports(work: Callable[[], object], url: str) -> tuple[float, float]:
    waits, done = [], threading.Event()

    def report() -> None:
        while not done.is_set():
            waits.append(milliseconds(lambda: ping(url)))
            time.sleep(0.02)

    (reporter := threading.Thread(target=report)).start()
    try:
        took = milliseconds(work)
    finally:
        done.set()
        reporter.join()
    return took, max(waits)
