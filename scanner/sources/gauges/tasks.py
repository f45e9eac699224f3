"""Follows one task's gauges from poll to poll, and works out what history it needs."""

from dataclasses import dataclass
from math import isnan

from scanner.sources.frame.services import ServiceView
from scanner.sources.frame.snapshot import STALENESS
from scanner.sources.gauges import evidence, series
from scanner.sources.gauges.last_run import RunEnding, ending_of
from scanner.sources.gauges.memory import HostStreak, StreakMemory, TaskMemory
from scanner.sources.gauges.series import Gauges, Trace
from truant.judge.kinds.scheduler_stopped import has_run_since
from truant.judge.policy import TaskPolicy


@dataclass(slots=True)
class TaskView:
    """One task during one poll. Fields named `…_before` hold what the last poll remembered."""

    gauges: Gauges
    memory: TaskMemory
    service: ServiceView
    policy: TaskPolicy
    seen_until: float | None
    """Earlier polls had seen its samples up to this time. None when it is first seen."""
    start_before: float
    running_before: float
    end_in_doubt: bool = False
    """A run is no longer shown, but its host may have vanished without finishing it."""
    new_failures: float = 0
    """How much the failure counters have grown since the last pass."""

    @property
    def listed(self) -> bool:
        tick, within = self.service.tick, self.policy.thresholds.listed_within
        return tick is not None and tick - self.gauges.get(series.LISTED, 0) <= within

    def remember_runs(self, gauges: Gauges) -> None:
        """Moves the last start and success forward only. NaN fails `>`, so it is ignored."""
        memory = self.memory
        if gauges.get(series.STARTED, 0) > memory.last_start:
            memory.last_start = gauges[series.STARTED]
        if gauges.get(series.SUCCEEDED, 0) > memory.last_success:
            memory.last_success = gauges[series.SUCCEEDED]

    def suspect(self) -> None:
        """Marks in memory which questions need history. It is safe to call more than once."""
        self._follow_running()
        self._follow_due_times()
        self._follow_failures()

    def _follow_running(self) -> None:
        memory, before = self.memory, self.running_before
        shown = self.gauges.get(series.RUNNING)
        if shown is not None and shown >= before:
            memory.running_since, self.end_in_doubt = shown, False
            return
        overran = self.service.as_of - before > self.policy.thresholds.overrun_after
        hidden = shown is None or isnan(shown) or bool(self.service.out_of_sight)
        self.end_in_doubt = bool(before) and (overran or hidden) and memory.last_success < before
        if not self.end_in_doubt:
            self.end_run()

    def end_run(self) -> None:
        shown = self.gauges.get(series.RUNNING, 0)
        self.memory.running_since, self.end_in_doubt = shown if shown > 0 else 0, False

    def follow_hung_run(self, has_skipped: bool) -> bool:
        """Returns whether an overdue run is now lost. Call it once, after history has been read.

        The gauges show only the latest run. So one that is replaced, with no outcome in between,
        is remembered until a later run succeeds.
        """
        memory, before, seen_until = self.memory, self.running_before, self.seen_until or 0
        overdue, start = before + self.policy.thresholds.overrun_after, memory.last_start
        if before > memory.lost_start and not (memory.hung_since or self.new_failures):
            if memory.running_since > overdue and memory.last_success <= max(before, seen_until):
                memory.hung_since, memory.hidden_at = before, memory.running_since
            elif max(overdue, self.start_before) < start <= memory.last_success:
                # A whole run has come and gone. After a long pause the old one may have ended too.
                is_next = start - seen_until <= STALENESS and not has_skipped
                memory.hung_since, memory.hidden_at = (before, start) if is_next else (0, 0)
        if is_lost := 0 < memory.hidden_at <= memory.last_success:
            memory.lost_start, memory.hung_since, memory.hidden_at = memory.hung_since, 0, 0
        return is_lost

    def _follow_due_times(self) -> None:
        memory, due = self.memory, self.gauges.get(series.DUE, 0)
        if memory.unlisted_since and self.listed and memory.due is None:
            # It is back in the schedule, and owes nothing for the time that it was out.
            memory.void_due = max(memory.void_due, min(due, self.gauges[series.LISTED] - 60))
        settled = max(memory.last_start, memory.void_due)
        if memory.due is not None and memory.due <= settled:
            memory.due = None
        if due <= settled or not (memory.last_start or memory.awaits_first_run):
            memory.unfilled_since = None
        elif memory.due is None and not isnan(due):
            looked_until = memory.unfilled_since or self.seen_until or 0
            memory.unfilled_since = min(due, max(looked_until, settled))

    def _follow_failures(self) -> None:
        memory, total = self.memory, self.gauges.get(series.FAILED, 0)
        skipped = self.seen_until is not None and self.skip_total() > memory.skip_total
        if skipped and not (memory.running_since or self.running_before):
            memory.examined_start = memory.last_start
            if memory.unexplained_start == memory.last_start:
                memory.unexplained_start = 0  # The last scrape fell between the skip's two writes.
        if self.seen_until is not None and total > memory.failures.total:
            self.new_failures = total - memory.failures.total
        self._follow(memory.failures, memory.last_success, total, self._ending_is_open)

    @property
    def _ending_is_open(self) -> bool:
        """The last start has ended without a success, and history has not been asked why.

        The counters' totals cannot tell: a restart can bring them back to the same value.
        """
        memory = self.memory
        is_new = memory.last_start > max(memory.last_success, memory.examined_start)
        return is_new and not memory.running_since

    def follow_skips(self) -> StreakMemory:
        """Comes after the failures are counted, because a failed run ends a streak of skips."""
        memory = self.memory
        skips = memory.skips = memory.skips or StreakMemory(
            unread_since=0 if self.skip_total() else None
        )
        failed = max((share.run for share in memory.failures.hosts.values()), default=0)
        last_run = max(skips.after, memory.last_success, memory.running_since, failed)
        unexplained = memory.last_start > max(last_run, self.start_before)
        self._follow(skips, last_run, self.skip_total(), unexplained and bool(skips.total))
        return skips

    def _follow(self, count: StreakMemory, after: float, total: float, unexplained: bool) -> None:
        _end_streak(count, after)
        if total != count.total or unexplained:
            count.total = total
            since = self._changed_since()
            count.unread_since = (
                since if count.unread_since is None else min(since, count.unread_since)
            )

    def _changed_since(self) -> float:
        since = self.seen_until or 0
        # An old start that shows only now is from a host that was unseen: read all its history.
        if self.start_before < self.memory.last_start < since - STALENESS:
            return 0
        return min(since, self.running_before or since)

    def skip_total(self) -> float:
        return total if (total := self.gauges.get(series.SKIPPED, 0)) > 0 else 0

    # From when history is needed to answer each open question.

    def due_times_since(self) -> float | None:
        since, service = self.memory.unfilled_since, self.service
        if since is None or service.as_of - since <= self.policy.thresholds.missed_after:
            return None
        if service.out_of_sight or self._may_be_stopped() or not self.listed:
            return None
        # With no sensible due time there is nothing to settle, and NaN must never be remembered.
        return None if isnan(self.gauges.get(series.DUE, 0)) else self.within_lookback(since)

    def _may_be_stopped(self) -> bool:
        """Whether its service's scheduler has stopped, and it has not run all the same."""
        service, allowed = self.service, self.service.limits.scheduler_stopped_after
        started = self.memory.last_start
        return service.stopped and not has_run_since(service.tick or 0, allowed, started)

    def counters_since(self, count: StreakMemory) -> float:
        # A host with a fast clock dates its success ahead, which says nothing of when to start.
        after = count.after if count.after <= self.service.as_of + STALENESS / 2 else 0
        # Reaches back for the sample before, against which the first increase is measured.
        return self.within_lookback(max(count.unread_since or 0, after) - STALENESS)

    def within_lookback(self, since: float) -> float:
        return max(since, self.service.as_of - self.policy.thresholds.streak_lookback)

    # Answering those questions from the history that was read.

    def settle_due_times(self, traces: list[Trace]) -> None:
        memory = self.memory
        settled = max(memory.last_start, memory.void_due)
        shown = self.gauges[series.DUE]
        # A due time later than the one now shown was withdrawn by a change of schedule.
        owed = (due for due in evidence.real_due_times(traces, [shown]) if settled < due <= shown)
        memory.due = next(owed, None)
        memory.unfilled_since = None
        if memory.due is None:
            memory.void_due = shown

    def settle_count(self, count: StreakMemory, traces: list[Trace]) -> None:
        """Adds `traces` to the streak, or leaves it marked unread if it needs older history."""
        failures = count is self.memory.failures
        found = evidence.increases(series.FAILURES if failures else (series.SKIPPED,), traces)
        read_since = self.counters_since(count)
        # A scrape may have come in since the snapshot, with a failure and the success after it.
        for trace in traces:
            if trace.name == series.SUCCEEDED and trace.samples:
                self.remember_runs({series.SUCCEEDED: trace.samples[-1][1]})
        _end_streak(count, self.memory.last_success)
        if failures and self._hides_failures(found):
            count.unread_since = 0
        if self.counters_since(count) >= read_since:
            evidence.add_to_count(count, found)
            count.unread_since = count.waiting_since = None
            if failures and self._ending_is_open:
                self._settle_ending(traces)

    def _settle_ending(self, traces: list[Trace]) -> None:
        memory = self.memory
        start = memory.examined_start = memory.last_start
        if self._has_failed_since(start):
            return
        ending, host = ending_of(start, traces)
        # With no gauge for the current run, one that seems to have ended may still be going.
        has_ended = series.RUNNING in self.gauges
        has_failed = ending in (RunEnding.FAILURE, RunEnding.UNDATED_FAILURE)
        if has_failed and has_ended:
            share = memory.failures.hosts.setdefault(host, HostStreak(0, start, start, start))
            share.count, share.run = share.count + 1, start
            # The failure is dated at its start, the earliest that it can have been.
            share.latest = start
            if ending is RunEnding.UNDATED_FAILURE:
                memory.undated_start = start
        elif ending is not RunEnding.SKIP and (has_ended or ending is not RunEnding.UNEXPLAINED):
            memory.unexplained_start = start

    def _has_failed_since(self, start: float) -> bool:
        shares = self.memory.failures.hosts.values()
        return any(max(share.latest, share.run) >= start for share in shares)

    def _hides_failures(self, found: list[evidence.Increase]) -> bool:
        """Whether the counters grew by more than `found` explains, as when a host returns."""
        shown = sum(step.amount for step in found if step.at > (self.seen_until or 0))
        return shown < self.new_failures and self.memory.last_start > self.memory.last_success


def _end_streak(count: StreakMemory, at: float) -> None:
    if at > count.after:
        if any(share.latest > at for share in count.hosts.values()):
            count.unread_since = at
        count.after, count.hosts = at, {}
