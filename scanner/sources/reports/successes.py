"""Successes that await a completion record, or the judging of their metrics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from scanner.sources.reading import ReportedSuccesses
from scanner.sources.reports.completion import MAX_QUESTIONS, Question
from scanner.sources.reports.lanes.facts import TaskLanes
from scanner.sources.reports.tasks import Deadlines, ReportingTask
from truant.judge.clocks.outages import Outages
from truant.judge.run_facts import AwaitedReport
from truant.runs.evidence import completions, successes
from truant.runs.evidence.unjudged_failures import Unjudged
from truant.runs.models import State


def questions(tasks: Mapping[int, ReportingTask], as_of: float) -> list[Question]:
    """For completion URLs, about the successes whose completion record is overdue."""
    by_allowance = defaultdict(list)
    for pk, task in tasks.items():
        if task.limits.require_completion and task.summary.completion_url:
            by_allowance[task.limits.missed_after].append(pk)
    return [
        Question(
            one.asked_at or 0,
            one.id,
            one.task_id,
            tasks[one.task_id].summary.completion_url,
            one.run_id,
            tasks[one.task_id].summary.is_restricted,
        )
        for allowance, ids in by_allowance.items()
        for one in completions.next_to_ask_about(ids, as_of - allowance, MAX_QUESTIONS)
    ]


def unconfirmed(
    tasks: Mapping[int, ReportingTask], outages: Outages, deadlines: Deadlines
) -> dict[int, list[AwaitedReport]]:
    """Each task's oldest and newest success whose completion record is overdue."""
    cutoffs = [
        successes.TaskAndMoment(pk, outages.as_of - task.limits.missed_after)
        for pk, task in tasks.items()
        if task.limits.require_completion
    ]
    for success in completions.next_unconfirmed(cutoffs):
        allowance = tasks[success.task_id].limits.missed_after
        deadlines.note(success.task_id, success.succeeded_at + allowance)
    waits = defaultdict(list)
    for success in completions.unconfirmed_before(cutoffs):
        task, at = tasks[success.task_id], success.succeeded_at
        if task.summary.completion_url:
            waits[success.task_id].append(
                AwaitedReport(at, success.run_id, unseen=success.asked_at is None)
            )
        elif not outages.during(at, at + task.limits.missed_after):
            waits[success.task_id].append(AwaitedReport(at, success.run_id))
        elif at >= task.summary.last_run:
            # A gap may have lost its record. It is unknown until the task next runs.
            waits[success.task_id].append(AwaitedReport(at, success.run_id, unseen=True))
    return dict(waits)


def to_measure(
    tasks: Mapping[int, ReportingTask], lanes: Mapping[int, TaskLanes], unjudged: Sequence[Unjudged]
) -> dict[int, ReportedSuccesses]:
    overtaken: dict[int, dict[str, float]] = defaultdict(dict)
    for one in unjudged:
        if one.is_overtaken_success and one.outcome == State.SUCCEEDED:
            overtaken[one.task_id][one.run_id] = one.finished_at
    found = {}
    for pk, task in tasks.items():
        summary, override = task.summary, task.known.policy.override
        if not (summary.has_starts or summary.has_metrics or task.limits.expect):
            continue
        # A heartbeat does no work, so checks that are set for every job pass it by.
        if summary.scheduler and not (override and override.is_exact and task.limits.expect):
            continue
        if last := max(summary.last_success, summary.last_partition_success):
            found[pk] = ReportedSuccesses(last, overtaken.get(pk, {}))
            if own := lanes.get(pk):
                expected = {lane.key for lane in own.expected}
                found[pk] = found[pk]._replace(lanes=expected, forgotten=own.forgotten())
    return found
