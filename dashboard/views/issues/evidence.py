"""Gathers what is stored about an issue and its task for the diagnosis."""

from dataclasses import replace
from datetime import datetime, timedelta

from dashboard.views.tasks.task_facts import task_evidence, task_status
from dashboard.views.tasks.timeline import reported_runs
from issues.freshness import scan_overdue
from issues.models import Issue
from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.judge import reasons
from truant.judge.diagnosis import IssueContext
from truant.judge.facts import LastRun
from truant.judge.kinds import Kind, scheduler_stopped
from truant.judge.times import as_datetime
from truant.runs.evidence.hosts import last_scheduled_runs
from truant.runs.models import SchedulerList

RUNS_READ = 10


def issue_evidence(
    issue: Issue, cause: Issue | None, now: datetime, until: datetime | None
) -> IssueContext:
    """`cause` is the problem of the whole service, if any. `until` is from `judged_until`."""
    stop = cause if cause and cause.kind == Kind.SCHEDULER_STOPPED else None
    if stop and issue.task and not _may_depend_on(issue.task, stop):
        cause = None
    stale, task, at = scan_overdue(now) is not None, None, now.timestamp()
    if issue.task:
        facts = task_status(issue.task, stale)
        runs = reported_runs(issue.task, at, RUNS_READ) if facts.from_reports else []
        task = replace(
            task_evidence(facts, runs),
            newcomers=_newcomers(issue.task),
            is_listed=_is_listed(issue.task),
        )
    return IssueContext(
        kind=Kind(issue.kind),
        details=issue.details,
        now=at,
        limits=load_policy().for_service(issue.service.key),
        summary=issue.explain(now, until).seen,
        task=task,
        last_tick=issue.service.last_tick,
        service_fault=Kind(cause.kind) if cause else None,
        stopped_heartbeat=stop.explain(now, until).seen if stop else "",
        stale=stale,
        is_over=not issue.holds,
        unseen_because=_why_unseen(issue, until),
    )


def _why_unseen(issue: Issue, until: datetime | None) -> str:
    if until:
        return reasons.SCAN_OVERDUE
    if issue.seen_until is None:
        return ""
    return (issue.task.unknown_because if issue.task else "") or reasons.NO_SOURCE


def _may_depend_on(task: Task, stop: Issue) -> bool:
    last = last_scheduled_runs([task.pk]).get(task.pk, LastRun(task.last_start or 0))
    return scheduler_stopped.Evidence.from_details(stop.details).may_have_stopped(last)


def _is_listed(task: Task) -> bool:
    lists = SchedulerList.objects.filter(
        heartbeat__service=task.service_id, heartbeat__retired_at=None
    )
    return any(task.name in entries for entries in lists.values_list("entries", flat=True))


def _newcomers(task: Task) -> list[str]:
    # A task created in the same minute was discovered along with this one, so is not a rename.
    after = max(task.created_at + timedelta(minutes=1), as_datetime(task.last_start or 0))
    new = task.service.tasks.filter(created_at__gt=after, is_queue=False)
    return list(new.values_list("name", flat=True)[:20])
