"""The page of a service in one environment."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.server.gate import access_of, find, gated
from dashboard.views.lists.filters import ServiceTaskFilter
from dashboard.views.maintenance import window_lines
from dashboard.views.permissions import ADD_TASK, may_configure
from dashboard.views.services.summaries import summaries_of
from dashboard.views.tasks.task_list import task_table
from issues.freshness import judged_until
from issues.models import BlindSpot, Issue, Status
from notifications.maintenance import unfinished_windows
from notifications.routing.listeners import listeners_of
from truant.accounts.models import Role
from truant.catalog.models import Service, Task

MOST_ISSUES = 10
MOST_ENVIRONMENTS = 12
MOST_LINES = 5
"""Of blind spots, and of heartbeats."""


@gated
@require_safe
def service_page(request: HttpRequest, pk: int) -> HttpResponse:
    now, access = timezone.now(), access_of(request)
    service = find(request, Service.objects.select_related("team"), pk)
    others = access.visible(Service.objects.filter(name=service.name, retired_at=None))
    environments = sorted({service, *others[:MOST_ENVIRONMENTS]}, key=lambda one: one.environment)
    summaries = summaries_of(environments, access, now)
    issues = access.visible(Issue.objects.filter(service=service, status=Status.OPEN))
    worst = issues.select_related("service", "task").order_by("rank", "-since", "-id")
    until = judged_until(now)
    heartbeats = access.visible(Task.objects.filter(service=service, scheduler=True))
    spots = access.visible(BlindSpot.objects.filter(service=service))
    windows = [window for window in unfinished_windows(now) if window.reaches(service)]
    context = {
        "service": service,
        "summary": summaries[environments.index(service)],
        "environments": summaries,
        "scope": urlencode({"service": service.name, "environment": service.environment}),
        "issues": [(issue, issue.explain(now, until).seen) for issue in worst[:MOST_ISSUES]],
        "issue_count": issues.count(),
        "heartbeats": heartbeats.filter(retired_at=None).order_by("name", "id")[:MOST_LINES],
        "spots": spots.order_by("since", "id")[:MOST_LINES],
        "windows": window_lines(windows, access, now),
        "listeners": listeners_of(service, access),
        "may_respond": access.may(Role.RESPONDER, service),
        "may_add_tasks": may_configure(request, ADD_TASK, service),
        "may_route": may_configure(request, "notifications.change_channel", service),
        **task_table(request, ServiceTaskFilter(request, service)),
    }
    return render(request, "services/service.html", context)
