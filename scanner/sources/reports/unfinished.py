"""Facts about attempts that have not ended: which are running, hung or lost."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from scanner.sources.reports.completion import Question
from scanner.sources.reports.deadlines import Deadlines
from scanner.sources.reports.issue_states import AWAIT_AN_END, IssueStates
from scanner.sources.reports.tasks import ReportingTask
from truant.judge.clocks.outages import Gap, Outages
from truant.judge.clocks.steps import moved_with_outages, skipped_within
from truant.judge.facts import Running
from truant.judge.kinds import Kind
from truant.judge.kinds.overrunning import overdue_at
from truant.judge.run_facts import AwaitedReport, EndedRun, Unverified
from truant.judge.schedules.errors import ScheduleError
from truant.judge.times import DAY
from truant.runs.evidence.open_attempts import (
    OpenAttempt,
    ended_runs,
    mark_attempts,
    read_open_attempts,
)
from truant.runs.state import is_lost

# A job that only ever reports its start must not get slower to judge with each run.
_LOST_RUNS_WATCHED = 100


@dataclass(slots=True)
class Unfinished:
    """What one task's open attempts add to its facts."""

    running: list[Running] = field(default_factory=list)
    progress: list[AwaitedReport] = field(default_factory=list)
    unverified: list[Unverified] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    ended: list[EndedRun] = field(default_factory=list)
    with_no_host: list[OpenAttempt] = field(default_factory=list)
    """The scheduled runs under way that have not said where they run."""
    overruns: bool = False
    unasked: bool = False
    """A run is overdue, and its task's completion URL has not been asked about it yet."""


