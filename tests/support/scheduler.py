"""A scheduler that publishes its gauges as the Laravel producer does, on a made-up timeline."""

from bisect import bisect_right, insort
from collections import defaultdict

from tests.support.prometheus import series_name

MINUTE, HOUR, DAY = 60, 3600, 86_400
TICK = "schedule_run_last_seen_seconds"
FAILED = "schedule_tasks_failed_total"
FAILED_IN_BACKGROUND = "schedule_background_tasks_failed_total"
SKIPPED = "schedule_tasks_skipped_total"


def gauge(name):
    return f"schedule_task_{name}_seconds"


class Scheduler:
    """Times given to it are seconds after `origin`."""

    def __init__(self, origin):
        self.origin = origin
        self._writes = defaultdict(list)

    def write(self, name, task, at, value):
        """A value of None removes the series."""
        insort(self._writes[name, task], (self.origin + at, value), key=lambda write: write[0])

    def value(self, name, task, at):
        writes = self._writes[name, task]
        index = bisect_right(writes, self.origin + at, key=lambda write: write[0])
        return writes[index - 1][1] if index else None

    def tick(self, start, end, **tasks):
        """Tick each minute. Each task is given as (period, offset), or a period alone."""
        for at in range(start, end, MINUTE):
            self.write(TICK, None, at + 1, self.origin + at + 1)
            for task, schedule in tasks.items():
                period, offset = schedule if isinstance(schedule, tuple) else (schedule, 0)
                due = self.origin + at - (at - offset) % period
                self.write(gauge("previous_due"), task, at + 1, due)
                self.write(gauge("listed"), task, at + 1, self.origin + at + 1)
                self.write(gauge("interval"), task, at + 1, period)
                if self.value(FAILED, task, at + 1) is None:
                    self.write(FAILED, task, at + 1, 0)

    def run(self, task, at, took=5, outcome="succeeded"):
        """Call it in the order in which the runs end. With no outcome, the run never does."""
        self.write(gauge("last_seen"), task, at, self.origin + at)
        self.write(gauge("running_since"), task, at, self.origin + at)
        if outcome:
            self.write(gauge("running_since"), task, at + took, 0)
        if outcome == "succeeded":
            self.write(gauge("last_succeeded"), task, at + took, self.origin + at + took)
        elif outcome:
            self._count(FAILED if outcome == "failed" else FAILED_IN_BACKGROUND, task, at + took)

    def skip(self, task, at):
        self.write(gauge("last_seen"), task, at, self.origin + at)
        self._count(SKIPPED, task, at)

    def _count(self, name, task, at):
        self.write(name, task, at, (self.value(name, task, at) or 0) + 1)

    def scrape(self, history, labels, start, end, step=30, phase=10):
        for name, task in list(self._writes):
            moments = range(start + phase, end, step)
            samples = [(self.origin + at, self.value(name, task, at)) for at in moments]
            history.add(name, labels | ({"task": task} if task else {}), samples)

    def exposition(self, labels, at):
        """What its metrics URL would serve."""
        lines = (
            f"{series_name(name, labels | ({'task': task} if task else {}))} {value}\n"
            for name, task in sorted(self._writes, key=str)
            if (value := self.value(name, task, at)) is not None
        )
        return "".join(lines).encode()
