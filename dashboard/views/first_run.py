"""The first run: add a task, wrap a job or connect Prometheus, see it arrive, and add a channel."""

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.server.gate import access_of, gated
from dashboard.views.guards import submitted
from dashboard.views.permissions import (
    ADD_KEY,
    ADD_TASK,
    may_configure,
    may_configure_somewhere,
)
from dashboard.views.report_keys import create_key_for
from dashboard.views.site_address import site_address
from notifications.setup_gaps import setup_gaps
from scanner.models import Connection
from truant.accounts.models import Role
from truant.catalog.models import MAX_SERVICE_NAME, Task
from truant.catalog.validators import validate_printable


class KeyForm(forms.Form):
    service = forms.CharField(
        label="The service that the job belongs to",
        max_length=MAX_SERVICE_NAME,
        validators=[validate_printable],
        widget=forms.TextInput(attrs={"placeholder": "billing"}),
    )


@gated
@require_safe
def start(request: HttpRequest) -> HttpResponse:
    return _page(request)


@gated
@submitted
@never_cache
def new_key(request: HttpRequest) -> HttpResponse:
    """The key is in this answer and nowhere else, not even in the session."""
    if not may_configure_somewhere(request, ADD_KEY):
        raise PermissionDenied
    form = KeyForm(request.POST)
    if not form.is_valid():
        return _page(request, status=400, key_form=form)
    service = form.cleaned_data["service"]
    if not may_configure(request, ADD_KEY, service):
        form.add_error("service", "No team that you are an admin of owns this name.")
        return _page(request, status=400, key_form=form)
    return _page(request, key=create_key_for(request, service), key_form=form)


def _page(request: HttpRequest, status: int = 200, **context: object) -> HttpResponse:
    access = access_of(request)
    tasks = access.visible(Task.objects.select_related("service"))
    shared = {
        "is_admin": access.may_somewhere(Role.ADMIN),
        "may_create_keys": may_configure_somewhere(request, ADD_KEY),
        "may_add_tasks": may_configure_somewhere(request, ADD_TASK),
        "key_form": KeyForm(),
        "site_url": site_address(request),
        "connections": Connection.objects.all() if access.sees_everything else [],
        "newest_task": tasks.order_by("-id").first(),
        "gaps": {gap.topic: gap for gap in setup_gaps(access)},
    }
    return render(request, "pages/start.html", shared | context, status=status)
