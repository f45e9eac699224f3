"""What the digest says. The page, the command and the email all show this one value."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from issues.blindness import blind_spots
from issues.freshness import judged_until
from issues.models import TRUANT, WORST_AND_OLDEST_FIRST, Action, HistoryEntry, Issue, Status
from issues.shapes import RELATED, visible_cause
from issues.spots import Spot
from notifications.delivery.stuck import StuckChannel, stuck_deliveries
from notifications.routing.coverage import Coverage, service_coverage
from notifications.routing.wording import subject_of
from truant.accounts.access import Access
from truant.catalog.models import Health, Service, Task
from truant.judge.endings import LAPSED, Reason
from truant.judge.times import as_datetime
from truant.runs.queries.growth import outgrowing_tasks
from truant.runs.queries.history import completed_without_report
from truant.wording import counted

DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class IssueLine:
    """An issue, with its service and task loaded, and its evidence in words."""

    issue: Issue
    seen: str


@dataclass(frozen=True, slots=True)
class TaskLine:
    service: str
    environment: str
    task: str
    team: str | None
    path: str
    at: datetime
    run_id: str = ""
    note: str = ""


@dataclass(frozen=True, slots=True)
class Counts:
    """The length of each list before any limit, and how many problems are never listed."""

    problems: int
    still_holding: int
    recovered: int
    ended: int
    left_schedule: int
    unreported: int
    outgrowing: int
    ignored: int
    snoozed: int
    tasks: int


@dataclass(frozen=True, slots=True)
class Digest:
    at: datetime
    problems: tuple[IssueLine, ...]
    """Open now, the worst and oldest first."""
    still_holding: tuple[IssueLine, ...]
    """Resolved by a person, but the condition holds."""
    recovered: tuple[IssueLine, ...]
    """In the last day, the latest first."""
    ended: tuple[IssueLine, ...]
    """Likewise, those that ended in another way. Each line says how."""
    left_schedule: tuple[TaskLine, ...]
    unreported: tuple[TaskLine, ...]
    """Runs of the last day whose output is complete but whose notification is missing."""
    outgrowing: tuple[TaskLine, ...]
    """Tasks whose duration is on course to outgrow a limit. Each one's `at` is when it will."""
    blind: tuple[Spot, ...]
    stuck: tuple[StuckChannel, ...]
    coverage: Coverage
    counts: Counts

    @property
    def all_clear(self) -> bool:
        return not (self.counts.problems or self.counts.still_holding or self.blind)

    @property
    def headline(self) -> str:
        return ", ".join(self.findings)

    @property
    def findings(self) -> list[str]:
        """The parts of the headline, the most serious first."""
        problems, holding = self.counts.problems, self.counts.still_holding
        parts = [
            problems and counted(problems, "open problem"),
            holding and f"{holding:,} marked resolved but still wrong",
            bool(self.blind) and "Truant could not see everything",
        ]
        return [part for part in parts if isinstance(part, str)] or ["All clear"]

    @property
    def left_out(self) -> str:
        """The one line about ignored and snoozed problems; blank if there are none."""
        counts = {"ignored": self.counts.ignored, "snoozed": self.counts.snoozed}
        parts = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return parts and f"Not listed: {parts} problem{'s' * (sum(counts.values()) != 1)}."


