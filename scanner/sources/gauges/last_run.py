"""What samples say of a task's latest run when it has ended without a success. All pure."""

from enum import Enum, auto

from scanner.sources.gauges import series
from scanner.sources.gauges.evidence import increases
from scanner.sources.gauges.series import Trace


class RunEnding(Enum):
    SKIP = auto()
    """It was, or may have been, a skip and no run."""
    FAILURE = auto()
    UNDATED_FAILURE = auto()
    """The counter holds failures of unknown age, so it may not have been the first in a row."""
    SKIP_OR_FAILURE = auto()
    """Both counters hold events of unknown age, and nothing shows which came last."""
    UNEXPLAINED = auto()


def ending_of(start: float, traces: list[Trace]) -> tuple[RunEnding, str]:
    """How a start ended that has neither a success nor a counted failure, and on which host.

    A counter's increases can be dated only between two samples. So if the start came before its
    host's first sample, whatever the counters held at that sample may belong to it.
    """
    hosts = {t.host for t in traces if t.name == series.STARTED and _shows(t, start)}
    own = [trace for trace in traces if trace.host in hosts and trace.samples]
    seen_running = any(t.name == series.RUNNING and _shows(t, start) for t in own)
    watched = seen_running or any(_was_sampled_before(start, trace) for trace in own)
    undated = {t.name: t.host for t in own if not watched and t.samples[0][1] >= 1}
    skipped = any(max(step.at, step.run) >= start for step in increases([series.SKIPPED], traces))
    if not seen_running and (skipped or series.SKIPPED in undated):
        may_have_failed = not skipped and undated.keys() & series.FAILURES
        return RunEnding.SKIP_OR_FAILURE if may_have_failed else RunEnding.SKIP, ""
    # A host with a fast clock dates its last success after the scrape that shows this failure.
    for step in increases(series.FAILURES, own):
        if step.run == start and step.over:
            return RunEnding.FAILURE, step.host
    for counter in undated.keys() & series.FAILURES:
        return RunEnding.UNDATED_FAILURE, undated[counter]
    return RunEnding.UNEXPLAINED, ""


def _was_sampled_before(start: float, trace: Trace) -> bool:
    at, value = trace.samples[0]
    return at < start or (trace.name == series.STARTED and value < start)


def _shows(trace: Trace, value: float) -> bool:
    return any(shown == value for _, shown in trace.samples)