class OpenAttempts:
    def __init__(
        self,
        tasks: Mapping[int, ReportingTask],
        task_ids: Collection[int] | None,
        issues: IssueStates,
        outages: Outages,
        deadlines: Deadlines,
    ) -> None:
        self._issues, self._outages = issues, outages
        self._open: list[tuple[OpenAttempt, ReportingTask, Running, float]] = []
        self._with_lanes = {pk for pk, task in tasks.items() if task.summary.may_have_lanes}
        self._settled: list[int] = []
        self._flagged: list[int] = []
        self._lost: list[OpenAttempt] = []
        lost_runs: Counter[int] = Counter()
        for attempt in read_open_attempts(task_ids):
            if (task := tasks.get(attempt.task_id)) is None:
                continue
            renewed = _renewed(attempt, task)
            run = Running(attempt.began, _due(attempt, task), attempt.run_id, renewed)
            overdue = overdue_at(run, task.limits)
            lost = is_lost(attempt.began, renewed, False, task.limits, outages.as_of)
            lost_runs[attempt.task_id] += lost
            one_too_many = lost and lost_runs[attempt.task_id] > _LOST_RUNS_WATCHED
            # Resolving an issue dismisses its hung runs. For a day, reopening brings them back.
            dismissed = self._dismissed_at(attempt)
            dismissed_for_good = dismissed and deadlines.passed(attempt.task_id, dismissed + DAY)
            if attempt.superseded or one_too_many or dismissed_for_good:
                self._settled.append(attempt.id)
            elif dismissed if attempt.is_overtaken(overdue) else attempt.abandoned:
                self._lost.append(attempt)
            elif not dismissed:
                # This includes one that is overtaken, whose hang may still have to be announced.
                deadlines.note(attempt.task_id, overdue)
                self._open.append((attempt, task, run, overdue))

    def questions(self) -> list[Question]:
        return [
            Question.about(task.summary, attempt.id, attempt.run_id, attempt.asked_at)
            for attempt, task, _, overdue in self._open
            if task.summary.completion_url and self._outages.as_of > overdue
        ]

    def by_task(self, answers: Mapping[int, bool]) -> dict[int, Unfinished]:
        """`answers` tells, for each attempt that was just asked about, whether it was committed."""
        found: dict[int, Unfinished] = defaultdict(Unfinished)
        for attempt, task, run, overdue in self._open:
            if answers.get(attempt.id):
                continue
            unfinished, moved = found[attempt.task_id], attempt.last_progress
            unasked = task.summary.completion_url and not (
                attempt.asked_at or attempt.id in answers
            )
            if attempt.is_overtaken(overdue) and not unasked:
                self._lost.append(attempt)
                if self._is_untold_hang(attempt, overdue):
                    unfinished.running.append(run)
                continue
            if not (attempt.host or attempt.ad_hoc):
                unfinished.with_no_host.append(attempt)
            if (allowed := task.limits.stalled_after) is not None:
                gap = self._outages.during(moved, moved + allowed)
                unfinished.progress.append(AwaitedReport(moved, run.run_id, unseen=gap is not None))
            if self._outages.as_of <= overdue:
                unfinished.running.append(run)
            elif unasked:
                unfinished.unasked = True
            else:
                self._count_as_hung(attempt, run, overdue, unfinished)
        for attempt in self._lost:
            found[attempt.task_id].lost.append(attempt.run_id)
        awaited = {
            (task_id, issue.details["run_id"])
            for (kind, task_id), issue in self._issues.items()
            if issue.holds and "run_id" in issue.details
            if kind in AWAIT_AN_END or (kind == Kind.FAILING and task_id in self._with_lanes)
        }
        for task_id, ended in ended_runs(awaited):
            found[task_id].ended.append(ended)
        return dict(found)

    @property
    def has_changes(self) -> bool:
        return bool(self._settled or self._flagged or self._lost)

    def save(self, now: float) -> None:
        mark_attempts(self._settled, settled=True)
        mark_attempts(self._flagged, flagged_at=now)
        mark_attempts([attempt.id for attempt in self._lost], abandoned=True, settled=True)

    def _is_untold_hang(self, attempt: OpenAttempt, overdue: float) -> bool:
        """It hung and was overtaken between two judgements, and must be announced all the same."""
        is_recent = self._outages.as_of < attempt.last_good_start + DAY
        return attempt.flagged_at is None and is_recent and not self._gap_in(attempt, overdue)

    def _gap_in(self, attempt: OpenAttempt, overdue: float) -> Gap | None:
        """An outage that may have lost the report of its end. Later progress rules one out."""
        heard = attempt.last_heard
        overdue = moved_with_outages(self._outages.steps, overdue, counted_from=heard)
        return self._outages.during(heard, overdue) if heard < overdue else None

    def _count_as_hung(
        self, attempt: OpenAttempt, run: Running, overdue: float, unfinished: Unfinished
    ) -> None:
        if gap := self._gap_in(attempt, overdue):
            unfinished.unverified.append(Unverified(gap, run.since, run.run_id))
        else:
            unfinished.running.append(run)
            unfinished.overruns = True
        if attempt.flagged_at is None:
            self._flagged.append(attempt.id)

    def _dismissed_at(self, attempt: OpenAttempt) -> float:
        """When a person resolved an issue that counted this attempt as hung, or else 0."""
        if attempt.flagged_at is None:
            return 0
        kinds = (Kind.OVERRUNNING, Kind.UNVERIFIED)
        issues = (self._issues.get((kind, attempt.task_id)) for kind in kinds)
        latest = max((issue.dismissed for issue in issues if issue), default=0)
        return latest if latest >= attempt.flagged_at else 0


def _renewed(attempt: OpenAttempt, task: ReportingTask) -> float:
    """When its time to run began anew, or 0. Time that the clock skipped is left out too."""
    renewed = attempt.renewed_at or 0
    since = max(attempt.began, renewed)
    skipped = skipped_within(task.clock_steps, since, task.limits.overrun_after)
    return since + skipped if skipped else renewed


def _due(attempt: OpenAttempt, task: ReportingTask) -> float | None:
    """The due time that the run was started for, where a `deadline` counts from it."""
    if task.limits.deadline is None or attempt.ad_hoc:
        return None
    if attempt.run_scheduled_for is not None:
        return attempt.run_scheduled_for
    # A run from before the schedule was declared may have been started by another schedule.
    if attempt.run_began < task.declared - task.limits.missed_after:
        return None
    try:
        schedule = task.schedule()
    except ScheduleError:
        return None
    return schedule.credit(attempt.run_began, task.limits.early_by) if schedule else None
