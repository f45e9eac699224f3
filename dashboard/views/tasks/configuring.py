"""What the pages that change one task's settings share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest

from dashboard.forms.stale import lock_row
from dashboard.server.gate import find
from dashboard.views.guards import is_saving
from dashboard.views.permissions import (
    CHANGE_OVERRIDE,
    may_configure,
)
from truant.catalog.models import Override, Task
from truant.catalog.task_overrides import override_for_task


def find_to_configure(request: HttpRequest, pk: int, permission: str) -> Task:
    """Another team's task is 404, and one that the user may only see is 403."""
    task = find(request, Task.objects.select_related("service__team"), pk)
    if not may_configure(request, permission, task.service):
        raise PermissionDenied
    return task


@contextmanager
def locked_if_saving(request: HttpRequest, task_id: int) -> Iterator[None]:
    """Read the task and save it inside this, so that a stale form is noticed."""
    with transaction.atomic() if is_saving(request) else nullcontext():
        lock_row(Task, task_id)
        yield


def override_to_edit(request: HttpRequest, task: Task) -> Override:
    return override_for_task(task, for_instance=may_configure(request, CHANGE_OVERRIDE, None))
