"""The form through which any page acknowledges, assigns, resolves or otherwise triages issues."""

import re
from collections.abc import Mapping
from datetime import datetime

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from dashboard.server.gate import access_of, gated
from dashboard.templatetags.formats import minute
from dashboard.templatetags.triage import subject
from dashboard.views.guards import submitted, way_back
from dashboard.views.issues.snoozing import snooze_end
from issues.aspects import STAMP_PATTERN
from issues.events import Triage
from issues.models import Action, Issue, UndoableAction
from issues.outcomes import outcome
from issues.owners import assignee_named, usernames
from issues.transition import Refused
from issues.undo import act, remember
from truant.accounts.access import users_who_see
from truant.accounts.models import Role
from truant.db.bulk import among
from truant.wording import counted, first_few

_SEEN = re.compile(rf"([0-9]{{1,18}}):([0-9]{{1,9}})(?::({STAMP_PATTERN}))?")
_ACTIONS = (
    *(Action.RESOLVED, Action.IGNORED, Action.REOPENED, Action.COMMENTED),
    *(Action.ACKNOWLEDGED, Action.UNACKNOWLEDGED, Action.UNASSIGNED),
)
# These silence nothing, so they are accepted even if the issue has happened again since.
_FOR_ANY_EPISODE = (Action.COMMENTED, Action.ASSIGNED, Action.UNASSIGNED)
_MOST_NAMED = 3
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


@transaction.atomic
def carry_out(
    request: HttpRequest,
    asked: Triage,
    issues: QuerySet[Issue],
    episodes: Mapping[int, int | None],
    stamps: Mapping[int, str],
    now: datetime,
) -> None:
    """What changed is told beside the Undo button, and anything else in a message."""
    reversals = act(episodes, asked, now, stamps)
    changed = {reversal.issue_id for reversal in reversals}
    if changed:
        shown = _in_order(issues.filter(among("pk", changed)))
        undoable = UndoableAction(user_id=request.user.pk, at=now, action=asked.action)
        undoable.reversals, undoable.summary = reversals, _what_changed(asked, len(changed))
        undoable.subjects = _names(shown)
        undoable.caution = _caution(shown) if asked.action == Action.RESOLVED else ""
        remember(undoable)
    elif asked.note:
        messages.success(request, "Comment added.")
    if asked.action != Action.COMMENTED and (unchanged := episodes.keys() - changed):
        # Someone who was too late must not go away believing that the issue is theirs.
        first = issues.get(pk=min(unchanged))
        others = f" {len(unchanged) - 1} more did not change." * (len(unchanged) > 1)
        messages.info(request, f"Issue {first.pk} {outcome(first, asked.action, False)}.{others}")


def _what_changed(asked: Triage, count: int) -> str:
    action = asked.action
    verb = "Took back the acknowledgement of" if action == Action.UNACKNOWLEDGED else action.label
    end = f" until {minute(asked.until)}" if asked.until else ""
    to = f" to {asked.owner.name}" if asked.owner else ""
    return f"{verb} {counted(count, 'issue')}{end}{to}."


def _caution(resolved: list[Issue]) -> str:
    """For problems that go on, and whose repeats will not reopen their issues."""
    kinds = [issue.evidence for issue in resolved if issue.holds]
    ends = {kind.resolved_until for kind in kinds if not kind.repeats_reopen}
    if not ends:
        return ""
    if len(resolved) == 1:
        return f"It stays resolved until {ends.pop()}, even if the problem goes on."
    return "A problem that simply goes on will not reopen its issue."


def _in_order(issues: QuerySet[Issue]) -> list[Issue]:
    return list(issues.select_related("task", "service").order_by("pk"))


def _names(issues: list[Issue]) -> str:
    return first_few(issues, _MOST_NAMED, subject)


def _menu_page(
    request: HttpRequest, menu: str, issues: QuerySet[Issue], error: str = ""
) -> HttpResponse:
    shown = _in_order(issues)
    context = {
        "menu": menu,
        "chosen": _chosen(request),
        "subjects": _names(shown),
        "people": usernames(users_who_see({issue.service.team_id for issue in shown})),
        "until_error": error,
        "way_back": way_back(request),
    }
    return render(request, "pages/triage_menu.html", context, status=400 if error else 200)


def refuse(request: HttpRequest, status: int, reason: str) -> HttpResponse:
    context = {"reason": reason, "way_back": way_back(request)}
    return render(request, "pages/refused.html", context, status=status)
