"""Each service's overall status, as status pages, badges and `/metrics` give it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count, QuerySet

from issues.blindness import blinded_services
from issues.models import Issue, Status
from issues.shown_health import JUDGED, shown_health
from truant.catalog.models import WITHOUT_METRICS, Health, Service, Task
from truant.judge.kinds import Kind

# A known problem is told even if other things cannot be seen. One task that has not run yet does
# not keep the others from being OK.
WORST_FIRST = (Health.PROBLEM, Health.UNKNOWN, Health.OK, Health.WAITING)


@dataclass(frozen=True, slots=True)
class ServiceStatus:
    id: int
    name: str
    environment: str
    tasks: Counter[str]
    """How many have each health. Retired and disabled ones are left out."""
    is_stopped: bool
    """Its scheduler has stopped."""
    is_blind: bool
    """Truant cannot see some or all of it."""

    @property
    def task_count(self) -> int:
        return self.tasks.total()

    @property
    def health(self) -> Health:
        found = {*self.tasks, self.is_stopped and Health.PROBLEM, self.is_blind and Health.UNKNOWN}
        return worst_of(health for health in WORST_FIRST if health in found)


def worst_of(healths: Iterable[Health]) -> Health:
    """With nothing to go by, it is unknown."""
    return min(healths, key=WORST_FIRST.index, default=Health.UNKNOWN)


def service_statuses(services: QuerySet[Service], is_stale: bool) -> list[ServiceStatus]:
    """By name. `is_stale` says that no verdict can be trusted now.

    A service is left out if it is retired, or has nothing to judge and nothing that hides a task.
    A problem counts for as long as it holds, even if a person has snoozed or ignored it.
    """
    services = services.filter(retired_at=None)
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    unseen, polled = set(), set()
    groups = Task.objects.filter(service__in=services).values_list("service", "health", "sources")
    for pk, health, sources, count, unknown in groups.annotate(
        Count("pk"), Count("unknown_since")
    ).order_by():
        if health in JUDGED:
            counts[pk][shown_health(health, "", is_stale)[0]] += count
            if unknown:
                unseen.add(pk)
            if sources not in WITHOUT_METRICS:
                polled.add(pk)
    own_issues = Issue.objects.filter(service__in=services, task=None, holds=True)
    stopped: set[int] = set()
    for pk, kind in () if is_stale else own_issues.values_list("service", "kind"):
        (unseen if kind == Kind.SERVICE_SILENT else stopped).add(pk)
    rows = list(services.order_by("name", "environment").values_list("pk", "name", "environment"))
    unseen |= blinded_services({pk: name for pk, name, _ in rows}, polled)
    return [
        ServiceStatus(
            pk,
            name,
            environment,
            tasks := counts[pk],
            is_stopped=pk in stopped,
            is_blind=pk in unseen or Health.UNKNOWN in tasks,
        )
        for pk, name, environment in rows
        if pk in counts or pk in unseen or pk in stopped
    ]


def open_issues_by_service(issues: QuerySet[Issue]) -> dict[int, int]:
    """How many of these issues are open, by service id. A service with none is left out."""
    by_service = issues.filter(status=Status.OPEN).values_list("service")
    return dict(by_service.annotate(Count("pk")).order_by())
