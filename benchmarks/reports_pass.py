"""A pass over 10,000 reporting tasks, with a short history and with a long one."""

from functools import partial

from benchmarks.harness.fleet import filled
from benchmarks.harness.report import Row, alternate
from tests.support.instance import Instance

TASKS = 10_000


def _scan(instance: Instance) -> None:
    result = instance.json("scan")
    assert (result["tasks"], result["opened"]) == (TASKS, 0), result


def run() -> list[Row]:
    with filled(TASKS, 2_000_000) as with_many, filled(TASKS, 20_000) as with_few:
        scans = [partial(_scan, instance) for instance in (with_many, with_few)]
        for scan in scans:
            scan()  # The first pass also writes every task's health.
        long, short = alternate(*scans)
    work = "`truant scan` of 10,000 reporting tasks with 2 million runs"
    return [Row(work, long, "With 20,000 runs", short, at_most=1.5)]
