"""Health checks for an outside monitor. Anyone may call them, so only a token gets names."""

from datetime import datetime
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.db.models import QuerySet
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.api.frame.bearer import admit, bearer
from dashboard.server import health_failures
from dashboard.server.gate import access_of
from issues.blindness import blind_spots
from issues.freshness import scan_overdue
from issues.models import BlindSpot, Issue, Status
from notifications.delivery.stuck import stuck_deliveries
from truant.accounts.access import EVERYTHING, Access
from truant.catalog.models import Health, Service, Task
from truant.db.text import is_storable
from truant.runs import uptime


@login_not_required
@require_safe
@never_cache
def monitor(request: HttpRequest) -> JsonResponse:
    """Whether Truant itself is doing its job."""
    now = timezone.now()
    try:
        checks = {
            "the scan is overdue": scan_overdue(now),
            "a connection is down": BlindSpot.objects.exclude(store="").exists(),
            "deliveries are stuck": stuck_deliveries(now, EVERYTHING),
            "reports cannot be stored": uptime.is_stalled(now.timestamp()),
        }
        problems = [problem for problem, found in checks.items() if found]
    except Error:
        return _answer(False, health_failures.MONITOR)
    return _answer(not problems, {"ok": not problems, "problems": problems})


@login_not_required
@require_safe
@never_cache
def schedule(request: HttpRequest) -> JsonResponse:
    """Whether the tasks are doing theirs, as far as Truant can see."""
    now = timezone.now()
    service = request.GET.get("service", "")
    if not is_storable(service):
        return JsonResponse({"detail": "service: holds a NUL character"}, status=400)
    try:
        token = bearer(request) or admit(request, request.GET.get("token", ""))
        # Without a token the answer is only a yes or a no. For a stranger it covers everything.
        access = access_of(request) if token or request.user.is_authenticated else EVERYTHING
        problems = access.visible(Issue.objects.filter(status=Status.OPEN, holds=True))
        if service:
            problems = problems.filter(service__name=service)
        blind = _blind(service, now, access)
        if not token:
            ok = not blind and not problems.exists()
            return _answer(ok, {"ok": ok})
        stale = _stale(problems, now)
    except Error:
        return _answer(False, health_failures.SCHEDULE)
    return _answer(not stale and not blind, {"stale": stale} | ({"blind": blind} if blind else {}))


def _answer(ok: bool, body: dict[str, Any]) -> JsonResponse:
    return JsonResponse(body, status=200 if ok else 503)


def _blind(service: str, now: datetime, access: Access) -> list[str]:
    spots = blind_spots(now, access=access)
    if not service:
        return [spot.text for spot in spots]
    ids = set(access.visible(Service.objects.filter(name=service)).values_list("pk", flat=True))
    texts = [spot.text for spot in spots if spot.service_id in {None, *ids}]
    # A misspelt name must not read as healthy for ever.
    judged = access.visible(Task.objects.filter(service__in=ids)).exclude(
        health__in=[Health.RETIRED, Health.DISABLED]
    )
    return texts if judged.exists() else [*texts, "Truant watches no task of this service."]


def _stale(problems: QuerySet[Issue], now: datetime) -> dict[str, int | str]:
    """Seconds since each task's last success, or since a service's last tick."""
    stale: dict[str, int | str] = {}
    for service, environment, task, succeeded, ticked in problems.values_list(
        "service__name",
        "service__environment",
        "task__name",
        "task__last_success",
        "service__last_tick",
    ):
        name, last = (f"/{task}", succeeded) if task else ("", ticked)
        age = "never" if last is None else max(0, int(now.timestamp() - last))
        stale[f"{service}/{environment}{name}"] = age
    return dict(sorted(stale.items()))
