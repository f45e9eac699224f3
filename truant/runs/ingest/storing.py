"""Stores the reports of many requests in one transaction."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db import transaction

from truant.catalog.configuration import Origin
from truant.catalog.judgement_requests import request_judgement
from truant.runs.events import Event, Note, QueueReading, Refusal, Report, Step, unknown_key
from truant.runs.ingest import (
    comeback,
    lanes,
    latest_moments,
    listings,
    merge,
    metrics,
    new_failures,
    notes,
    pairing,
    registration,
    summaries,
)
from truant.runs.ingest.clocks.attempts import correct
from truant.runs.sql import over_rows

_BAD_STEPS = (Step.FAILED, Step.SKIPPED)
# `keys.working_keys` in plain SQL, because the writer asks it for every batch.
_LIVE_KEYS = """
    SELECT k.digest FROM v CROSS JOIN catalog_reportkey k
    WHERE k.digest = v.digest AND k.revoked_at IS NULL AND NOT k.is_suspended
"""
# An import sets `schedule_changed` in the future, to give people time to point their jobs at
# Truant. A task's first report shows that this has happened, so its schedule counts from then.
_END_WAIT = f"""
    UPDATE catalog_task SET schedule_changed = v.reported_at FROM v
    WHERE id = v.task_id AND schedule_changed > v.reported_at
        AND schedule_origin = '{Origin.IMPORT}'
"""


class Submission(NamedTuple):
    """One request's reports, all of one service name. They are stored together or not at all."""

    reports: Sequence[Report]
    key_digest: str = ""
    """The report key, checked here so that revoking it acts at once. Blank if none is needed."""


@transaction.atomic
def store(submissions: Sequence[Submission]) -> list[Refusal | None]:
    """Store the submissions. Returns, for each, why it was refused, or None if it was stored."""
    digests = {(s.key_digest,) for s in submissions if s.key_digest}
    allowed = {"", *(digest for (digest,) in over_rows(_LIVE_KEYS, list(digests), "digest"))}
    refusals = [None if s.key_digest in allowed else unknown_key() for s in submissions]

    def accepted() -> list[Report]:
        pairs = zip(submissions, refusals, strict=True)
        return [report for s, refusal in pairs if refusal is None for report in s.reports]

    reports = accepted()
    keys = {report.task for report in reports}
    tasks = summaries.lock(keys)
    if len(tasks) < len(keys):
        quota = registration.TaskQuota(keys - tasks.keys())
        refusals = [
            refusal or quota.take(s.reports)
            for s, refusal in zip(submissions, refusals, strict=True)
        ]
        reports = accepted()
        new = {report.task for report in reports} - tasks.keys()
        registration.register(new)
        tasks |= summaries.lock(new)
        first_reports = {(tasks[r.task].id, r.at) for r in reports if r.task in new}
        over_rows(_END_WAIT, sorted(first_reports), "task_id, reported_at")
    comeback.bring_back(reports, tasks)
    _store_events([report for report in reports if isinstance(report, Event)], tasks)
    merge.merge_queue_readings([r for r in reports if isinstance(r, QueueReading)], tasks)
    notes.append([report for report in reports if isinstance(report, Note)], tasks)
    _request_judgement(reports, tasks)
    return refusals


def _request_judgement(reports: list[Report], tasks: summaries.LockedTasks) -> None:
    """Good news about a healthy task only moves its deadline, so it need not wake the worker."""
    urgent: set[int] = set()
    routine: set[int] = set()
    for report in reports:
        task = tasks[report.task]
        is_bad = isinstance(report, Event) and (
            report.step in _BAD_STEPS or report.values.get("items_failed")
        )
        (routine if task.is_healthy and not is_bad else urgent).add(task.id)
    request_judgement(urgent)
    request_judgement(routine - urgent, urgent=False)


def _store_events(events: list[Event], tasks: summaries.LockedTasks) -> None:
    events = correct(events, tasks)
    comeback.free_ids_of_old_runs(events, tasks)
    events, abandoned = pairing.pair(events, tasks)
    events = pairing.without_overtaken_failures(events, tasks)
    events = summaries.without_removed_runs(events, tasks)
    partitions = summaries.partitions_of(events, tasks)
    new_failures.note_new_failures(events, tasks)
    new_failures.note_overtaken_successes(events, tasks)
    merge.merge_events(events, tasks)
    metrics.merge_metrics(events, tasks)
    pairing.abandon(abandoned)
    with_schedules = registration.declare(events, tasks)
    lanes.note_changes(events, tasks, summaries.raise_marks(events, tasks, with_schedules))
    latest_moments.recount({(tasks[event.task].id, event.run_id) for event in events}, partitions)
    listings.take_in(events, tasks)
