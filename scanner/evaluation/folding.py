"""The stage after judging, in which a problem upstream explains a miss or a failure.

It only marks the issue as folded. The inbox and each channel's routing decide what that means for
their own readers, some of whom do not see the cause. It reads what has been recorded, so a crash
just before it leaves an issue unfolded, which is then announced as usual.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from django.db.models import Q

from issues import ledger
from issues.events import Event, Folded
from issues.models import Fold, HistoryEntry, Issue, Status
from scanner.evaluation.recording import Recorder
from scanner.sources.catalog import CatalogSnapshot
from truant.catalog.dependencies.links import links_of, upstream_ids
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Dependency, Health, Task
from truant.catalog.next_due import due_within_the_hour, next_due
from truant.db.bulk import among, chunks
from truant.judge import reasons
from truant.judge.endings import Reason
from truant.judge.inputs import LEEWAY
from truant.judge.kinds import Kind
from truant.judge.thresholds import Thresholds

_EFFECTS = (Kind.MISSED, Kind.FAILING)
_CAUSES = (*_EFFECTS, Kind.OVERRUNNING, Kind.STALLED, Kind.SCHEDULER_STOPPED)
_FOLDED = "Folded under an upstream problem that explains it"
_OUTLASTED = "It has outlasted the upstream problem, and now stands alone"
_UNEXPLAINED = "No open upstream issue explains it any more, so it stands alone"
_LONGEST_CHAIN = 100


def fold_issues(catalog: CatalogSnapshot, recorder: Recorder) -> list[HistoryEntry]:
    """Decides anew for the catalog's issues, and for any that are folded under those."""
    own = catalog.issues().filter(holds=True)
    linked = Q(kind__in=_EFFECTS, task__in=Dependency.objects.values("task"))
    linked |= Q(folded_under__isnull=False)
    under = Issue.objects.filter(folded_under__in=catalog.issues().values("pk"))
    tasks = own.filter(linked).values_list("task").union(under.values_list("task"))
    if not (task_ids := {pk for (pk,) in tasks}):
        return []
    entries = []
    for events in chunks(_Folding(catalog, task_ids).events(), ledger.CHUNK):
        with recorder.lease.transaction():
            # The evaluation stores a fold's end as the task's deadline. Its dependants follow it.
            request_judgement((issue.task_id or 0 for issue, _ in events), urgent=False)
            entries += ledger.record(events, recorder.now, recorder.pass_token)
    return entries