def build_digest(now: datetime, limit: int | None = None, *, access: Access) -> Digest:
    """`limit` cuts each list short; `counts` stays exact. It covers what `access` sees."""
    visible, tasks = access.visible(Issue.objects.all()), access.visible(Task.objects.all())
    is_open = Q(status=Status.OPEN)
    dismissed = Q(status=Status.RESOLVED, holds=True)
    counts = visible.filter(is_open | Q(holds=True)).aggregate(
        problems=Count("id", filter=is_open),
        still_holding=Count("id", filter=dismissed),
        ignored=Count("id", filter=Q(status=Status.IGNORED)),
        snoozed=Count("id", filter=Q(status=Status.SNOOZED)),
    )
    issues = visible.select_related(*RELATED).order_by(*WORST_AND_OLDEST_FIRST)
    over = issues.filter(status=Status.RESOLVED, resolved_by=TRUANT, changed_at__gt=now - DAY)
    over = over.order_by("-changed_at", "id")
    # The run whose start ended a miss may have succeeded since.
    succeeded = Q(_ended(Reason.STARTED), task__last_success__gte=F("task__last_start"))
    recovered = over.filter(Q(_ended(Reason.RECOVERED)) | succeeded)
    ended = over.filter(~_ended(Reason.RECOVERED, Reason.LEFT_SCHEDULE)).exclude(succeeded)
    ended = ended.filter(ended__isnull=False)
    left, unreported = _left_schedule(visible, tasks, now), _unreported(now, access)
    outgrowing, until = _outgrowing(tasks, now), judged_until(now)
    return Digest(
        at=now,
        problems=_problem_lines(issues.filter(is_open)[:limit], now, until, access),
        still_holding=_lines(issues.filter(dismissed)[:limit], now, until),
        recovered=_lines(recovered[:limit], now, until),
        ended=tuple(IssueLine(issue, (issue.ending or LAPSED).note) for issue in ended[:limit]),
        left_schedule=tuple(left[:limit]),
        unreported=tuple(unreported[:limit]),
        outgrowing=tuple(outgrowing[:limit]),
        blind=tuple(blind_spots(now, access=access)),
        stuck=tuple(stuck_deliveries(now, access)),
        coverage=service_coverage(access),
        counts=Counts(
            recovered=recovered.count(),
            ended=ended.count(),
            left_schedule=len(left),
            unreported=len(unreported),
            outgrowing=len(outgrowing),
            tasks=tasks.exclude(health__in=[Health.RETIRED, Health.DISABLED]).count(),
            **counts,
        ),
    )


def _lines(issues: QuerySet[Issue], now: datetime, until: datetime | None) -> tuple[IssueLine, ...]:
    return tuple(IssueLine(issue, issue.explain(now, until).seen) for issue in issues)


def _problem_lines(
    issues: QuerySet[Issue], now: datetime, until: datetime | None, access: Access
) -> tuple[IssueLine, ...]:
    """A folded one names its cause, if the reader sees that."""
    lines = []
    for issue in issues.prefetch_related("folded_under__service", "folded_under__task"):
        cause = visible_cause(issue, access)
        held_up = f". Held up by {subject_of(cause)}" if cause else ""
        lines.append(IssueLine(issue, issue.explain(now, until).seen + held_up))
    return tuple(lines)


def _ended(*reasons: Reason) -> Exists:
    """A filter for issues whose latest episode was resolved for one of these reasons."""
    return Exists(
        HistoryEntry.objects.filter(
            issue=OuterRef("pk"),
            action=Action.RESOLVED,
            reason__in=reasons,
            at=OuterRef("changed_at"),
        )
    )


def _left_schedule(issues: QuerySet[Issue], tasks: QuerySet[Task], now: datetime) -> list[TaskLine]:
    """Tasks that their scheduler dropped in the last day, whether or not they had an issue."""
    since = now - DAY
    ended = issues.filter(
        _ended(Reason.LEFT_SCHEDULE), status=Status.RESOLVED, changed_at__gt=since
    )
    names = ("id", "service__name", "service__environment", "name", "service__team__name")
    resolved = ended.values_list(*(f"task__{name}" for name in names), "changed_at")
    unlisted = tasks.filter(unlisted_since__gt=since.timestamp())
    lines = {
        pk: TaskLine(service, environment, name, team, f"/tasks/{pk}/", as_datetime(at))
        for pk, service, environment, name, team, at in [
            *resolved,
            *unlisted.values_list(*names, "unlisted_since"),
        ]
        if pk
    }
    return sorted(lines.values(), key=lambda line: line.at, reverse=True)


def _unreported(now: datetime, access: Access) -> list[TaskLine]:
    runs = completed_without_report(now - DAY, now, access=access)
    services = Service.objects.filter(name__in={run.service for run in runs})
    teams = dict(services.values_list("name", "team__name"))
    return [
        TaskLine(
            *(run.service, run.environment, run.task),
            team=teams.get(run.service),
            path=f"/runs/{run.id}/",
            at=as_datetime(run.last.committed_at or now),
            run_id=run.run_id,
        )
        for run in runs
    ]


def _outgrowing(tasks: QuerySet[Task], now: datetime) -> list[TaskLine]:
    return [
        TaskLine(
            *(task.service.name, task.service.environment, task.name),
            team=task.service.team.name if task.service.team else None,
            path=f"/tasks/{task.pk}/",
            at=now + max(0, growth.days_left) * DAY,
            note=growth.in_words(),
        )
        for task, growth in outgrowing_tasks(tasks, now.timestamp())
    ]
