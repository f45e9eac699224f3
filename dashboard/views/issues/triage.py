"""The form through which any page acknowledges, assigns, resolves or otherwise triages issues."""

import re

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from dashboard.server.gate import access_of, gated
from dashboard.views.guards import refuse, submitted, way_back
from dashboard.views.issues.carrying_out import carry_out, in_order, subjects_in_words
from dashboard.views.issues.snoozing import snooze_end
from issues.aspects import STAMP_PATTERN
from issues.events import Triage
from issues.models import Action, Issue
from issues.owners import assignee_named, usernames
from issues.transition import Refused
from truant.accounts.access import users_who_see
from truant.accounts.models import Role
from truant.db.bulk import among

_SEEN = re.compile(rf"([0-9]{{1,18}}):([0-9]{{1,9}})(?::({STAMP_PATTERN}))?")
_ACTIONS = (
    *(Action.RESOLVED, Action.IGNORED, Action.REOPENED, Action.COMMENTED),
    *(Action.ACKNOWLEDGED, Action.UNACKNOWLEDGED, Action.UNASSIGNED),
)
# These silence nothing, so they are accepted even if the issue has happened again since.
_FOR_ANY_EPISODE = (Action.COMMENTED, Action.ASSIGNED, Action.UNASSIGNED)
_CHOOSE = "Select at least one issue, then choose an action."


@gated
@submitted
def triage(request: HttpRequest) -> HttpResponse:
    """Each `issue` is `id:episode:stamp`, which says how the page showed it.

    `menu` asks for a page with the snooze or the assign menu, for a browser without scripts.
    """
    now, form = timezone.now(), request.POST
    chosen = _chosen(request)
    seen = [match for text in chosen if (match := _SEEN.fullmatch(text))]
    access, ids = access_of(request), {int(match[1]) for match in seen}
    issues = access.visible(Issue.objects.filter(among("pk", ids)))
    if missing := ids - set(issues.values_list("pk", flat=True)):
        return refuse(request, 404, f"There is no issue {min(missing)}.")
    if not access.may_somewhere(Role.RESPONDER) or access.rows(
        issues, Role.RESPONDER
    ).count() < len(ids):
        raise PermissionDenied
    if not seen or len(seen) < len(chosen):
        return refuse(request, 400, _CHOOSE)
    if form.get("menu") in ("snooze", "assign"):
        return _menu_page(request, form["menu"], issues)
    try:
        until = snooze_end(form["snooze"], form.get("until", ""), now) if "snooze" in form else None
    except ValueError as error:
        return _menu_page(request, "snooze", issues, str(error))
    try:
        owner = assignee_named(form["assign"], issues, access) if "assign" in form else None
    except ValueError as error:
        return refuse(request, 400, str(error))
    if not (until or owner or form.get("action") in _ACTIONS):
        return refuse(request, 400, _CHOOSE)
    action = Action.SNOOZED if until else Action.ASSIGNED if owner else Action(form["action"])
    episodes = {int(m[1]): None if action in _FOR_ANY_EPISODE else int(m[2]) for m in seen}
    stamps = {int(match[1]): match[3] for match in seen if match[3]}
    note = form.get("note", "").replace("\r\n", "\n").strip()
    asked = Triage(action, request.user.get_username(), note, until, owner=owner)
    try:
        carry_out(request, asked, issues, episodes, stamps, now)
    except Refused as refusal:
        return refuse(request, 409, str(refusal))
    return redirect(way_back(request))


def _chosen(request: HttpRequest) -> list[str]:
    """A row's own form names its issue in the address, and then nothing else counts."""
    return request.GET.getlist("only") or request.POST.getlist("issue")


def _menu_page(
    request: HttpRequest, menu: str, issues: QuerySet[Issue], error: str = ""
) -> HttpResponse:
    shown = in_order(issues)
    context = {
        "menu": menu,
        "chosen": _chosen(request),
        "subjects": subjects_in_words(shown),
        "people": usernames(users_who_see({issue.service.team_id for issue in shown})),
        "until_error": error,
        "way_back": way_back(request),
    }
    return render(request, "pages/triage_menu.html", context, status=400 if error else 200)
