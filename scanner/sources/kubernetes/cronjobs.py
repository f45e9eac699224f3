"""One CronJob's facts, from its series and from what is remembered of it."""

from dataclasses import dataclass

import msgspec

from scanner.sources.frame.snapshot import MOST_AHEAD
from scanner.sources.kubernetes.placement import Exporters
from scanner.sources.kubernetes.store import (
    ACTIVE,
    NEXT,
    SCHEDULED,
    SUCCEEDED,
    SUSPEND,
    CronJob,
)
from truant.judge import reasons
from truant.judge.facts import NO_STREAK, UNSEEN, Running, Streak, TaskFacts, Unseen, nothing_seen
from truant.judge.needs import needs_durations
from truant.judge.run_facts import RunFacts, Success
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import Schedule, parse_schedule
from truant.judge.thresholds import Thresholds


class FailedJobs(msgspec.Struct, array_like=True):
    """The Jobs that failed since the last success. Kubernetes keeps only the latest."""

    count: int
    first: float
    newest_start: float
    noticed: float


class CronJobMemory(msgspec.Struct, omit_defaults=True):
    last_start: float = 0
    last_success: float = 0
    running: set[float] = set()
    failures: FailedJobs | None = None
    held: bool = False
    """At the last poll it was suspended, or its own running Job forbade another."""
    excused_until: float = 0
    checked_due: float = 0
    """The overdue time whose history has been read."""
    exporters: int = 0
    absent_since: float | None = None
    unlisted_since: float | None = None
    timed_success: Success | None = None
    """The latest successful Job that was seen. Kept once its durations have been wanted."""
    asked_success: float = 0
    """The latest success whose Job has been looked for."""

    @property
    def streak(self) -> Streak:
        if (failures := self.failures) is None:
            return NO_STREAK
        return Streak(failures.count, self.last_success or None, failures.first, failures.noticed)


