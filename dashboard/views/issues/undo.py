"""The Undo button, which every page shows for the user's latest action on issues."""

from datetime import datetime

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.server.gate import access_of, gated
from dashboard.views.guards import posted_id, refuse, submitted, way_back
from dashboard.views.issues.carrying_out import carry_out
from issues.events import Triage
from issues.models import Action, Issue, UndoableAction
from issues.transition import Refused
from issues.undo import reversals_of, undo, undoable_by
from truant.accounts.models import Role
from truant.db.bulk import among
from truant.wording import counted


@gated
@submitted
def take_back(request: HttpRequest) -> HttpResponse:
    """`ticket` names the action. With `acknowledge`, its issues are acknowledged instead."""
    if not access_of(request).may_somewhere(Role.RESPONDER):
        raise PermissionDenied
    now, pk = timezone.now(), posted_id(request, "ticket")
    if not (action := undoable_by(request.user.pk, now).filter(pk=pk).first()):
        return refuse(request, 409, "It is too late to undo that. Change it by hand instead.")
    try:
        _take_back(request, action, now)
    except Refused as refusal:
        # Otherwise the button would go on offering it, and never reach the actions before it.
        action.delete()
        return refuse(request, 409, str(refusal))
    return redirect(way_back(request))


@transaction.atomic
def _take_back(request: HttpRequest, action: UndoableAction, now: datetime) -> None:
    by, reversals = request.user.get_username(), reversals_of(action)
    # Since the action, the user may have lost a role, or a service its team.
    issues = access_of(request).rows(Issue.objects.filter(among("pk", reversals)), Role.RESPONDER)
    if issues.count() < len(reversals):
        raise Refused("You may not change these issues, so nothing was undone.")
    is_first_time = undo(action, by, now)
    if "acknowledge" not in request.POST:
        messages.success(request, f"Put {counted(len(reversals), 'issue')} back: {action.subjects}")
    elif is_first_time:
        episodes = {pk: reversal.episode for pk, reversal in reversals.items()}
        carry_out(request, Triage(Action.ACKNOWLEDGED, by), issues, episodes, {}, now)
