"""One task's facts, from its gauges and what is remembered of it."""

from dataclasses import replace
from math import isnan

from scanner.sources.frame.services import ServiceView
from scanner.sources.gauges import evidence, series
from scanner.sources.gauges.memory import StreakMemory, TaskMemory
from scanner.sources.gauges.outcomes import note_outcomes
from scanner.sources.gauges.tasks import TaskView
from truant.judge import reasons
from truant.judge.facts import NO_STREAK, UNSEEN, Running, Streak, TaskFacts, Unseen, nothing_seen
from truant.judge.needs import needs_durations
from truant.judge.policy import TaskPolicy
from truant.judge.run_facts import RunFacts, Success

_BAD_GAUGE = "a gauge is absent or is not a sensible number"
_NO_OUTCOME = "a run has ended, and no series shows whether it succeeded, failed or was skipped"
_UNDATED = "it has failed, and its counter does not show how many times in a row"


def facts_of(view: TaskView) -> TaskFacts:
    memory, service, gauges = view.memory, view.service, view.gauges
    _follow_listing(view)
    skips_before, memory.skip_total = memory.skip_total, view.skip_total()
    due, interval = gauges.get(series.DUE, 0), gauges.get(series.INTERVAL, 0)
    has_run = memory.has_run
    if not (has_run or memory.void_due) and view.listed and due > 0:
        memory.void_due = due  # That due time may be from before the task was deployed.
    is_owed = memory.due or memory.unfilled_since
    unseen_due = _why_due_is_unseen(view) if has_run or is_owed else ""
    has_skipped = memory.skip_total != skips_before
    runs = _time_last_success(view, may_have_skipped=has_skipped)
    if view.follow_hung_run(has_skipped):
        runs = replace(runs or RunFacts(), lost=("",))
    running: tuple[Running, ...] | Unseen = ()
    if view.end_in_doubt or isnan(gauges.get(series.RUNNING, 0)):
        running = UNSEEN
    elif memory.running_since not in (0, memory.lost_start):
        running = (Running(memory.running_since, _due_of_current_run(view)),)
    if running is not UNSEEN and memory.hung_since not in (0, memory.running_since):
        running = (Running(memory.hung_since), *running)
    failures = _streak(memory.failures) if has_run else NO_STREAK
    if isnan(gauges.get(series.SUCCEEDED, 0)):
        failures = UNSEEN
    unexplained = "" if failures is UNSEEN else _why_it_may_be_failing(view, failures)
    failures = UNSEEN if unexplained else failures
    # Skips that were counted before Truant first saw the task could be of any age.
    new_skips = int(memory.skip_total - skips_before) if view.seen_until else 0
    note_outcomes(memory, 0 if failures is UNSEEN else failures.count, new_skips)
    skips = _streak(memory.skips) if "skip_threshold" in view.policy.explicit else NO_STREAK
    return TaskFacts(
        as_of=service.as_of,
        last_start=memory.last_start or None,
        last_success=memory.last_success or None,
        due=UNSEEN if unseen_due else memory.due,
        unlisted_since=memory.unlisted_since,
        running=running,
        failures=failures,
        skips=skips,
        runs=runs,
        unseen_because=unseen_due or unexplained or _why_unseen(view, running, failures, skips),
        last_due=due if due > 0 else None,
        interval=interval if interval > 0 else None,
        skip_count=int(memory.skip_total),
    )


def _why_it_may_be_failing(view: TaskView, failures: Streak) -> str:
    """Set if the known failures are below the threshold, and there may have been more."""
    memory, start = view.memory, view.memory.unexplained_start
    if failures.count >= view.policy.thresholds.failure_threshold:
        return ""
    is_counted = any(share.run == start for share in memory.failures.hosts.values())
    if start > memory.last_success and not is_counted:
        return _NO_OUTCOME
    return _UNDATED if memory.undated_start > memory.last_success else ""


def _due_of_current_run(view: TaskView) -> float | None:
    memory, due = view.memory, view.gauges.get(series.DUE, 0)
    if not view.policy.thresholds.deadline:
        return None
    if 0 < due <= memory.running_since:
        memory.running_due = due
    elif memory.running_since != view.running_before or not memory.running_due:
        # The gauge has moved on to a later due time. This run was due by its start at least.
        memory.running_due = memory.running_since
    return memory.running_due