@dataclass(slots=True)
class CronJobView:
    cronjob: CronJob
    memory: CronJobMemory
    limits: Thresholds
    seen_until: float | None
    """Earlier polls had seen its samples up to this time. None when it is first seen."""

    def follow(self) -> None:
        cronjob, memory = self.cronjob, self.memory
        start = max((self._moment(SCHEDULED), *cronjob.running, *cronjob.failed))
        self.note_success(start, self._moment(SUCCEEDED))
        suspended = cronjob.gauges.get(SUSPEND) == 1
        held = suspended or (cronjob.forbids_overlap and bool(cronjob.gauges.get(ACTIVE)))
        # The hold ended at an unknown time since the last poll, so excuse due times up to now.
        if memory.held and not held and (memory.unlisted_since or self._is_due()):
            memory.excused_until = cronjob.as_of
        memory.held, memory.absent_since = held, None
        memory.unlisted_since = (memory.unlisted_since or cronjob.as_of) if suspended else None

    def note_success(self, start: float, success: float) -> None:
        memory = self.memory
        memory.last_start = max(memory.last_start, start)
        if success > memory.last_success:
            memory.last_success, memory.failures = success, None

    def note_successful_job(self, start: float, end: float) -> None:
        self.note_success(start, end)
        if start and (
            self.memory.timed_success or self.limits.learn_ranges or needs_durations(self.limits)
        ):
            self.memory.timed_success = Success(end, end - start)

    @property
    def awaits_duration(self) -> bool:
        timed = self.memory.timed_success
        measured_until = timed.finished if timed else 0
        return self.memory.last_success > measured_until and needs_durations(self.limits)

    @property
    def has_untimed_success(self) -> bool:
        """Learning can do without a duration, so it looks for each Job only once."""
        is_new = self.limits.learn_ranges and self.memory.last_success > self.memory.asked_success
        return is_new or self.awaits_duration

    @property
    def overdue_since(self) -> float | None:
        due = self._due()
        if due is None or due is UNSEEN or self.cronjob.as_of - due <= self.limits.missed_after:
            return None
        return due

    @property
    def may_be_failing(self) -> bool:
        return bool(self.memory.failures or self._new_failures()) or self._last_job_vanished

    @property
    def _last_job_vanished(self) -> bool:
        """The last scheduled Job is over and has no success, but no series shows it failing."""
        cronjob, memory, scheduled = self.cronjob, self.memory, self._moment(SCHEDULED)
        failed = memory.failures.newest_start if memory.failures else 0
        is_over = cronjob.gauges.get(ACTIVE) == 0 and not cronjob.running
        return is_over and scheduled > max(memory.last_success, failed)

    def excuse(self, owed_nothing_at: float, step: float) -> None:
        """Excuses the overdue time if the CronJob was later suspended, held or not yet due."""
        memory = self.memory
        if owed_nothing_at >= (self.overdue_since or 0) > 0:
            memory.excused_until = min(owed_nothing_at + step, self.cronjob.as_of)
        memory.checked_due = self.overdue_since or 0

    def facts(self) -> TaskFacts:
        cronjob, memory = self.cronjob, self.memory
        self._count_failures()
        memory.running = memory.running - cronjob.failed if cronjob.hides_a_job else cronjob.running
        due, last_due, coming = self._due(), self._moment(SCHEDULED), cronjob.gauges.get(NEXT, 0)
        running = tuple(Running(start, self._due_of(start)) for start in sorted(cronjob.running))
        vanished = self._last_job_vanished and memory.streak.count < self.limits.failure_threshold
        unseen_job = _NO_JOB if cronjob.hides_a_job else _JOB_GONE if vanished else ""
        return TaskFacts(
            as_of=cronjob.as_of,
            last_start=memory.last_start or None,
            last_success=memory.last_success or None,
            due=due,
            unlisted_since=memory.unlisted_since,
            running=UNSEEN if cronjob.hides_a_job else running,
            failures=UNSEEN if vanished else memory.streak,
            runs=self._run_facts(),
            unseen_because=_NO_NEXT_TIME if due is UNSEEN else unseen_job,
            last_due=last_due or None,
            interval=coming - last_due if 0 < last_due < coming < 1e11 else None,
        )

    def _run_facts(self) -> RunFacts | None:
        memory = self.memory
        if self.awaits_duration:  # Its Job was erased before Truant could time it.
            return RunFacts(last_success=Success(memory.last_success, None))
        # This goes on once the threshold is gone, because only a verdict ends an open issue.
        return RunFacts(last_success=memory.timed_success) if memory.timed_success else None

    def _due_of(self, start: float) -> float | None:
        """The due time that a `deadline` counts from. None for a Job that a person started."""
        if not self.limits.deadline:
            return None
        due: float | None = self._moment(SCHEDULED)
        if start < (due or 0):
            try:
                due = self._schedule().latest_at(start)
            except ScheduleError:
                return None
            return due if due and start - due <= self.limits.missed_after else None
        others = (self.memory.last_success, *self.cronjob.failed, *self.cronjob.running)
        return due if due and not any(due <= other < start for other in others) else None

    def _moment(self, name: str) -> float:
        value = self.cronjob.gauges.get(name, 0)
        return value if 0 < value < self.cronjob.as_of + MOST_AHEAD else 0

    def _is_due(self) -> bool:
        return self.cronjob.gauges.get(NEXT, 0) <= self.cronjob.as_of

    def _due(self) -> float | Unseen | None:
        memory, published = self.memory, self.cronjob.gauges.get(NEXT, 0)
        if memory.held:
            return None
        # A schedule that never comes due is published as a time in the year 1.
        if not 0 < published < 1e11:
            return UNSEEN
        # Kubernetes moves the published time only when it starts a Job. If that time has been
        # excused or filled, work out the next one from the schedule.
        if published > (settled := max(memory.excused_until, memory.last_start)):
            return published
        try:
            return self._schedule().next_after(settled)
        except ScheduleError:
            return UNSEEN

    def confirmed_schedule(self) -> Schedule | None:
        """None unless it gives the published next time: its zone may be the controller's own."""
        coming = self.cronjob.gauges.get(NEXT, 0)
        try:
            schedule = self._schedule()
        except ScheduleError:
            return None
        agrees = 0 < coming < 1e11 and (schedule.every or schedule.latest_at(coming) == coming)
        return schedule if agrees else None

    def _schedule(self) -> Schedule:
        zone = self.cronjob.timezone
        return parse_schedule(self.cronjob.schedule, "" if zone == "local" else zone, "kubernetes")

    def _new_failures(self) -> list[float]:
        memory = self.memory
        counted = memory.failures.newest_start if memory.failures else 0
        # No series tells when a Job failed, only that it was after the last pass that saw it run.
        return [
            start
            for start in self.cronjob.failed
            if (start > counted and start >= memory.last_success)
            or (start in memory.running and (self.seen_until or 0) >= memory.last_success)
        ]

    def _count_failures(self) -> None:
        if new := self._new_failures():
            failures = self.memory.failures or FailedJobs(0, min(new), 0, 0)
            failures.count += len(new)
            failures.newest_start = max(failures.newest_start, *new)
            failures.noticed = self.cronjob.as_of if self.seen_until else max(new)
            self.memory.failures = failures


_NO_JOB = "it has an active Job, but no kube_job series show it"
_JOB_GONE = "its last Job was erased, and no series shows whether it succeeded"
_NO_NEXT_TIME = "it has no next due time: check its schedule and time zone"


def facts_of_absent(
    memory: CronJobMemory, exporters: Exporters | None, limits: Thresholds, now: float
) -> TaskFacts:
    """Facts of a CronJob with no series. It counts as deleted only if its exporter is alive."""
    if exporters is None:
        memory.absent_since = None
        return nothing_seen(now, reasons.EXPORTER_SILENT)
    memory.absent_since = memory.absent_since or exporters.as_of
    # With fewer instances that show CronJobs, a shard or the right to list them may be gone.
    whole = len(exporters.with_cronjobs) >= memory.exporters
    patience = limits.silent_after / 2 if whole else limits.retire_after
    if exporters.as_of - memory.absent_since <= patience:
        return nothing_seen(exporters.as_of, reasons.SERIES_GONE)
    memory.unlisted_since = memory.unlisted_since or memory.absent_since
    # Its Jobs were deleted too, so none is running. A failure stays until the task is retired.
    return TaskFacts(exporters.as_of, unlisted_since=memory.unlisted_since, failures=memory.streak)
