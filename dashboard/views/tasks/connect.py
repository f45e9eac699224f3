"""A task's ping URL and the lines to paste. Only those who may edit the task see them."""

from typing import Any
from uuid import uuid4

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from dashboard.forms.tasks import JobLinesForm
from dashboard.server.gate import actor_of, gated
from dashboard.views.guards import posted
from dashboard.views.permissions import ADD_KEY, ADD_TASK, CHANGE_TASK, may_configure
from dashboard.views.report_keys import create_key_for
from dashboard.views.site_address import site_address
from dashboard.views.tasks.configuring import find_to_configure
from dashboard.views.tasks.figures import past_figures
from provisioning.importers.crontab import MAX_COMMAND_BYTES
from provisioning.job_lines import EXAMPLE_COMMAND, job_lines
from truant.catalog.models import WITHOUT_METRICS, Task, WithoutKeyword
from truant.catalog.operations import save_tasks


@gated
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def connect_page(request: HttpRequest, pk: int) -> HttpResponse:
    """The form is posted even to redraw the lines, which keeps its secrets out of access logs."""
    task = find_to_configure(request, pk, CHANGE_TASK)
    if task.is_queue:
        raise Http404
    typed, wanted = posted(request), request.POST.get("create")
    if wanted == "url" and not task.uuid:
        task.uuid = uuid4()
        save_tasks([task], timezone.now(), actor_of(request))
    elif wanted == "key":
        if not may_configure(request, ADD_KEY, task.service):
            raise PermissionDenied
        typed = request.POST.copy()
        typed["key"] = create_key_for(request, task.service.name)
    context = {
        "task": task,
        "last_run": past_figures([task.pk], scan_is_overdue=False)[task.pk].latest_start,
        "setup": job_setup(request, task, typed),
        "may_add_tasks": may_configure(request, ADD_TASK, task.service),
        "key_is_new": wanted == "key",
    }
    return render(request, "tasks/connect.html", context)


def job_setup(request: HttpRequest, task: Task, typed: Any = None) -> dict[str, Any]:
    """What tasks/job_setup.html shows. Empty for a user who may not see it."""
    if task.is_queue or not may_configure(request, CHANGE_TASK, task.service):
        return {}
    form = JobLinesForm(typed, service=task.service.name)
    form.fields["command"].widget.attrs["placeholder"] = EXAMPLE_COMMAND
    form.full_clean()
    valid = getattr(form, "cleaned_data", {})
    lines = job_lines(task, site_address(request), **valid)
    longest = max(len(line.encode()) for line in (lines.with_curl, lines.with_client))
    return {
        "form": form,
        "lines": lines,
        "awaits_its_job": task.last_start is None and task.sources in WITHOUT_METRICS,
        "has_key": bool(valid.get("key")),
        "is_too_long": longest > MAX_COMMAND_BYTES,
        "needs_keywords": task.without_keyword != WithoutKeyword.URL,
        "site_url": site_address(request),
        "may_create_key": may_configure(request, ADD_KEY, task.service),
    }