def _time_last_success(view: TaskView, may_have_skipped: bool) -> RunFacts | None:
    """The last success's length. Where runs overlap, it takes the longer of two readings."""
    memory, least = view.memory, view.policy.thresholds.min_duration
    success, timed = memory.last_success, memory.timed_success
    # It goes on once the threshold is gone, because only a verdict ends an open issue.
    if not success or not (timed or needs_durations(view.policy.thresholds)):
        return None
    if timed is None or timed.finished < success:
        if 0 < view.running_before <= success and memory.running_since != view.running_before:
            timed = Success(success, success - view.running_before)
        elif 0 < memory.last_start <= success and not memory.running_since:
            # A skip during the run moves the last start, and makes the run look shorter.
            is_new = memory.last_start > view.start_before and view.seen_until is not None
            is_exact = not memory.skip_total or (is_new and not may_have_skipped)
            if is_exact or (least and success - memory.last_start >= least):
                timed = Success(success, success - memory.last_start)
        memory.timed_success = timed
    return RunFacts(last_success=timed or Success(success, None))


def _follow_listing(view: TaskView) -> None:
    memory, service = view.memory, view.service
    listed_at = view.gauges.get(series.LISTED, 0)
    memory.absent_since = None
    if view.listed:
        memory.unlisted_since = None
    # While a service lists nothing, as in maintenance, no task has left its schedule.
    elif service.lists_tasks and not service.out_of_sight and listed_at > 0:
        memory.unlisted_since = listed_at + view.policy.thresholds.listed_within


def _why_due_is_unseen(view: TaskView) -> str:
    service, gauges, memory = view.service, view.gauges, view.memory
    if service.out_of_sight and (memory.due or memory.unfilled_since):
        return service.out_of_sight
    if service.tick is None:
        return "the service publishes no scheduler tick"
    if not service.lists_tasks:
        return reasons.LISTS_NO_TASK
    due, started = gauges.get(series.DUE, 0), gauges.get(series.STARTED, 0)
    if not (view.listed and due > 0) or isnan(started):
        return _BAD_GAUGE
    if service.stopped and due <= started:
        # The due time may have stopped with the tick, and then a miss would never show.
        expected = started + gauges.get(series.INTERVAL, 0)
        if service.as_of > expected + view.policy.thresholds.missed_after:
            return reasons.SCHEDULER_STOPPED
    return reasons.HISTORY_UNREAD if memory.unfilled_since and view.due_times_since() else ""


def _why_unseen(view: TaskView, running: object, failures: object, skips: object) -> str:
    if UNSEEN not in (running, failures, skips):
        return ""
    if view.end_in_doubt:
        return view.service.out_of_sight or "the host that was running it is out of sight"
    return _BAD_GAUGE if any(map(isnan, view.gauges.values())) else reasons.HISTORY_UNREAD


def _streak(count: StreakMemory | None) -> Streak | Unseen:
    if count is None:
        return NO_STREAK
    return UNSEEN if count.unread_since is not None else evidence.streak_of(count)


def facts_of_unread(service: ServiceView) -> TaskFacts:
    return nothing_seen(service.as_of, reasons.HISTORY_UNREAD)


def facts_of_absent(memory: TaskMemory, service: ServiceView, policy: TaskPolicy) -> TaskFacts:
    """An absent series is unknown. Only after `retire_after` is the task taken to have left."""
    if service.lists_tasks and not service.out_of_sight and service.tick:
        memory.absent_since = memory.absent_since or service.tick
        if service.tick - memory.absent_since > policy.thresholds.retire_after:
            memory.unlisted_since = memory.unlisted_since or memory.absent_since
        if memory.unlisted_since:
            return TaskFacts(
                service.as_of,
                unlisted_since=memory.unlisted_since,
                running=UNSEEN if memory.running_since or memory.hung_since else (),
                failures=UNSEEN if memory.failures.hosts else NO_STREAK,
                skips=UNSEEN if memory.skips and memory.skips.hosts else NO_STREAK,
                unseen_because=reasons.SERIES_GONE,
            )
    if not (memory.has_run or memory.due):
        return TaskFacts(service.as_of)  # It was never judged, so nothing is lost from sight.
    silent = reasons.SERIES_GONE if service.present else reasons.SERVICE_SILENT
    return nothing_seen(service.as_of, service.out_of_sight or silent)
