"""Which tasks have successes whose metrics are to be judged, by `scanner.sources.measuring`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from scanner.sources.reading import ReportedSuccesses
from scanner.sources.reports.lanes.facts import TaskLanes
from scanner.sources.reports.tasks import ReportingTask
from truant.runs.evidence.unjudged_failures import Unjudged
from truant.runs.models import State


def to_measure(
    tasks: Mapping[int, ReportingTask], lanes: Mapping[int, TaskLanes], unjudged: Sequence[Unjudged]
) -> dict[int, ReportedSuccesses]:
    overtaken: dict[int, dict[str, float]] = defaultdict(dict)
    for one in unjudged:
        if one.is_overtaken_success and one.outcome == State.SUCCEEDED:
            overtaken[one.task_id][one.run_id] = one.finished_at
    found = {}
    for pk, task in tasks.items():
        summary = task.summary
        if not (summary.has_starts or summary.has_metrics or task.limits.expect):
            continue
        if task.is_mere_heartbeat or (summary.scheduler and not task.limits.expect):
            continue
        if last := summary.latest_success:
            found[pk] = ReportedSuccesses(last, overtaken.get(pk, {}))
            if own := lanes.get(pk):
                expected = {lane.key for lane in own.expected}
                found[pk] = found[pk]._replace(lanes=expected, forgotten=own.forgotten())
    return found
