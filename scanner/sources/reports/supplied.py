"""What a job's reports supply of the facts that its thresholds need, and what they leave out."""

from collections.abc import Mapping

from scanner.sources.reports.lanes.facts import TaskLanes
from scanner.sources.reports.tasks import ReportingTask
from truant.judge.needs import Fact
from truant.judge.run_facts import LaneSuccess, Success
from truant.runs.evidence.successes import last_timed_successes, recent_successes

_FROM_SUCCESSES = frozenset([Fact.DURATIONS, Fact.COUNTS, Fact.PROGRESS])


class SuppliedFacts:
    def __init__(self, tasks: Mapping[int, ReportingTask], lanes: Mapping[int, TaskLanes]) -> None:
        self._lanes = lanes
        timed = (own for pk, own in lanes.items() if pk in tasks and tasks[pk].limits.min_duration)
        self._in_lanes = last_timed_successes(
            [period for own in timed for period in own.periods_of_last_success()]
        )
        self._recent = recent_successes(
            [
                pk
                for pk, task in tasks.items()
                if (needs := task.known.policy.needs)
                and any(need.fact in _FROM_SUCCESSES for need in needs)
            ]
        )

    def lane_successes(self, task: ReportingTask) -> tuple[LaneSuccess, ...]:
        return tuple(self._in_lanes.get(task.summary.id, ()))

    def last_success(self, task: ReportingTask) -> Success | None:
        last, lanes = self._last_success(task), self._lanes.get(task.summary.id)
        return None if last and lanes and lanes.is_left_out(last) else last

    def _last_success(self, task: ReportingTask) -> Success | None:
        """Passes over one of unknown length, as when its start was lost or came after its end."""
        if not task.limits.min_duration or not (recent := self._recent.get(task.summary.id)):
            return None
        for one in recent:
            if one.started_at is not None and one.started_at <= one.succeeded_at:
                return Success(one.succeeded_at, one.succeeded_at - one.started_at, one.run_id)
        return Success(recent[0].succeeded_at, None)

    def lacks(self, task: ReportingTask) -> tuple[Fact, ...]:
        if task.is_mere_heartbeat:
            return ()
        return tuple(need.fact for need in task.known.policy.needs if self._lacks(task, need.fact))

    def _lacks(self, task: ReportingTask, fact: Fact) -> bool:
        summary, recent = task.summary, self._recent.get(task.summary.id, [])
        if not summary.last_heard:
            return True
        has_ended = summary.latest_success or summary.last_failure
        finish_only = bool(has_ended) and not summary.has_starts
        match fact:
            case Fact.DUE_TIMES:
                return not (summary.schedule or summary.every)
            case Fact.STARTS:
                return finish_only
            case Fact.RUN_DUE_TIMES:
                return finish_only or not (summary.schedule or summary.last_scheduled_for)
            case Fact.PROGRESS:
                return finish_only and all(one.progress_at is None for one in recent)
            case Fact.DURATIONS:
                return (last := self.last_success(task)) is not None and last.duration is None
            case Fact.COUNTS:
                return bool(recent) and all(one.items_processed is None for one in recent)
        return False
