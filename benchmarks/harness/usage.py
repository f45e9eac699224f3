"""The memory and processor time of a server: some processes, with all their descendants."""

import time
from collections.abc import Callable, Sequence
from statistics import median

import psutil

from tests.support.processes import wait_until


def _total(pids: Sequence[int], figure: Callable[[psutil.Process], float]) -> float:
    roots = [psutil.Process(pid) for pid in pids]
    while True:
        family = [process for root in roots for process in (root, *root.children(recursive=True))]
        try:
            return sum(map(figure, family))
        except psutil.NoSuchProcess as error:
            # A child that has just ended now counts toward its parent, so start again.
            if error.pid in pids:
                raise


def processor_seconds(pids: Sequence[int]) -> float:
    """User and system time so far, including that of children that have ended."""
    return _total(pids, lambda process: sum(process.cpu_times()[:4]))


def memory(pids: Sequence[int]) -> float:
    """Proportional set size in MiB, in which a shared page counts once. The median over 2 s."""
    samples = []
    for _ in range(5):
        samples.append(_total(pids, lambda process: process.memory_full_info().pss) / 2**20)
        time.sleep(0.4)
    return median(samples)


class ProcessorMeter:
    """Measures processor use from the moment it is made."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids, self._used, self._began = pids, processor_seconds(pids), time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def percent_of_a_core(self) -> float:
        return 100 * (processor_seconds(self._pids) - self._used) / self.seconds()


def wait_until_quiet(pids: Sequence[int], seconds: float = 0.5) -> None:
    """Wait for start-up or a backlog to end, so that it does not weigh on what is timed next."""

    def is_quiet() -> bool:
        meter = ProcessorMeter(pids)
        time.sleep(seconds)
        return meter.percent_of_a_core() < 5

    wait_until(is_quiet, timeout=300)
