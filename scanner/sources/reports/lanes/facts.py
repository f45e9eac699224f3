"""What the lanes of the tasks under evaluation add to their facts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scanner.sources.reports.issue_states import JUDGED_IN_LANES, IssueState, IssueStates
from scanner.sources.reports.lanes.following import Follower, schedule_in
from scanner.sources.reports.lanes.outcomes import uncleared_periods
from scanner.sources.reports.tasks import ReportingTask
from truant.catalog.configuration import Origin
from truant.judge.clocks.host_clocks import HostClock
from truant.judge.clocks.outages import Outages
from truant.judge.facts import NO_FATE, UNSEEN, LaneFacts, LaneFate, OwedRun
from truant.judge.hosts import hosts_in_words
from truant.judge.lanes import LaneId, LaneKind, lanes_named, place_in_words
from truant.judge.run_facts import Success
from truant.judge.schedules.expectation import Due, Expectation
from truant.judge.schedules.schedule import Schedule
from truant.runs.evidence.lanes import LaneUpdate, read_changes, read_lanes, read_runs
from truant.runs.evidence.open_attempts import OpenAttempt
from truant.runs.evidence.streaks import LanePeriods
from truant.runs.evidence.successes import FAR_FUTURE, LanePeriod
from truant.runs.host_clocks import decode_clocks
from truant.runs.models import Lane, State

_HOSTS_QUOTED = 200


class Uncleared(NamedTuple):
    """Failures on an expected host or a standing schedule, which only a success there clears."""

    host: str
    schedule: str
    partition: str
    since: float
    last_failure: float
    last_success: float


class TaskLanes:
    """One task's lanes, as they are after its latest runs."""

    def __init__(self, follower: Follower) -> None:
        self._task, self._lanes = follower.task, follower.lanes
        self._unlisted = {lane.key: lane for lane in follower.update.removed}
        self.expected = follower.expected()
        self.hosts = {lane.name: lane for lane in self.expected if lane.kind == LaneKind.HOST}
        self._has_schedules = any(kind is LaneKind.SCHEDULE for kind, _ in self._lanes)
        self.schedules = {one.name: one for one in self.expected if one.kind == LaneKind.SCHEDULE}

    def find(self, kind: LaneKind, name: str) -> Lane | None:
        return self._lanes.get((kind, name))

    def forgotten(self) -> dict[LaneId, float]:
        return {key: lane.forgotten_at for key, lane in self._lanes.items() if lane.forgotten_at}

    def left_out(self) -> LanePeriods:
        """The failures that are not counted for the task as a whole: their host or schedule is
        judged apart, or has been forgotten since.
        """
        lanes = [lane for lane in self._lanes.values() if lane.kind != LaneKind.PARTITION]
        apart = [*self.hosts.values(), *self.schedules.values()]
        forgotten = {lane.key: (0.0, lane.forgotten_at) for lane in lanes if lane.forgotten_at}
        return forgotten | {lane.key: (lane.since, math.inf) for lane in apart}

    def uncleared(self) -> Iterator[Uncleared]:
        for lane in [*self.hosts.values(), *self.schedules.values()]:
            host = lane.name if lane.kind == LaneKind.HOST else ""
            for (partition, name), (since, last) in uncleared_periods(lane).items():
                if schedule := self.find(LaneKind.SCHEDULE, name):
                    since = max(since, schedule.forgotten_at)
                yield Uncleared(host, name, partition, since, last, lane.last_success)

    def periods_of_work(self) -> list[LanePeriod]:
        """For each expected lane, when its successes may have ended."""
        return [self._period(lane, lane.forgotten_at, lane.last_success) for lane in self.expected]

    def periods_of_last_success(self) -> Iterator[LanePeriod]:
        """For each expected lane, when its last success may have begun."""
        for lane in self.expected:
            until = lane.last_run if lane.last_outcome == State.SUCCEEDED else lane.last_success
            since = max(lane.forgotten_at, until - self._task.limits.streak_lookback)
            yield self._period(lane, since, until)

    def is_left_out(self, run: Success) -> bool:
        """Whether it may be the run of a lane that has been forgotten since."""
        return any(run.finished <= lane.forgotten_at for lane in self._lanes.values())

    def _period(self, lane: Lane, since: float, until: float) -> LanePeriod:
        kinds = (LaneKind.PARTITION, LaneKind.HOST, LaneKind.SCHEDULE)
        part, host, schedule = (lane.name if lane.kind == kind else "" for kind in kinds)
        # A later run by hand may stand in for a schedule's own.
        return LanePeriod(
            lane.task_id, part, host, schedule, since, FAR_FUTURE if schedule else until
        )

    def dues(self, outages: Outages) -> list[tuple[Lane, Due]]:
        """When each expected lane is next due. Raises ScheduleError."""
        dues = []
        for lane in self.expected:
            if lane.kind == LaneKind.SCHEDULE:
                # A run by hand belongs to no line of the crontab, so it stands in for each.
                by_hand = self._task.summary.last_ad_hoc_success
                unfilled = self._unfilled(lane, schedule_in(lane), by_hand)
            else:
                unfilled = self._unfilled_by_host_or_partition(lane)
            if unfilled:
                expectation, first = unfilled
                dues.append((lane, expectation.due(first, outages)))
        return dues

    def facts(self, dues: list[tuple[Lane, Due]], issues: IssueStates) -> LaneFacts:
        owed = tuple(
            OwedRun(due.at, due.allowance or 0, lane.last_run or None, {str(lane.kind): lane.name})
            for lane, due in dues
            if due.at is not None and due.at is not UNSEEN and due.changes_at is None
        )
        pk = self._task.summary.id
        missed, failing, skipping, short, idle, unexpected, unusual = (
            issues.get((kind, pk)) for kind in JUDGED_IN_LANES
        )
        return LaneFacts(
            owed,
            unseen=any(due.at is UNSEEN for _, due in dues),
            missed=self._fate_of_idle(missed) if missed else NO_FATE,
            skipping=self._fate_of_idle(skipping) if skipping else NO_FATE,
            failing=self._fate(failing) if failing else NO_FATE,
            too_short=self._fate(short) if short else NO_FATE,
            no_work=self._fate(idle) if idle else NO_FATE,
            unexpected=self._fate(unexpected) if unexpected else NO_FATE,
            unusual=self._fate(unusual) if unusual else NO_FATE,
        )

    def fate_of_stopped_hosts(self, issue: IssueState) -> LaneFate:
        """For a heartbeat: of its hosts that have not ticked since this issue's last tick."""
        lanes = [*self._lanes.values(), *self._unlisted.values()]
        stopped = [
            {"host": lane.name}
            for lane in lanes
            if lane.kind == LaneKind.HOST and lane.last_run <= (issue.anchor or 0)
        ]
        return self._fate(issue._replace(details={"lanes": stopped}))

    def _named_by(self, issue: IssueState) -> list[Lane]:
        named = sorted(lanes_named(issue.lanes))
        return [lane for key in named if (lane := self._lanes.get(key) or self._unlisted.get(key))]

    def _fate(self, issue: IssueState) -> LaneFate:
        lanes = self._named_by(issue)
        for lane in lanes:
            if lane.forgotten_by and lane.forgotten_at >= issue.since:
                return LaneFate(str(lane), lane.forgotten_by)
        for lane in lanes:
            was_expected = lane.is_learned or not lane.forgotten_at
            if lane.kind == LaneKind.HOST and was_expected and lane.name not in self.hosts:
                hosts = hosts_in_words(self._task.known.policy.hosts)
                return LaneFate(unlisted=str(lane), hosts=hosts[:_HOSTS_QUOTED])
        return NO_FATE

    def _fate_of_idle(self, issue: IssueState) -> LaneFate:
        """For lanes that were missed or skipping, which any run of theirs ends."""
        task, fate = self._task, self._fate(issue)
        still_expected = {lane.key for lane in self.expected}
        named = [lane for lane in self._named_by(issue) if lane.key in still_expected]
        latest = [max(self._latest_runs(lane)) for lane in named]
        # A run that starts early, and is reported late, is from before the issue's due time.
        places = (place_in_words({lane.kind: lane.name}) for lane in named)
        owed_since = (min(issue.since, issue.occurrences.get(one, math.inf)) for one in places)
        if latest and all(run[0] > since for run, since in zip(latest, owed_since, strict=True)):
            return fate._replace(outcomes=frozenset(outcome for _, outcome in latest))
        is_reported = task.summary.schedule_origin == Origin.REPORT
        return fate._replace(rescheduled=is_reported and task.declared > issue.since)

    def _latest_runs(self, lane: Lane) -> Iterator[tuple[float, str]]:
        """The start and outcome of its latest run, and of one by hand that may stand in for it."""
        yield lane.last_run, lane.last_outcome
        if lane.kind == LaneKind.SCHEDULE:
            yield self._task.summary.last_ad_hoc_success, State.SUCCEEDED

    def _unfilled_by_host_or_partition(self, lane: Lane) -> tuple[Expectation, float] | None:
        """Where the task has several schedules, it is held to those that it runs itself."""
        task = self._task
        own = lane.current_schedules if task.summary.schedule_origin == Origin.REPORT else {}
        latest = max(own, key=own.__getitem__, default="")
        standing = [
            self._unfilled(lane, schedule_in(schedule), 0)
            for name, schedule in self.schedules.items()
            if name == latest or own.get(name, 0) >= schedule.expected_since
        ]
        if standing:
            return min(filter(None, standing), key=_due_time, default=None)
        if (schedule := task.schedule()) is None:
            return None
        # If the job has only ever declared one, the lane has kept it, whatever date it bears.
        is_only_one = task.summary.schedule_origin == Origin.REPORT and not self._has_schedules
        since = 0 if is_only_one and lane.is_learned else task.declared
        either = [self._unfilled(lane, schedule, since)]
        # If it last declared another schedule than the task's, it may yet follow either.
        if declared := self.find(LaneKind.SCHEDULE, latest):
            either.append(self._unfilled(lane, schedule_in(declared), 0))
        return max(filter(None, either), key=_due_time, default=None)

    def _unfilled(
        self, lane: Lane, schedule: Schedule, since: float
    ) -> tuple[Expectation, float] | None:
        """No due time before `since` can be missed."""
        task = self._task
        since = max(since, lane.forgotten_at, 0 if lane.last_run else lane.listed_at)
        expectation = task.expectation(schedule, since)
        if lane.lateness:
            # It waits for other partitions, which may take twice as long as they last did.
            last_due = schedule.credit(lane.last_run, expectation.early_by) or lane.last_run
            expectation.missed_after += 2 * max(lane.lateness, lane.last_run - last_due)
        clocks = [HostClock(lane.name, 0, 0, lane.last_run, lane.last_run_ahead)]
        if lane.kind == LaneKind.SCHEDULE and task.summary.clocks:
            # The latest start of a host may have been for another line of its crontab.
            of_hosts = decode_clocks(task.summary.clocks)
            clocks = [one.as_of_start(lane.last_run, task.clock_steps) for one in of_hosts]
        due = expectation.first_unfilled(lane.last_run, lane.last_scheduled_for, clocks)
        return None if due is None else (expectation, due)


