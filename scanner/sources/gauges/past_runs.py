"""A gauge task's due times and runs, rebuilt on demand from its stores' history."""

from bisect import bisect_right
from dataclasses import dataclass

import msgspec

from scanner import models
from scanner.sources.frame.services import ServiceMemory
from scanner.sources.gauges import evidence, series
from scanner.sources.gauges.memory import SOURCE
from scanner.sources.gauges.series import Trace
from scanner.sources.gauges.source import open_store
from truant.catalog.models import Task
from truant.judge.past_runs import PastRun

_NAMES = [name for name in (*series.GAUGES, *series.FAILURES) if name != series.INTERVAL]


@dataclass(frozen=True, slots=True)
class PastRuns:
    """Oldest first, in Unix seconds. Of runs closer together than two scrapes, one shows."""

    due_times: list[float]
    runs: list[PastRun]
    """A state is "unknown" if no sample shows how it ended. Only a success has a duration."""


def read_past_runs(task: Task, start: float, end: float) -> PastRuns:
    """Raises `ConnectionFailure` if a store that shows the task does not answer."""
    stored = models.SourceState.objects.filter(source=SOURCE, service=task.service_id).first()
    shown_by = msgspec.json.decode((stored and stored.memory) or "{}", type=ServiceMemory).samples
    traces = [
        trace
        for connection in models.Connection.objects.filter(pk__in=shown_by)
        for found in open_store(connection, end).traces(_NAMES, [task.key], start).values()
        for trace in found
    ]
    return PastRuns(
        [due for due in evidence.real_due_times(traces) if due >= start],
        [run for run in _runs(traces) if run.start >= start],
    )


def _runs(traces: list[Trace]) -> list[PastRun]:
    def values(name: str) -> set[float]:
        return {value for t in traces if t.name == name for _, value in t.samples if value}

    skips = evidence.increases([series.SKIPPED], traces)
    skipped = {step.run for step in skips} - values(series.RUNNING)
    starts = sorted((values(series.STARTED) | values(series.RUNNING)) - skipped)
    runs = {at: PastRun(at, "unknown") for at in starts}
    ends = [(step.run or step.at, "failed") for step in evidence.increases(series.FAILURES, traces)]
    for end, state in ends + [(at, "succeeded") for at in sorted(values(series.SUCCEEDED))]:
        if (index := bisect_right(starts, end)) and runs[at := starts[index - 1]].state != "failed":
            runs[at] = PastRun(at, state, end - at if state == "succeeded" else None)
    for trace in traces:
        if trace.name == series.RUNNING and trace.samples and (at := trace.samples[-1][1]):
            runs[at] = PastRun(at, "running") if runs[at].state == "unknown" else runs[at]
    runs |= {at: PastRun(at, "skipped") for at in skipped if at}
    return [runs[at] for at in sorted(runs)]
