"""Maintenance windows: the list of those that are open or planned, opening one, and ending one."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe

from dashboard.forms.maintenance import OpenWindowForm
from dashboard.server.gate import access_of, actor_of, gated
from dashboard.views.guards import local_path, posted, posted_id, submitted, way_back
from dashboard.views.lists.paging import paginate
from dashboard.views.permissions import may_configure_somewhere
from notifications.maintenance import end_windows, next_opening, open_until, unfinished_windows
from notifications.models import MaintenanceWindow
from notifications.window_access import find_window, visible_windows
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.name_hints import unmatched_names


@dataclass(frozen=True, slots=True)
class WindowLine:
    """Drawn by `maintenance/windows.html`. It has one of the two times."""

    window: MaintenanceWindow
    open_until: float | None
    opens_at: float | None
    may_end: bool
    may_edit: bool


def window_lines(
    windows: Iterable[MaintenanceWindow], access: Access, now: datetime
) -> list[WindowLine]:
    """Of those that the user sees, the open ones, and then the planned ones as they will open."""
    lines = []
    for window in visible_windows(windows, access):
        until = open_until(window, now)
        opens_at = None if until else next_opening(window, now)
        if until or opens_at:
            may_end = bool(until) and access.may(Role.RESPONDER, window)
            may_edit = access.may(Role.ADMIN, window)
            lines.append(WindowLine(window, until, opens_at, may_end, may_edit))
    return sorted(lines, key=lambda line: (line.opens_at or 0, line.window.pk))


@gated
@require_safe
def window_list(request: HttpRequest) -> HttpResponse:
    now, access = timezone.now(), access_of(request)
    context = {
        "page": paginate(request, window_lines(unfinished_windows(now), access, now)),
        "may_open": access.may_somewhere(Role.RESPONDER),
        "may_plan": may_configure_somewhere(request, "notifications.add_maintenancewindow"),
    }
    return render(request, "maintenance/list.html", context)


@gated
@require_http_methods(["GET", "HEAD", "POST"])
def new_window(request: HttpRequest) -> HttpResponse:
    access = access_of(request)
    if not access.may_somewhere(Role.RESPONDER):
        raise PermissionDenied
    scope = {name: request.GET.get(name, "") for name in ("service", "environment", "task")}
    form = OpenWindowForm(posted(request), initial=scope, access=access, now=timezone.now())
    back = local_path((request.POST or request.GET).get("next") or "/maintenance/")
    if form.is_valid():
        try:
            window = form.open(actor_of(request))
        except ValidationError as error:
            form.add_error(None, error.messages)
        else:
            messages.success(request, f"Opened maintenance of {window.scope_in_words}.")
            for hint in unmatched_names([("Check the spelling", window)]):
                messages.warning(request, hint)
            return redirect(back)
    return render(request, "maintenance/new.html", {"form": form, "back": back})


@gated
@submitted
def end_window(request: HttpRequest) -> HttpResponse:
    access = access_of(request)
    if (window := find_window(posted_id(request, "window"), access)) is None:
        raise Http404
    access.require(Role.RESPONDER, window)
    if end_windows([window], timezone.now(), actor_of(request)):
        messages.success(request, "Ended the maintenance window.")
    else:
        messages.info(request, "That maintenance window had already ended.")
    return redirect(way_back(request))
