"""Looks back at the state that upstream tasks were in at given moments, whatever their source."""

import math
from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from issues.models import Issue
from scanner.sources.catalog import CatalogSnapshot, KnownTask
from scanner.sources.metrics import last_readings
from scanner.sources.reports.tasks import ReportingTask, read_tasks
from truant.db.bulk import among
from truant.judge.facts import UNSEEN, TaskFacts
from truant.judge.inputs import (
    CANNOT_TELL,
    LEEWAY,
    READY,
    SETTLED_AFTER,
    Input,
    Readiness,
    UpstreamPast,
    UpstreamRun,
)
from truant.judge.kinds import Kind
from truant.judge.rules import judge_task
from truant.judge.schedules.errors import ScheduleError
from truant.judge.verdicts import State as VerdictState
from truant.runs.evidence.starts import StoredAttempt, runs_before
from truant.runs.models import State, Summary
from truant.runs.state import is_lost
from truant.runs.uptime import read_uptime

_AS_READINESS = {Kind.FAILING: Readiness.FAILING, Kind.MISSED: Readiness.MISSED}
# Metrics that are older than the moment cannot say. A poll asks for another look, and so does this.
_AWAIT_METRICS = 60.0


class Upstreams:
    """Reads, in a fixed number of statements, what `input_at` needs for these tasks and moments."""

    def __init__(self, catalog: CatalogSnapshot, moments: Collection[tuple[int, float]]) -> None:
        self._catalog, ids = catalog, {pk for pk, _ in moments}
        self._outages = read_uptime(catalog.now).outages
        self._reporting = {
            pk: task
            for pk, task in read_tasks(catalog, self._outages.steps).items()
            if not task.is_only_in_metrics
        }
        self._runs = runs_before([(pk, at + LEEWAY) for pk, at in moments if pk in self._reporting])
        summaries = Summary.objects.filter(among("task", ids), horizon__gt=0)
        self._horizons = dict(summaries.values_list("task", "horizon"))
        self._measured: dict[int, list[TaskFacts]] = defaultdict(list)
        for reading in last_readings(catalog):
            for key in reading.tasks.keys() & catalog.tasks.keys():
                self._measured[catalog.tasks[key].id].append(reading.tasks[key])
        self._issues: dict[int | None, list[Issue]] = defaultdict(list)
        wanted = among("task", ids) & Q(kind__in=_AS_READINESS)
        for issue in Issue.objects.filter(wanted).order_by("kind", "pk"):
            self._issues[issue.task_id].append(issue)

    def input_at(self, task: KnownTask, moment: float) -> Input:
        """The task's own reports have exact times, so its metrics count only if it sends none."""
        if task.id in self._reporting:
            found = self._by_reports(self._reporting[task.id], moment)
            return found if found.readiness.is_stale else self._by_lanes(task, moment) or found
        inputs = [self._by_metrics(task, facts, moment) for facts in self._measured[task.id]]
        stale = (one for one in inputs if one.readiness.is_stale)
        return next(stale, READY if inputs and set(inputs) == {READY} else CANNOT_TELL)

    def _by_reports(self, task: ReportingTask, moment: float) -> Input:
        summary, stored = task.summary, self._runs[task.summary.id, moment + LEEWAY]
        horizon = self._horizons.get(summary.id, 0)
        newest = max((one.finished_at or one.began for one in stored), default=0)
        if newest < horizon and summary.last_began > moment:
            return CANNOT_TELL  # The cleanup may have removed the run that matters.
        counted = [one for one in stored if one.began > task.known.judged_from]
        # The cleanup keeps failures for longer than the successes that cleared them.
        is_failing_now = summary.last_failure >= summary.last_success
        runs = [
            _as_run(one, task, moment)
            for one in counted
            if is_failing_now or (one.finished_at or math.inf) >= horizon
        ]
        outages, owed = task.outages(self._outages), None
        try:
            if (schedule := task.schedule()) and not summary.scheduler:
                filling = [one for one in stored if not one.ad_hoc or one.outcome == "succeeded"]
                last_run = max((one.began for one in filling), default=0)
                after = (
                    summary.last_run if summary.last_run <= moment else last_run,
                    max((one.scheduled_for or 0 for one in filling), default=0),
                )
                found = task.owed(schedule, self._outages, after)
                owed = found.due if found else None
        except ScheduleError:
            schedule = None
        has_run_since = summary.last_run > moment
        past = UpstreamPast(moment, runs, task.limits, outages, schedule, owed, has_run_since)
        return past.input()

    def _by_lanes(self, task: KnownTask, moment: float) -> Input | None:
        """Runs alone do not show which hosts were expected, but an issue about some does."""
        for issue in self._issues[task.id]:
            if issue.details.get("lanes") and issue.since.timestamp() <= moment:
                if issue.holds:
                    since = issue.since.timestamp()
                    return Input(_AS_READINESS[Kind(issue.kind)], since, moment + SETTLED_AFTER)
                if issue.cleared_at and issue.cleared_at.timestamp() > moment + SETTLED_AFTER:
                    return CANNOT_TELL
        return None

    def _by_metrics(self, task: KnownTask, facts: TaskFacts, moment: float) -> Input:
        """Metrics show only the latest run, so the past is what that and the issues still prove."""
        success, start = facts.last_success or 0, facts.last_start or 0
        if found := self._unbroken_problem(task, facts, moment):
            if facts.as_of <= moment + LEEWAY:
                return found._replace(certain_at=self._catalog.now + _AWAIT_METRICS)
            return found
        if success <= moment + LEEWAY:
            is_seen = UNSEEN not in (facts.due, facts.running, facts.failures)
            return READY if is_seen and start <= max(success, moment) else CANNOT_TELL
        for issue in self._issues[task.id]:
            since, cleared = issue.since.timestamp(), issue.cleared_at
            if issue.holds:
                # It is about to end, and did so after the moment unless a run came in between.
                bad = getattr(issue.evidence, "last_failure", None) or since
                lasted = moment - bad < (facts.interval or math.inf)
            else:
                lasted = cleared is not None and success <= cleared.timestamp() + LEEWAY
            if since <= moment and lasted:
                return Input(_AS_READINESS[Kind(issue.kind)], since)
        # A skip moves the last start too, but only to a later moment than the run's own.
        return Input(Readiness.RUNNING, start) if 0 < start <= moment else CANNOT_TELL

    def _unbroken_problem(self, task: KnownTask, facts: TaskFacts, moment: float) -> Input | None:
        """One that shows now, and had begun by then."""
        verdicts = judge_task(facts, task.policy.thresholds)
        for kind, readiness in _AS_READINESS.items():
            verdict = verdicts[kind]
            if verdict.state is VerdictState.HOLDS and (verdict.since or math.inf) <= moment:
                return Input(readiness, verdict.since or 0)
        going = [] if facts.running is UNSEEN else [run.since for run in facts.running]
        began = [since for since in going if (facts.last_success or 0) < since <= moment]
        return Input(Readiness.RUNNING, min(began)) if began else None


def _as_run(stored: StoredAttempt, task: ReportingTask, moment: float) -> UpstreamRun:
    limits, finished, outcome = task.limits, stored.finished_at, stored.outcome
    if finished is None and stored.committed_at is not None:
        finished, outcome = stored.committed_at, State.SUCCEEDED.value
    is_last = limits.is_last_attempt(stored.attempt, stored.final)
    # `abandoned` is set by what happened later, so it says nothing of the moment.
    lost = finished is None and is_lost(stored.began, stored.renewed_at, False, limits, moment)
    labels = (stored.partition, stored.run_id)
    return UpstreamRun(stored.began, finished, outcome, stored.ad_hoc, *labels, is_last, lost)
