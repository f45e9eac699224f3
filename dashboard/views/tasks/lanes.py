"""Forgetting a lane, from the page of its task or of an issue that names it."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.server.gate import actor_of, find, gated
from dashboard.views.guards import posted_id
from scanner.lanes.forgetting import CannotForget, forget_lanes
from truant.accounts.models import Role
from truant.catalog.models import Task
from truant.judge.lanes import LaneKind


@gated
def forget(request: HttpRequest, pk: int) -> HttpResponse:
    """Each `lane` is a kind, a colon and a name."""
    task = find(request, Task.objects.all(), pk, Role.RESPONDER)
    issue = posted_id(request, "issue")
    back = f"/issues/{issue}/" if issue else task.get_absolute_url()
    pairs = (text.partition(":") for text in request.POST.getlist("lane"))
    if wanted := [(LaneKind(kind), name) for kind, _, name in pairs if kind in list(LaneKind)]:
        try:
            lanes = forget_lanes(task, wanted, timezone.now(), actor_of(request))
        except CannotForget as refusal:
            messages.error(request, str(refusal))
        else:
            what = f"The {lanes[0]} is" if len(lanes) == 1 else f"{len(lanes):,} lanes are"
            messages.success(request, f"{what} forgotten, and no longer expected.")
    return redirect(back)
