"""Successes whose completion record is overdue."""

from collections import defaultdict
from collections.abc import Mapping

from scanner.sources.reports.completion import MAX_QUESTIONS, Question
from scanner.sources.reports.deadlines import Deadlines
from scanner.sources.reports.tasks import ReportingTask
from truant.judge.clocks.outages import Outages
from truant.judge.run_facts import AwaitedReport
from truant.runs.evidence import completions, successes


def questions(tasks: Mapping[int, ReportingTask], as_of: float) -> list[Question]:
    """For completion URLs, about the successes whose completion record is overdue."""
    by_allowance = defaultdict(list)
    for pk, task in tasks.items():
        if task.limits.require_completion and task.summary.completion_url:
            by_allowance[task.limits.missed_after].append(pk)
    return [
        Question.about(tasks[one.task_id].summary, one.id, one.run_id, one.asked_at)
        for allowance, ids in by_allowance.items()
        for one in completions.next_to_ask_about(ids, as_of - allowance, MAX_QUESTIONS)
    ]


def awaited_records(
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
