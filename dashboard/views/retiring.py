"""Retiring a task or a service, and bringing it back."""

from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from dashboard.server.gate import access_of, actor_of, find, gated
from dashboard.views.guards import submitted
from issues.retirement import retire_services, retire_tasks
from truant.accounts.models import Role
from truant.catalog.models import Service, Task
from truant.catalog.operations import unretire_services, unretire_tasks


@gated
@require_http_methods(["GET", "HEAD", "POST"])
def retire(request: HttpRequest, pk: int, model: type[Task] | type[Service]) -> HttpResponse:
    rows: QuerySet[Any] = access_of(request).visible(model.objects.filter(pk=pk))
    subject = find(request, rows, pk, Role.RESPONDER)
    back = subject.get_absolute_url()
    if request.method != "POST":
        context = {"subject": subject, "is_task": model is Task, "back": back}
        return render(request, "pages/retire.html", context)
    operation = retire_tasks if model is Task else retire_services
    operation(rows, timezone.now(), actor_of(request))
    messages.success(request, "Retired. It comes back if it runs again.")
    return redirect(back)


@gated
@submitted
def unretire_task(request: HttpRequest, pk: int) -> HttpResponse:
    """The task comes back, or its whole service if the form asks for that."""
    access = access_of(request)
    task = find(request, Task.objects.all(), pk, Role.RESPONDER)
    if "service" in request.POST:
        unretire_services(
            access.visible(Service.objects.filter(pk=task.service_id)),
            timezone.now(),
            actor_of(request),
        )
    unretire_tasks(access.visible(Task.objects.filter(pk=pk)), timezone.now(), actor_of(request))
    messages.success(request, "Un-retired. It is judged from its next due time.")
    return redirect(task)


@gated
@submitted
def unretire_service(request: HttpRequest, pk: int) -> HttpResponse:
    rows = access_of(request).visible(Service.objects.filter(pk=pk))
    service = find(request, rows, pk, Role.RESPONDER)
    unretire_services(rows, timezone.now(), actor_of(request))
    messages.success(request, "Un-retired. Its tasks are judged from their next due times.")
    return redirect(service)
