"""Controls for setting up tasks. Each draws nothing for a user who may not use it."""

from typing import Any
from urllib.parse import urlencode

from django import template

from dashboard.views.guards import ADD_TASK, CHANGE_TASK, may_configure, may_configure_somewhere
from dashboard.views.tasks.connect import job_setup
from truant.catalog.models import WITHOUT_METRICS, Service, Task

register = template.Library()


@register.inclusion_tag("parts/add_task_button.html", takes_context=True)
def add_task_button(
    context: Any, service: Service | None = None, label: str = "Add a task", primary: bool = False
) -> dict[str, Any]:
    url = "/tasks/new/"
    if service is None:
        may_add = may_configure_somewhere(context.request, ADD_TASK)
    else:
        may_add = may_configure(context.request, ADD_TASK, service)
        url += "?" + urlencode({"service": service.name, "environment": service.environment})
    return {"url": url if may_add else "", "label": label, "primary": primary}


@register.inclusion_tag("tasks/job_setup_panel.html", takes_context=True)
def job_setup_panel(context: Any, task: Task) -> dict[str, Any]:
    if task.is_queue or not may_configure(context.request, CHANGE_TASK, task.service):
        return {}
    awaits_its_job = task.last_start is None and task.sources in WITHOUT_METRICS
    return {"task": task, "setup": job_setup(context.request, task), "is_open": awaits_its_job}