def allow_for_runs_with_no_host(
    dues: list[tuple[Lane, Due]], runs: Sequence[OpenAttempt]
) -> tuple[list[tuple[Lane, Due]], bool]:
    """A run may name its host only when it ends. Until then, it may be that of any late host.

    Returns the remaining dues, and whether more hosts are late than these runs can account for.
    Those are unknown, since nothing shows yet which of them has not run.
    """
    remaining: list[tuple[Lane, Due]] = []
    waiting: list[tuple[Lane, Due]] = []
    on_time: set[int] = set()
    for lane, due in dues:
        fitting = set()
        if lane.kind == LaneKind.HOST and due.at and due.at is not UNSEEN and not due.changes_at:
            fitting = {r.id for r in runs if abs(r.run_began - due.at) <= (due.allowance or 0)}
        on_time |= fitting
        (waiting if fitting else remaining).append((lane, due))
    if len(waiting) <= len(on_time):
        return remaining, False
    return remaining + [(lane, due._replace(at=UNSEEN)) for lane, due in waiting], True


def _due_time(unfilled: tuple[Expectation, float]) -> float:
    return unfilled[1]


class FollowedLanes(NamedTuple):
    by_task: dict[int, TaskLanes]
    """Of the tasks that have any."""
    updates: list[LaneUpdate]


def follow_lanes(tasks: Mapping[int, ReportingTask], now: float) -> FollowedLanes:
    """Takes at most three statements, and none if no task has a second host, or the like."""
    ids = [
        pk
        for pk, task in tasks.items()
        if task.summary.may_have_lanes or task.known.policy.listed_hosts
    ]
    if not ids:
        return FollowedLanes({}, [])
    # The changes are read first: see `save_updates`.
    changes = read_changes(ids)
    stored = read_lanes(ids)
    followers = {
        pk: Follower(tasks[pk], stored[pk], changes[pk], now)
        for pk in ids
        if stored[pk] or changes[pk] or tasks[pk].known.policy.listed_hosts
    }
    runs = read_runs({pk: f.read_from for pk, f in followers.items() if f.read_from is not None})
    for pk, follower in followers.items():
        follower.take_in(runs[pk])
    lanes = {pk: TaskLanes(f) for pk, f in followers.items() if f.lanes or f.update.removed}
    return FollowedLanes(lanes, [f.update for f in followers.values() if f.update.has_changes])
