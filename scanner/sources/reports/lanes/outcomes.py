"""Notes on a lane how its latest runs went. The runs given are all its own from some moment on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter

from truant.judge.times import DAY
from truant.runs.evidence.lanes import LaneRun
from truant.runs.evidence.streaks import uncleared_since
from truant.runs.models import Lane, State

# JSON keys are text, so those of `Lane.failures` join a partition and a schedule with this.
_SEPARATOR = "\x1f"


def follow_runs(lane: Lane, runs: Sequence[LaneRun]) -> None:
    successes = [run for run in runs if run.outcome == State.SUCCEEDED]
    scheduled = [run for run in runs if not (run.ad_hoc or run.is_retry)]
    filling = scheduled + [run for run in successes if run.ad_hoc]
    if filling:
        last = max(filling, key=attrgetter("began", "outcome"))
        lane.last_run, lane.last_outcome, lane.last_run_ahead = last.began, last.outcome, last.ahead
    # The latest run, while it is under way, may yet end as a skip.
    settled = (run for run in filling if run.finished_at or run.began < lane.last_run)
    starts = (run.began for run in settled if run.outcome != State.SKIPPED)
    lane.last_start = max([lane.last_start, *starts])
    lane.last_success = max([lane.last_success, *(run.finished_at for run in successes)])
    # A due time far ahead is a mistake, and would hide every true one after it.
    named = (due for run in scheduled if (due := run.scheduled_for or 0) <= run.began + DAY)
    lane.last_scheduled_for = max(named, default=lane.last_scheduled_for)


def uncleared_periods(lane: Lane) -> dict[tuple[str, str], list[float]]:
    """By partition and schedule, the first and last of its failures that no success has cleared."""
    return {key.partition(_SEPARATOR)[::2]: period for key, period in lane.failures.items()}


def follow_failures(
    lane: Lane, runs: Sequence[LaneRun], standing: Collection[str], lookback: float
) -> None:
    """A success on one of the `standing` schedules does not clear a failure on another."""
    periods = uncleared_periods(lane)
    cleared: dict[str, dict[str, float]] = defaultdict(dict)
    for run in runs:
        schedule, ended = run.schedule if run.schedule in standing else "", run.finished_at
        if run.outcome == State.FAILED:
            first, last = periods.get((run.partition, schedule), [ended, ended])
            periods[run.partition, schedule] = [min(first, ended), max(last, ended)]
        elif run.outcome == State.SUCCEEDED:
            earlier = cleared[run.partition].get(schedule, 0)
            cleared[run.partition][schedule] = max(earlier, uncleared_since(ended, run.began))
    lane.failures = {}
    for (partition, schedule), (first, last) in periods.items():
        cures = (
            moment
            for name, moment in cleared[partition].items()
            if name in ("", schedule) or schedule not in standing
        )
        since = max([lane.forgotten_at, *cures])
        # As for the task as a whole, a partition that has long been silent no longer exists.
        if last >= since and not (partition and lane.last_success > last + lookback):
            lane.failures[partition + _SEPARATOR + schedule] = [max(first, since), last]
