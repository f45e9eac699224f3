"""Facts about failures, skips and empty runs in a row, for tasks whose summaries suggest some."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from scanner.sources.reports.deadlines import Deadlines
from scanner.sources.reports.issue_states import IssueState, IssueStates
from scanner.sources.reports.lanes.facts import TaskLanes
from scanner.sources.reports.tasks import ReportingTask
from truant.judge.clocks.outages import Outages
from truant.judge.facts import NO_STREAK, UNSEEN, Place, Streak, Unseen
from truant.judge.hosts import MAX_LANES
from truant.judge.kinds import Kind
from truant.judge.lanes import LaneKind, holds_a_date, place_in_words, place_of
from truant.judge.run_facts import EmptyRuns
from truant.runs.evidence.streaks import (
    Counted,
    FailureKey,
    StreakCounter,
    StreakCounts,
    StreakQuery,
    describe_failures,
    uncleared_since,
)
from truant.runs.evidence.successes import FAR_FUTURE, LanePeriod
from truant.runs.evidence.summaries import failing_partitions
from truant.runs.models import State

# Pods have a new name for each run, so a long streak names only the latest hosts.
_HOSTS_NAMED = 10
# Likewise a partition may be an id that is new for each run, and each must not make a message.
_UNEXPECTED_LANES_ANNOUNCED = 25


class Streaks:
    def __init__(
        self,
        tasks: Mapping[int, ReportingTask],
        task_ids: Collection[int] | None,
        outages: Outages,
        deadlines: Deadlines,
        lanes: Mapping[int, TaskLanes],
    ) -> None:
        self._deadlines = deadlines
        self._gone_partitions: dict[int, list[str]] = defaultdict(list)
        self._lanes = {pk: own for pk, own in lanes.items() if pk in tasks}
        left_out = {pk: own.left_out() for pk, own in self._lanes.items()}
        self.counter = StreakCounter(task_ids, left_out)
        self._tasks, self._task_ids, self._outages = tasks, task_ids, outages

    def failures(self, issues: IssueStates) -> dict[int, Streak | Unseen]:
        """For each task, the streak of the lane that failed last, with all that are failing."""
        by_task, failing = defaultdict(list), dict(self._failing())
        for query, counts in self.counter.count(Counted.FAILURES, failing).items():
            issue = issues.get((Kind.FAILING, query.task_id))
            streak = self._failure_streak(query, failing[query], counts, issue)
            by_task[query.task_id].append(streak)
        streaks = {pk: self._worst_failures(pk, candidates) for pk, candidates in by_task.items()}
        seen = {pk: streak for pk, streak in streaks.items() if streak is not UNSEEN}
        latest = [
            FailureKey(pk, s.partition, s.latest, s.host)
            for pk, s in seen.items()
            if s.latest is not None
        ]
        for pk, run_id, error in describe_failures(latest):
            streaks[pk] = replace(seen[pk], run_id=run_id, error=error)
        for pk, names in self._gone_partitions.items():
            if (rest := streaks.get(pk, NO_STREAK)) is not UNSEEN:
                streaks[pk] = replace(rest, gone_partitions=tuple(names))
        return streaks

    def skips(self) -> dict[int, Streak]:
        by_task = defaultdict(list)
        for query, counts in self.counter.count(Counted.SKIPS, self._skipping()).items():
            skips, place = counts.certain, _place(query)
            streak = Streak(skips.count, query.since or None, skips.first, skips.latest)
            if place:
                began = {place_in_words(place): skips.first or 0}
                streak = replace(streak, places=(place,), occurrences=began)
            by_task[query.task_id].append(streak)
        return {
            pk: self._worst(pk, streaks, self._tasks[pk].limits.skip_threshold)
            for pk, streaks in by_task.items()
        }

    def empty_runs(self) -> dict[int, list[EmptyRuns]]:
        """Of each expected lane, or else of the whole task."""
        lanes: list[LanePeriod] = []
        for pk, task in self._tasks.items():
            if task.limits.no_work_threshold:
                expected = self._lanes[pk].periods_of_work() if pk in self._lanes else []
                lanes += expected or [LanePeriod(pk, "", "", "", 0.0, FAR_FUTURE)]
        queries, idle = [], []
        for lane, worked in self.counter.last_work(lanes).items():
            since = max(worked, lane.since)
            queries.append(self._query(lane.task_id, since, lane.part, lane.host, lane.schedule))
            if worked < lane.until:
                idle.append(queries[-1])
        counted, by_task = self.counter.count(Counted.EMPTY_RUNS, idle), defaultdict(list)
        for query in queries:
            empty = counted.get(query, StreakCounts()).certain
            streak = EmptyRuns(empty.count, query.since or None, empty.first, _place(query))
            by_task[query.task_id].append(streak)
        return by_task

    def _query(
        self, task_id: int, since: float, partition: str = "", host: str = "", schedule: str = ""
    ) -> StreakQuery:
        limits, since = self._tasks[task_id].limits, self._tasks[task_id].counted_from(since)
        cutoff = self._outages.as_of - limits.overrun_after
        return StreakQuery(task_id, partition, since, cutoff, limits.max_attempts, host, schedule)

    def _skipping(self) -> Iterator[StreakQuery]:
        """The skips since the last start: of each expected lane, or else of the whole task."""
        for pk, task in self._tasks.items():
            summary = task.summary
            if pk in self._lanes and (expected := self._lanes[pk].expected):
                for lane in expected:
                    # A run by hand belongs to no schedule, so it stands in for each.
                    by_hand = summary.last_ad_hoc if lane.kind == LaneKind.SCHEDULE else 0
                    since = max(lane.last_start, lane.forgotten_at, by_hand)
                    if lane.last_outcome == State.SKIPPED and lane.last_run > since:
                        yield self._query(pk, since, **{str(lane.kind): lane.name})
            elif summary.last_skip > (since := max(summary.last_start, summary.last_ad_hoc)):
                yield self._query(pk, since)

    def _failing(self) -> Iterator[tuple[StreakQuery, float]]:
        """The failures that no success has cleared, each with the last success of its lane."""
        for pk, task in self._tasks.items():
            if (summary := task.summary).last_failure:
                since = uncleared_since(summary.last_success, summary.success_began)
                if summary.last_failure >= since:
                    yield self._query(pk, since), summary.last_success
        for row in failing_partitions(self._task_ids):
            if row.task_id in self._tasks:
                since = uncleared_since(row.last_success, row.success_began)
                if query := self._in_partition(row.task_id, row.name, since, row.last_failure):
                    yield query, row.last_success
        for pk, lanes in self._lanes.items():
            for one in lanes.uncleared():
                if query := self._in_partition(pk, one.partition, one.since, one.last_failure):
                    yield query._replace(host=one.host, schedule=one.schedule), one.last_success

    def _in_partition(
        self, task_id: int, name: str, since: float, last_failure: float
    ) -> StreakQuery | None:
        """None if the partition no longer exists."""
        task, lanes = self._tasks[task_id], self._lanes.get(task_id)
        lane = lanes.find(LaneKind.PARTITION, name) if lanes else None
        if name and not (lane and lane.is_learned):
            # Unless it is expected, it is gone once it has long been silent while others succeed.
            silent = self._deadlines.passed(task_id, last_failure + task.limits.streak_lookback)
            others = task.summary.latest_success
            if silent and others > last_failure:
                self._gone_partitions[task_id].append(name)
                return None
        return self._query(task_id, max(since, lane.forgotten_at if lane else 0), name)

    def _failure_streak(
        self,
        query: StreakQuery,
        last_success: float,
        counts: StreakCounts,
        issue: IssueState | None,
    ) -> Streak | Unseen:
        task, failures = self._tasks[query.task_id], counts.certain
        limits = task.limits
        if counts.next_overdue is not None:
            self._deadlines.note(query.task_id, counts.next_overdue + limits.overrun_after)
        if (last := counts.overdue.latest) is not None:
            # If the verdict hangs on one retry whose report a gap may have lost, it is unknown.
            decisive = failures.count + counts.overdue.count == limits.failure_threshold
            if decisive and self._outages.during(last, last + limits.overrun_after):
                return UNSEEN
            failures.add(counts.overdue.count, counts.overdue.first, last)
        if issue and issue.holds and _was_failing(_place(query), issue, last_success):
            # A retry that has merely begun is no recovery, so the issue holds until a success.
            needed = limits.failure_threshold - failures.count
            if 0 < needed <= counts.retrying.count:
                failures.count += needed
                failures.first = failures.first or counts.retrying.first
                failures.latest = failures.latest or counts.retrying.first
        hosts = [query.host]
        if task.summary.has_hosts and counts.hosts:
            hosts = sorted(counts.hosts, key=counts.hosts.__getitem__, reverse=True)[:_HOSTS_NAMED]
        return Streak(
            *(failures.count, last_success or None, failures.first, failures.latest),
            partition=query.part,
            host=hosts[0],
            schedule=query.schedule,
            places=tuple(filter(None, (_place(query._replace(host=host)) for host in hosts))),
            occurrences={self._occurrence(query): failures.first or 0},
        )

    def _occurrence(self, query: StreakQuery) -> str:
        """The name under which this streak is announced. Blank for the task as a whole."""
        partition = "" if holds_a_date(query.part) else query.part
        return place_in_words(place_of(query.host, partition, query.schedule))

    def _worst_failures(self, task_id: int, candidates: list[Streak | Unseen]) -> Streak | Unseen:
        """It is unknown if one lane is, and no other is failing."""
        threshold = self._tasks[task_id].limits.failure_threshold
        seen = [streak for streak in candidates if streak is not UNSEEN]
        if len(seen) < len(candidates) and all(streak.count < threshold for streak in seen):
            return UNSEEN
        return self._worst(task_id, seen, threshold)

    def _worst(self, task_id: int, streaks: list[Streak], threshold: int) -> Streak:
        """The latest streak that reaches the threshold, with the lanes of all that do.

        It is the latest because only a new failure can reopen an issue that a person resolved.
        """
        if not (wrong := [streak for streak in streaks if streak.count >= threshold]):
            return max(streaks, key=lambda s: s.count)
        wrong.sort(key=lambda s: (s.latest or 0, s.partition, s.host), reverse=True)
        places = [place for streak in wrong for place in streak.places]
        began = sorted((at, name) for s in wrong for name, at in (s.occurrences or {}).items())
        occurrences: dict[str, float] = {}
        expected = self._lanes[task_id].expected if task_id in self._lanes else ()
        for at, name in began[: len(expected) + _UNEXPECTED_LANES_ANNOUNCED]:
            occurrences.setdefault(name, at)
        return replace(wrong[0], places=tuple(places[:MAX_LANES]), occurrences=occurrences)


def _place(query: StreakQuery) -> Place:
    return place_of(query.host, query.part, query.schedule)


def _was_failing(lane: Place, issue: IssueState, last_success: float) -> bool:
    """Whether the issue holds for this lane, or for the whole task with no success since."""
    if lane and issue.lanes:
        # The anchor is that of only one of the lanes.
        return any(lane.items() <= place.items() for place in issue.lanes)
    return (issue.anchor or 0) >= last_success
