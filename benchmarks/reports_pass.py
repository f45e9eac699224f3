"""A pass over 10,000 reporting tasks, with a short history and with a long one."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.fleet import seed
from benchmarks.report import Row, alternate
from tests.support.instance import Instance

TASKS = 10_000


def _scan(instance: Instance) -> None:
    result = instance.json("scan")
    assert (result["tasks"], result["opened"]) == (TASKS, 0), result


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        scans = []
        for runs in (2_000_000, 20_000):
            instance = Instance(Path(folder) / str(runs))
            instance.run("migrate")
            seed(instance, TASKS, runs)
            scans.append(partial(_scan, instance))
            scans[-1]()  # The first pass also writes every task's health.
        long, short = alternate(*scans)
    work = "`truant scan` of 10,000 reporting tasks with 2 million runs"
    return [Row(work, long, "With 20,000 runs", short, at_most=1.5)]
