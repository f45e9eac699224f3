"""What both the list and a service's page say of its health."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dashboard.views.monitoring.staleness import verdicts_are_stale
from issues.service_status import WORST_FIRST, ServiceStatus, service_statuses
from truant.accounts.access import Access
from truant.catalog.models import Health, Service


@dataclass(frozen=True, slots=True)
class ServiceSummary:
    service: Service
    status: ServiceStatus | None
    """None if it is retired, or has nothing to judge."""

    @property
    def health(self) -> str:
        if self.status:
            return self.status.health
        return Health.RETIRED if self.service.retired_at else Health.DISABLED

    @property
    def health_words(self) -> str:
        is_idle = not (self.status or self.service.retired_at)
        return "Nothing to judge" if is_idle else str(Health(self.health).label)

    @property
    def tasks_by_health(self) -> list[tuple[Health, int]]:
        counts = self.status.tasks if self.status else {}
        return [(health, counts[health]) for health in WORST_FIRST if health in counts]


def summaries_of(
    services: Sequence[Service], access: Access, now: datetime
) -> list[ServiceSummary]:
    rows = access.visible(Service.objects.filter(pk__in=[service.pk for service in services]))
    statuses = {one.id: one for one in service_statuses(rows, verdicts_are_stale(now))}
    return [ServiceSummary(service, statuses.get(service.pk)) for service in services]
