"""Brings one task's lanes up to date with the runs that have changed, and learns new lanes.

Every run from the earliest change on is read again. So the result depends neither on the order in
which reports arrived, nor on how often the task was judged.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from operator import attrgetter

from scanner.sources.reports.lanes.outcomes import follow_failures, follow_runs
from scanner.sources.reports.tasks import ReportingTask
from truant.catalog.configuration import Origin
from truant.judge.hosts import AUTO, MAX_LANES
from truant.judge.lanes import LaneId, LaneKind, Start, look_back, side_by_side, took_turns_since
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import Schedule, parse_schedule
from truant.runs.events import Declaration
from truant.runs.evidence.lanes import FOLLOWED, Change, LaneRun, LaneUpdate
from truant.runs.lanes import expected_lanes, schedule_name
from truant.runs.models import Lane, State

_MAX_SCHEDULES = 20
_DECLARATIONS_KEPT = 16
_followed = attrgetter(*FOLLOWED)


def schedule_in(lane: Lane) -> Schedule:
    """Of a lane that is a schedule. Raises ScheduleError."""
    said = Declaration(*lane.declaration)
    return parse_schedule(said.schedule, said.timezone, said.dialect, said.every)


class Follower:
    """Make one, read the runs from `read_from` on unless that is None, and call `take_in`."""

    def __init__(
        self, task: ReportingTask, stored: Sequence[Lane], changes: Sequence[Change], now: float
    ) -> None:
        self.task, self._now = task, now
        self.lanes: dict[LaneId, Lane] = {lane.key: lane for lane in stored}
        self.update = LaneUpdate(task.summary.id, [change.id for change in changes])
        self._before = {key: _followed(lane) for key, lane in self.lanes.items()}
        self._retired = max(task.known.retired or 0, task.known.judged_from)
        self._forget_if_retired()
        self._declarations = [
            (change, self._note_declaration(change))
            for change in sorted(changes, key=attrgetter("began"))
            if change.declaration
        ]
        moments = [change.began for change in changes if not change.declaration]
        if (catch_up := self._add_listed_hosts()) is not None:
            moments.append(catch_up)
        self._schedules = list(self._schedules_in_play()) if moments else []
        self.read_from = None
        if moments:
            first, early_by = min(moments), task.limits.early_by
            earlier = (look_back(schedule, first, early_by) for schedule, _ in self._schedules)
            self.read_from = min([first, *earlier])

    def expected(self) -> list[Lane]:
        task = self.task
        return expected_lanes(self.lanes.values(), task.known.policy, task.summary.schedule_origin)

    def take_in(self, runs: Sequence[LaneRun]) -> None:
        if self.read_from is not None:
            known = {key for key, lane in self.lanes.items() if lane.is_learned}
            self._learn_schedules()
            self._learn_hosts_and_partitions(runs)
            new = [lane for key, lane in self.lanes.items() if lane.is_learned and key not in known]
            moments = [at for lane in new for at in (lane.expected_since, *lane.declared)]
            self.update.learned_from = min(moments, default=None)
            self._follow(runs, self.read_from)
            self._note_who_declared()
            self._drop_replaced_schedules()
        self._drop_what_is_not_needed()
        self.update.changed = [
            lane for key, lane in self.lanes.items() if _followed(lane) != self._before.get(key)
        ]

    def _lane(self, kind: LaneKind, name: str) -> Lane:
        if (kind, name) not in self.lanes:
            self.lanes[kind, name] = Lane(task_id=self.task.summary.id, kind=kind, name=name)
        return self.lanes[kind, name]

    def _of_kind(self, kind: LaneKind) -> list[Lane]:
        return [lane for lane in self.lanes.values() if lane.kind == kind]

    def _counts_from(self, kind: LaneKind, name: str) -> float:
        """Runs until this moment say nothing about whether it is a lane."""
        lane = self.lanes.get((kind, name))
        return max(lane.forgotten_at if lane else 0, self._retired)

    def _forget_if_retired(self) -> None:
        """Forgets the lanes from before a retirement: the task may well come back elsewhere."""
        retired = self._retired
        for lane in self.lanes.values():
            if lane.forgotten_at < retired and lane.expected_since <= retired:
                lane.forgotten_at, lane.forgotten_by = retired, ""
                self.update.retired.append(lane)

    def _add_listed_hosts(self) -> float | None:
        """Returns from when their runs must be read, if the override lists any that are new."""
        task, summary = self.task, self.task.summary
        listed = task.known.policy.listed_hosts
        new = [name for name in listed if (LaneKind.HOST, name) not in self.lanes]
        if not (new and summary.last_heard):
            return None
        since = summary.last_began or summary.last_heard
        if summary.last_failure > self._now - task.limits.streak_lookback:
            since = min(since, summary.last_failure - task.limits.overrun_after)
        for name in new:
            # A host that is added to the list of a running task has missed nothing yet.
            self._lane(LaneKind.HOST, name).listed_at = (
                self._now if task.known.observed.last_start else 0
            )
        if not summary.has_hosts:
            self.update.watch_from = since
        return since

    # Schedules.

    def _note_declaration(self, change: Change) -> Lane:
        said = Declaration(*json.loads(change.declaration))
        lane = self._lane(LaneKind.SCHEDULE, schedule_name(said))
        lane.declaration, lane.declared = list(said), sorted({*lane.declared, change.began})
        lane.last_run = lane.declared[-1]
        return lane

    def _schedules_in_play(self) -> Iterator[tuple[Schedule, Lane | None]]:
        """Those that the changed runs declared, or else the task's own."""
        declared = {lane.name: lane for _, lane in self._declarations}
        with suppress(ScheduleError):  # The task's own verdict says that its schedule has gone bad.
            if declared and self.task.summary.schedule_origin == Origin.REPORT:
                yield from ((schedule_in(lane), lane) for lane in declared.values())
            elif schedule := self.task.schedule():
                yield schedule, None
            elif self.task.summary.scheduler:
                # A heartbeat need not declare a schedule. By default this is a tick each minute.
                yield parse_schedule(every=self.task.limits.scheduler_stopped_after / 3), None

    def _learn_schedules(self) -> None:
        schedules = self._of_kind(LaneKind.SCHEDULE)
        schedules.sort(key=lambda lane: (lane.is_learned, lane.last_run), reverse=True)
        for pair in combinations(schedules[:_MAX_SCHEDULES], 2):
            if not all(lane.is_learned for lane in pair):
                one, other = map(self._declarations_that_count, pair)
                since = took_turns_since(one, other)
                for lane in pair:
                    if since and not lane.is_learned:
                        lane.expected_since = since
        for lane in schedules:
            moments = self._declarations_that_count(lane)
            lane.declared = moments[:1] + moments[1:][-_DECLARATIONS_KEPT:]
        for lane in schedules[_MAX_SCHEDULES:]:
            self._remove(lane)

    def _declarations_that_count(self, lane: Lane) -> list[float]:
        floor = self._counts_from(LaneKind.SCHEDULE, lane.name)
        return [moment for moment in lane.declared if moment > floor]

    def _note_who_declared(self) -> None:
        if self._declarations:
            # While the task had only one schedule, the writer did not note who declared it.
            first, oldest = self._declarations[0]
            for lane in self.lanes.values():
                if lane.kind != LaneKind.SCHEDULE and 0 < lane.last_run <= oldest.last_run:
                    lane.schedules = lane.schedules or {
                        oldest.name: min(lane.last_run, first.began)
                    }
        for change, schedule in self._declarations:
            for key in ((LaneKind.HOST, change.host), (LaneKind.PARTITION, change.partition)):
                if key in self.lanes:
                    self._note_declared_by(self.lanes[key], schedule.name, change.began)

    def _note_declared_by(self, lane: Lane, name: str, began: float) -> None:
        current = list(lane.current_schedules.values())
        if name not in lane.schedules and len(current) == 1 and began > current[0]:
            lane.switched_at = began
        declared = lane.schedules | {name: max(began, lane.schedules.get(name, 0))}
        lane.schedules = {
            n: at for n, at in declared.items() if (LaneKind.SCHEDULE, n) in self.lanes
        }

    def _drop_replaced_schedules(self) -> None:
        """While a new schedule is rolled out to one host after another, it takes turns with the
        old one, and both come to stand. The old one ends once the last host has replaced it.
        """
        expected = self.expected()
        standing = [lane for lane in expected if lane.kind == LaneKind.SCHEDULE]
        for schedule in standing:
            users = [lane for lane in expected if schedule.name in lane.schedules]
            if (
                any(lane.expected_since <= schedule.expected_since for lane in users)
                and not any(schedule.name in lane.current_schedules for lane in users)
                and schedule.last_run <= max(lane.schedules[schedule.name] for lane in users)
            ):
                # A schedule that is left alone is an ordinary one again.
                for lane in standing if len(standing) == 2 else [schedule]:
                    lane.expected_since, lane.declared = 0, []

    # Hosts and partitions.

    def _learn_hosts_and_partitions(self, runs: Sequence[LaneRun]) -> None:
        task, starts = self.task, list(self._starts(runs))
        learned = {key for key, lane in self.lanes.items() if lane.is_learned}
        seen = {(LaneKind.HOST, start.host) for start in starts if start.host}
        seen |= {(LaneKind.PARTITION, start.partition) for start in starts if start.partition}
        if seen <= learned:
            return
        for schedule, declared in self._schedules:
            expectation = task.expectation(schedule, 0)
            # Runs from before a schedule was declared, or after it was replaced, did not keep it.
            under_it = starts
            if declared:
                first = min(declared.declared, default=declared.last_run)
                under_it = [start for start in starts if first <= start.began <= declared.last_run]
            for key, stretch in sorted(side_by_side(under_it, expectation, learned).items()):
                if key not in learned and len(learned) < MAX_LANES:
                    learned.add(key)
                    lane = self._lane(*key)
                    lane.expected_since, lane.lateness = stretch.end, stretch.lateness

    def _starts(self, runs: Sequence[LaneRun]) -> Iterator[Start]:
        """A skip is no start: it is what the host that lost the race for a shared lock reports."""
        learns_hosts = self.task.known.policy.hosts == AUTO
        for run in runs:
            if not (run.ad_hoc or run.is_retry or run.outcome == State.SKIPPED):
                host_counts = run.began > self._counts_from(LaneKind.HOST, run.host)
                part_counts = run.began > self._counts_from(LaneKind.PARTITION, run.partition)
                host = run.host if host_counts and learns_hosts else ""
                partition = run.partition if part_counts else ""
                yield Start(run.began, host, partition, run.scheduled_for, run.ahead)

    def _follow(self, runs: Sequence[LaneRun], since: float) -> None:
        by_lane = defaultdict(list)
        for run in runs:
            by_lane[LaneKind.HOST, run.host].append(run)
            by_lane[LaneKind.PARTITION, run.partition].append(run)
            by_lane[LaneKind.SCHEDULE, run.schedule].append(run)
        standing = {lane.name for lane in self.expected() if lane.kind == LaneKind.SCHEDULE}
        undeclared = by_lane[LaneKind.SCHEDULE, ""]
        lookback = self.task.limits.streak_lookback
        for key, lane in self.lanes.items():
            lane.since = lane.since or since
            follow_runs(lane, own := by_lane[key])
            if lane.kind == LaneKind.HOST and own:
                follow_failures(lane, own, standing, lookback)
            elif lane.kind == LaneKind.SCHEDULE:
                # Runs from before the task had a second schedule do not name theirs.
                lane.last_run = max([lane.last_run, *lane.declared])
                cures = [run for run in undeclared if run.outcome == State.SUCCEEDED]
                follow_failures(lane, own + cures, {lane.name}, lookback)

    def _drop_what_is_not_needed(self) -> None:
        """A lane that is not expected keeps its row only while its old runs could still count."""
        task = self.task
        listed = {(LaneKind.HOST, name) for name in task.known.policy.listed_hosts}
        succeeded = task.summary.latest_success
        for lane in list(self.lanes.values()):
            is_needed = lane.is_learned or lane.key in listed or lane.kind == LaneKind.SCHEDULE
            remembered_until = lane.forgotten_at + task.limits.streak_lookback
            if not (is_needed or (lane.forgotten_at and succeeded < remembered_until)):
                self._remove(lane)

    def _remove(self, lane: Lane) -> None:
        del self.lanes[lane.key]
        if lane.pk:
            self.update.removed.append(lane)