class _Folding:
    """Holds these tasks and all that are upstream of them, with their issues."""

    def __init__(self, catalog: CatalogSnapshot, task_ids: Collection[int]) -> None:
        self._catalog = catalog
        self._upstreams: dict[int, list[int]] = {}
        level = set(task_ids)
        while level:
            links = links_of(level)
            self._upstreams |= {pk: upstream_ids(links.get(pk, ())) for pk in level}
            level = {up for pk in level for up in self._upstreams[pk]} - self._upstreams.keys()
        tasks = Task.objects.filter(among("pk", self._upstreams)).select_related("service")
        self._tasks = tasks.in_bulk()
        services = among("service", {task.service_id for task in self._tasks.values()})
        issues = Issue.objects.filter(among("task", self._tasks) | (services & Q(task=None)))
        issues = issues.filter(kind__in=[*_CAUSES, Kind.STALE_INPUT])
        self._issues = issues.select_related("service").in_bulk()
        self._by_subject: dict[tuple[int, int | None], list[Issue]] = defaultdict(list)
        for _, issue in sorted(self._issues.items()):
            self._by_subject[issue.service_id, issue.task_id].append(issue)
        self._decided: dict[int, Fold | None] = {}

    def events(self) -> list[tuple[Issue, Event]]:
        found: list[tuple[Issue, Event]] = []
        for _, issue in sorted(self._issues.items()):
            if fold := self._fold_of(issue):
                under = self._shown_under(issue, fold)
                if (fold, under) != (issue.fold, issue.folded_under_id):
                    note = _FOLDED if under else _OUTLASTED if fold.ended else _UNEXPLAINED
                    found.append((issue, Folded(issue.episode, fold, under, note)))
        return found

    def _fold_of(self, issue: Issue, depth: int = 0) -> Fold | None:
        if issue.holds and issue.kind == Kind.STALE_INPUT:
            return self._fold_with_failure(issue)
        if not (issue.holds and issue.kind in _EFFECTS) or depth > _LONGEST_CHAIN:
            return None
        if issue.pk not in self._decided:
            self._decided[issue.pk] = None  # This ends the recursion if the links form a cycle.
            self._decided[issue.pk] = self._decide(issue, depth)
        return self._decided[issue.pk]

    def _fold_with_failure(self, stale: Issue) -> Fold | None:
        """Runs that failed on stale input left no stale output, so that is no separate news."""
        if (self._tasks[stale.task_id or 0].last_success or 0) < stale.since.timestamp():
            for issue in self._by_subject[stale.service_id, stale.task_id]:
                if issue.kind == Kind.FAILING and (fold := self._fold_of(issue)) and fold.causes:
                    return fold
        return Fold([], released=self._catalog.now) if stale.folded_under_id else stale.fold

    def _decide(self, issue: Issue, depth: int) -> Fold | None:
        causes: list[Issue] = []
        for cause in self._causes_of(issue):
            further = self._fold_of(cause, depth + 1)
            causes += [*self._known(further.causes if further else []), cause]
        if any(cause.stands for cause in causes):
            return Fold(list(dict.fromkeys(cause.pk for cause in causes)))
        before = issue.fold
        return self._wind_down(issue, before) if before and before.causes else before

    def _causes_of(self, issue: Issue) -> Iterator[Issue]:
        """The problems that hold upstream, and that may have kept this task from succeeding."""
        began = issue.since.timestamp()
        noticed = began + issue.details.get("allowed_seconds", 0) + LEEWAY
        for upstream, made_at in self._nearest_troubled(issue.task_id or 0):
            # A miss that becomes a failure, say, is the same outage if nothing succeeded between.
            goes_on = issue.folded_under_id and (upstream.last_success or 0) < began
            for cause in self._problems_of(upstream, noticed):
                since = cause.since.timestamp()
                if made_at < since and (since <= noticed or goes_on):
                    yield cause

    def _nearest_troubled(self, task_id: int) -> Iterator[tuple[Task, float]]:
        """Each upstream task, with the last success of any task that was passed on the way to it.

        A task with no schedule is set off by the one before it. It cannot be missed, so it shows
        no problem of its own when that one fails, and the search goes on through it.
        """
        waiting, seen = [(pk, 0.0) for pk in self._upstreams[task_id]], {task_id}
        for pk, made_at in waiting:
            if pk in seen or (task := self._tasks.get(pk)) is None or task.retired_at:
                continue
            seen.add(pk)
            yield task, made_at
            has_schedule = task.schedule or task.every or task.last_due
            if not has_schedule and task.health != Health.DISABLED:
                success = max(made_at, task.last_success or 0)
                waiting += [(further, success) for further in self._upstreams[pk]]

    def _problems_of(self, task: Task, due_by: float) -> list[Issue]:
        issues = self._by_subject[task.service_id, task.pk]
        # A task whose scheduler has stopped gets no issue for its misses: that one stands for them.
        if task.unknown_because == reasons.SCHEDULER_STOPPED:
            due = next_due(task, (task.last_start or task.schedule_changed or 0) + LEEWAY)
            if due is not None and due <= due_by:
                issues = [*issues, *self._by_subject[task.service_id, None]]
        return [issue for issue in issues if issue.holds and issue.kind in _CAUSES]

    def _wind_down(self, issue: Issue, before: Fold) -> Fold:
        """No open problem explains it now. If they were put right, its task gets time to follow."""
        now, task = self._catalog.now, self._tasks[issue.task_id or 0]
        ends = [end for cause in self._known(before.causes) if (end := self._end_of(cause))]
        if not ends:
            return Fold([], released=now)
        # Each later success upstream would move the end, so the earliest that was found is kept.
        ended = min(max(ends), before.ended or max(ends))
        limits = self._limits_of(task)
        until = ended + limits.missed_after
        if due := due_within_the_hour(task, ended):
            until = due + issue.details.get("allowed_seconds", limits.missed_after)
        if issue.kind == Kind.FAILING and (started := task.last_start or 0) > ended:
            has_failed_again = (getattr(issue.evidence, "last_failure", 0) or 0) + 1 >= started
            until = ended if has_failed_again else min(started, until) + limits.overrun_after
        return Fold(before.causes, ended, until) if now < until else Fold([], ended, released=now)

    def _end_of(self, cause: Issue) -> float | None:
        """When it was put right. None if it was only set aside, or is no longer watched."""
        if cause.holds:
            return cause.changed_at.timestamp() if cause.status == Status.RESOLVED else None
        reason = cause.ending and cause.ending.reason
        if not cause.cleared_at or reason in (Reason.RETIRED, Reason.DISABLED):
            return None
        cleared, task = cause.cleared_at.timestamp(), self._tasks.get(cause.task_id or 0)
        if task is None:
            return cleared
        if reason is Reason.STARTED:
            # A start ends a miss, but nothing can follow until that run has ended too.
            cleared += self._limits_of(task).overrun_after
        success = task.last_success or 0
        return min(success, cleared) if success > cause.since.timestamp() else cleared

    def _shown_under(self, issue: Issue, fold: Fold) -> int | None:
        """The furthest upstream of its open causes, and one that its own team sees if there is."""
        causes, team = self._known(fold.causes), issue.service.team_id
        causes.sort(key=lambda one: (not one.stands, team not in (None, one.service.team_id)))
        return causes[0].pk if causes else None

    def _known(self, issue_ids: list[int]) -> list[Issue]:
        """Leaves out those of tasks that are no longer upstream."""
        return [self._issues[pk] for pk in issue_ids if pk in self._issues]

    def _limits_of(self, task: Task) -> Thresholds:
        return self._catalog.policy.for_task(task.key, task.own_thresholds).thresholds
