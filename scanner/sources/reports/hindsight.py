"""Finds the failures that a success cleared before Truant had looked at them.

That happens when a spool is delivered at once, while the worker is away, and when a failure
arrives late. The writer notes every new failure, and the evaluation removes the note in the
transaction that records its verdict. So each is judged once, as current or as past.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import nextafter

from scanner.sources.reading import Hindsight
from scanner.sources.reports.lanes.facts import TaskLanes
from scanner.sources.reports.tasks import ReportingTask
from truant.judge.clocks.steps import ClockSteps, skipped_since
from truant.judge.facts import PastStreak, Streak
from truant.judge.thresholds import Thresholds
from truant.runs.evidence.streaks import uncleared_since
from truant.runs.evidence.unjudged_failures import (
    Cure,
    FailedRun,
    FailureInLane,
    Stretch,
    Unjudged,
    failed_runs,
    find_cures,
)
from truant.runs.models import State


def look_back(
    unjudged: Sequence[Unjudged],
    judged: Mapping[int, ReportingTask],
    task_lanes: Mapping[int, TaskLanes],
    as_of: float,
) -> dict[int, Hindsight]:
    """By task id. Read `unjudged` before the summaries, so that those include all of them."""
    found: dict[int, Hindsight] = defaultdict(Hindsight)
    failures = []
    for one in unjudged:
        task = judged.get(one.task_id)
        if task and one.outcome == State.FAILED and one.finished_at > task.known.judged_from:
            failures.append(one)
        # A run that has reported failed items keeps its note until it ends: it may yet fail.
        elif not (task and one.outcome == State.RUNNING and not one.settled):
            found[one.task_id].past.append(one.id)
    lanes = [_in_lane(failure, task_lanes.get(failure.task_id)) for failure in failures]
    cures = find_cures(lanes)
    new_runs: dict[tuple[Stretch, Cure], set[tuple[str, int]]] = defaultdict(set)
    for failure, lane in zip(failures, lanes, strict=True):
        if cure := cures.get(failure.id):
            found[failure.task_id].past.append(failure.id)
            stretch = _stretch(lane, cure, judged[failure.task_id])
            new_runs[stretch, cure].add((failure.run_id, failure.attempt))
        elif not _awaits_retry(failure, judged[failure.task_id].limits, as_of):
            found[failure.task_id].current.append(failure.id)
    ended = sorted(new_runs, key=lambda pair: pair[1].finished_at)
    for (stretch, cure), runs in zip(ended, failed_runs([pair[0] for pair in ended]), strict=True):
        if new := {r.run_id for r in runs if (r.run_id, r.attempt) in new_runs[stretch, cure]}:
            steps = judged[stretch.task_id].clock_steps
            found[stretch.task_id].streaks.append(_streak(stretch, cure, runs, new, steps))
    return dict(found)


def _in_lane(failure: Unjudged, lanes: TaskLanes | None) -> FailureInLane:
    host = failure.host if lanes and failure.host in lanes.hosts else ""
    schedule = (failure.schedule or "") if lanes and failure.schedule in lanes.schedules else ""
    lane = (failure.part, host, schedule)
    return FailureInLane(failure.id, failure.task_id, *lane, failure.finished_at)


def _awaits_retry(failure: Unjudged, limits: Thresholds, as_of: float) -> bool:
    is_final = limits.is_last_attempt(failure.attempt, failure.final)
    return not is_final and failure.finished_at >= as_of - limits.overrun_after


def _stretch(lane: FailureInLane, cure: Cure, task: ReportingTask) -> Stretch:
    """The period whose failures `cure` cleared, and no earlier success did."""
    return Stretch(
        *(lane.task_id, lane.part, lane.host, lane.schedule),
        since=task.counted_from(uncleared_since(cure.previous_finished_at, cure.previous_began)),
        until=min(cure.began, nextafter(cure.finished_at, 0)),
        retry_cutoff=cure.finished_at - task.limits.overrun_after,
        max_attempts=task.limits.max_attempts,
    )


def _streak(
    stretch: Stretch, cure: Cure, runs: list[FailedRun], new: set[str], steps: ClockSteps
) -> PastStreak:
    first, last = runs[0], runs[-1]
    times = (cure.previous_finished_at or None, first.finished_at, last.finished_at)
    last_run = (last.run_id, stretch.part, last.error, stretch.host)
    failures = Streak(len(runs), *times, *last_run, schedule=stretch.schedule)
    seen_before = sum(run.run_id not in new for run in runs)
    skipped = skipped_since(steps, last.finished_at)
    return PastStreak(failures, cure.finished_at, seen_before, frozenset(new), skipped)
