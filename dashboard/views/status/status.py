"""A status link's page and its two badges. The link's secret is all that they ask for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import wraps
from typing import Any, NamedTuple

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from dashboard.views.monitoring.staleness import verdicts_are_stale
from dashboard.views.status.badge import WORDS, Badge
from issues.service_status import WORST_FIRST, ServiceStatus, service_statuses, worst_of
from issues.shown_health import JUDGED, shown_health
from truant.accounts.access import Access
from truant.catalog.models import Health, StatusLink, Task
from truant.catalog.status_links import link_with_secret, services_shown_by, works
from truant.judge.times import iso
from truant.runs.queries.latest import LATEST_RUN

MOST_LISTED = 100
_HEADERS = {
    # With no `frame-ancestors`, any site may frame it. It runs no script and has no form.
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'none'; object-src 'none'; base-uri 'none'; "
        "form-action 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex, nofollow",
    "Access-Control-Allow-Origin": "*",
}
_RELOAD_SECONDS = 60


@dataclass(frozen=True, slots=True)
class SharedStatus:
    now: datetime
    link: StatusLink | None = None
    """None while the database does not answer."""
    services: list[ServiceStatus] = field(default_factory=list)
    is_stale: bool = True

    @property
    def title(self) -> str:
        return self.link.title if self.link else "status"

    @property
    def health(self) -> Health:
        return worst_of(service.health for service in self.services)

    @property
    def is_blind(self) -> bool:
        return not self.services or any(service.is_blind for service in self.services)

    @property
    def counts(self) -> dict[str, int]:
        total: Counter[str] = sum((service.tasks for service in self.services), Counter())
        return {health.value: total[health] for health in WORST_FIRST}


class ListedTask(NamedTuple):
    name: str
    environment: str
    has_first_run: bool
    last_success: float | None
    health: str


def shared(answer: Callable[[SharedStatus], HttpResponse]) -> Callable[..., HttpResponse]:
    """Makes a view of `answer`, which never sees the request and so knows of no user."""

    @login_not_required
    @require_safe
    @never_cache
    @xframe_options_exempt
    @wraps(answer)
    def view(request: HttpRequest, secret: str) -> HttpResponse:
        now = timezone.now()
        try:
            status = _read(secret, now)
            response = answer(status) if status else _html("status/gone.html", {}, 404)
        except Error:
            response = answer(SharedStatus(now))
        for name, value in _HEADERS.items():
            response[name] = value
        return response

    return view


def _read(secret: str, now: datetime) -> SharedStatus | None:
    link = link_with_secret(secret)
    if link is None or not works(link):
        return None
    is_stale = verdicts_are_stale(now)
    return SharedStatus(now, link, service_statuses(services_shown_by(link), is_stale), is_stale)


@shared
def status_page(status: SharedStatus) -> HttpResponse:
    link, counts = status.link, status.counts
    context = {"status": status, "counts": counts, "words": WORDS[status.health]}
    if link and status.health == Health.WAITING:
        context["has_first_run"] = _tasks(link, status).filter(has_first_run=True).exists()
    if link and link.service:
        tasks = _worst_tasks(link, status)
        context |= {"tasks": tasks, "unlisted": sum(counts.values()) - len(tasks)}
    else:
        services = sorted(status.services, key=lambda one: WORST_FIRST.index(one.health))
        context |= {"services": services[:MOST_LISTED], "unlisted": len(services) - MOST_LISTED}
    response = _html("status/page.html", context, 200 if link else 503)
    response["Refresh"] = _RELOAD_SECONDS
    return response


def _tasks(link: StatusLink, status: SharedStatus) -> QuerySet[Any]:
    of_services = {"service__in": [service.id for service in status.services]}
    tasks = Access.of_team(link.team).visible(Task.objects.filter(**of_services))
    return tasks.annotate(**LATEST_RUN)


def _worst_tasks(link: StatusLink, status: SharedStatus) -> list[ListedTask]:
    columns = _tasks(link, status).values_list(
        "name", "service__environment", "has_first_run", "latest_success"
    )
    found: list[ListedTask] = []
    for health in JUDGED:
        shown = shown_health(health, "", status.is_stale)[0]
        rows = columns.filter(health=health).order_by("name", "id")[: MOST_LISTED - len(found)]
        found += [ListedTask._make((*row, shown)) for row in rows]
    return found


@shared
def svg_badge(status: SharedStatus) -> HttpResponse:
    """It answers 200 even with no database, because image proxies show no other answer."""
    badge = Badge.of(status.title, status.health)
    image = render_to_string("status/badge.svg", {"badge": badge, **badge.layout})
    return HttpResponse(image, "image/svg+xml; charset=utf-8")


@shared
def json_badge(status: SharedStatus) -> HttpResponse:
    badge = Badge.of(status.title, status.health)
    return JsonResponse(
        {
            "label": status.title,
            "status": status.health.value,
            "message": badge.message,
            "color": badge.colour,
            "blind": status.is_blind,
            "tasks": status.counts,
            "as_of": iso(status.now),
        }
    )


def _html(template: str, context: dict[str, object], code: int) -> HttpResponse:
    return HttpResponse(render_to_string(template, context), status=code)
