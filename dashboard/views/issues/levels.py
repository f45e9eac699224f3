"""Accepting a new level, from the page of an `unusual` issue."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.server.gate import actor_of, find, gated
from dashboard.views.guards import submitted
from issues.models import Issue
from scanner.levels import NothingToAccept, accept_level
from truant.accounts.models import Role
from truant.judge.kinds import Kind
from truant.wording import first_few

_LEVELS_NAMED = 3


@gated
@submitted
def accept(request: HttpRequest, pk: int) -> HttpResponse:
    issue = find(request, Issue.objects.select_related("service", "task"), pk, Role.RESPONDER)
    try:
        if issue.kind != Kind.UNUSUAL or issue.task is None:
            raise NothingToAccept("Only an unusual run has a level to accept.")
        shown = request.POST.get("shown", "")
        accepted = accept_level(issue.task, timezone.now(), actor_of(request), shown)
    except NothingToAccept as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, f"Accepted {first_few(accepted, _LEVELS_NAMED)}.")
    return redirect(issue.get_absolute_url())
