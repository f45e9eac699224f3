"""Truant's own metrics. They are read from the database, so every web process gives the same."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import product
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from dashboard.api.frame.bearer import bearer, unauthorized
from dashboard.server.gate import access_of
from dashboard.views.monitoring.staleness import verdicts_are_stale
from issues.blindness import blind_spots
from issues.freshness import scan_overdue
from issues.models import BlindSpot, Issue, Status
from issues.service_status import (
    WORST_FIRST,
    ServiceStatus,
    open_issues_by_service,
    service_statuses,
)
from notifications.delivery.stuck import stuck_deliveries, visible_deliveries
from notifications.models import Delivery, DeliveryState
from scanner.jobs import JOBS
from scanner.models import Connection
from truant.accounts.access import Access
from truant.catalog.models import Health, Service, Severity, Task
from truant.db.models import Lease


@login_not_required
@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    try:
        if not bearer(request):
            return unauthorized()
        if (access := access_of(request)).sees_nothing:
            # Counts of zero would look as if all were well.
            return HttpResponse("This token's user has no role.\n", "text/plain", status=403)
        return HttpResponse(encode(_Snapshot(timezone.now(), access)), content_type=content_type)
    except Error:
        return HttpResponse("The database did not answer.\n", "text/plain", status=503)


class _Snapshot(Collector):
    def __init__(self, now: datetime, access: Access) -> None:
        self.now, self.access = now, access

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now, access = self.now, self.access
        yield _counts(
            "tasks",
            "Tasks by their health when last judged",
            access.visible(Task.objects.all()),
            health=Health.values,
        )
        yield _counts(
            "issues",
            "Issues by status and severity",
            access.visible(Issue.objects.all()),
            status=Status.values,
            severity=Severity.values,
        )
        unsent = [DeliveryState.PENDING, DeliveryState.FAILED]
        yield _counts(
            "deliveries",
            "Messages that have not been sent",
            visible_deliveries(Delivery.objects.filter(state__in=unsent), access),
            state=unsent,
        )
        yield _gauge(
            "deliveries_stuck",
            "Messages that are stuck",
            sum(s.count for s in stuck_deliveries(now, access)),
        )
        yield _gauge(
            "blind_spots", "Places where Truant cannot see", len(blind_spots(now, access=access))
        )
        yield _gauge(
            "scan_overdue", "1 while judging or polling has stopped", bool(scan_overdue(now))
        )
        yield from self._of_each_service()
        if access.sees_everything:
            yield from self._of_the_instance()

    def _of_each_service(self) -> Iterator[GaugeMetricFamily]:
        services = self.access.visible(Service.objects.all())
        statuses = service_statuses(services, verdicts_are_stale(self.now))
        by_labels = {(status.name, status.environment): status for status in statuses}
        open_issues = open_issues_by_service(self.access.visible(Issue.objects.all()))
        gauges: dict[tuple[str, str], Callable[[ServiceStatus], float]] = {
            ("ok", "1 if its status is OK"): lambda one: one.health == Health.OK,
            ("blind", "1 if Truant cannot see all of it"): lambda one: one.is_blind,
            ("open_issues", "Its open issues"): lambda one: open_issues.get(one.id, 0),
        }
        labels = ["service", "environment"]
        for (name, meaning), read in gauges.items():
            values = {key: read(status) for key, status in by_labels.items()}
            yield _labelled(f"service_{name}", meaning, labels, values)
        counts = {
            (*key, health.value): status.tasks[health]
            for key, status in by_labels.items()
            for health in WORST_FIRST
        }
        yield _labelled("service_tasks", "Its tasks by health", [*labels, "health"], counts)

    def _of_the_instance(self) -> Iterator[GaugeMetricFamily]:
        down = set(BlindSpot.objects.values_list("store", flat=True))
        yield _labelled(
            "connection_up",
            "1 if the last poll could read it",
            ["connection"],
            {
                (c.name,): c.answered is not None and c.name not in down
                for c in Connection.objects.all()
            },
        )
        jobs = Lease.objects.filter(name__in=JOBS).exclude(succeeded=None)
        yield _labelled(
            "job_last_success_timestamp_seconds",
            "When a periodic job last finished",
            ["name"],
            {(job.name,): job.succeeded or 0 for job in jobs},
        )
        yield _labelled(
            "job_duration_seconds",
            "How long its last successful turn took",
            ["name"],
            {(job.name,): job.took for job in jobs},
        )


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return _labelled(name, meaning, [], {(): value})


def _counts(
    name: str, meaning: str, rows: QuerySet[Any], **labels: Iterable[str]
) -> GaugeMetricFamily:
    """A zero for what has no rows, so that no series comes and goes."""
    counts = dict.fromkeys(product(*labels.values()), 0)
    for *values, count in rows.values_list(*labels).annotate(Count("pk")).order_by():
        counts[tuple(values)] = count
    return _labelled(name, meaning, list(labels), counts)


def _labelled(
    name: str, meaning: str, labels: list[str], values: Mapping[Any, float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"truant_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
