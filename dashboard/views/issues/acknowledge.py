"""The page that a message links to, on which one tap acknowledges an issue.

Mail scanners and chat previews fetch links, so only a POST changes anything.
"""

from contextlib import suppress

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from dashboard.server.gate import find, gated
from issues import ledger
from issues.aspects import stamp_of
from issues.events import Triage
from issues.freshness import judged_until
from issues.models import Action, Issue
from issues.shapes import RELATED
from issues.transition import Refused
from notifications.causes.reading import Problem, read_causes
from truant.accounts.models import Role


@gated
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def acknowledge_page(request: HttpRequest, pk: int, episode: int) -> HttpResponse:
    now = timezone.now()
    issue = find(request, Issue.objects.select_related(*RELATED), pk, Role.RESPONDER)
    if request.method == "POST":
        action = Action.UNACKNOWLEDGED if "take_back" in request.POST else Action.ACKNOWLEDGED
        stamps = {pk: request.POST["take_back"]} if "take_back" in request.POST else {}
        # It is refused only if the issue has changed, and the page then shows how it stands.
        with suppress(Refused):
            ledger.triage({pk: episode}, Triage(action, request.user.get_username()), now, stamps)
        return redirect(request.path)
    context = {
        "issue": issue,
        "seen": issue.explain(now, judged_until(now)).seen,
        "run_cause": read_causes([Problem(issue, issue.cleared_at or now)])[0],
        "stamp": stamp_of(issue),
        "is_replaced": episode != issue.episode,
        "is_mine": issue.acknowledger_id == request.user.pk,
    }
    return render(request, "pages/acknowledge.html", context)
