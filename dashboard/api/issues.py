"""Listing issues and triaging them."""

from datetime import datetime, timedelta
from typing import Literal

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.api.frame.answers import Page, encoded, page
from dashboard.api.frame.auth import ResponderToken
from dashboard.api.frame.paging import LongTextListing, ServiceListing
from dashboard.api.frame.rows import find
from dashboard.api.frame.values import Duration, Moment, Name, Shape, Text
from dashboard.server.gate import access_of
from issues import ledger
from issues.events import Triage
from issues.freshness import judged_until
from issues.models import ISSUE_SEARCH_FIELDS, WORST_AND_OLDEST_FIRST, Action, Issue
from issues.owners import Person, assignee_named, owned_by
from issues.shapes import (
    RELATED,
    Entry,
    IssueShape,
    IssueWithHistory,
    issue_json,
    issue_with_history_json,
)
from issues.transition import Refused
from truant.accounts.models import Role
from truant.catalog.models import Severity
from truant.catalog.registry import SERVICE_PATHS
from truant.catalog.tags import tagged
from truant.db.search import holding_words
from truant.judge.kinds import Kind

router = Router(tags=["issues"])
_PATHS = SERVICE_PATHS | {
    "task": "task__name",
    "kind": "kind",
    "severity": "severity",
    "holds": "holds",
}


class IssueListing(ServiceListing):
    status: Literal["open", "snoozed", "ignored", "resolved", "all"] = "open"
    task: Name = ""
    kind: Kind | None = None
    severity: Severity | None = None
    holds: bool | None = None
    tag: Name = ""
    q: Name = ""
    """Words that must all occur in its error, or its task's name, service, tags or description."""
    owner: Name = ""
    """Who acknowledged it or is assigned it: `mine`, `nobody` or a username."""


class Decision(Shape):
    note: Text | None = None
    episode: int | None = Field(default=None, ge=1, lt=2**31)
    """The episode that you saw. If the problem has happened again since, the answer is 409."""


class Snooze(Decision):
    until: Moment | None = None
    duration: Duration | None = Field(default=None, alias="for")


class Assignment(Decision):
    to: Name
    """A username."""


_NO_DECISION, _NO_SNOOZE = Decision(), Snooze()


@router.get("", response=Page[IssueShape])
def list_issues(request: HttpRequest, query: Query[IssueListing]) -> HttpResponse:
    """The worst and oldest first; with `status=all`, in order of id."""
    access = access_of(request)
    issues = access.visible(Issue.objects.filter(**query.lookups(_PATHS))).order_by("id")
    issues = issues.filter(tagged(query.tag, "task__tags"))
    issues = issues.filter(holding_words(query.q, ISSUE_SEARCH_FIELDS))
    # A join would decode each team's lists once for every row.
    issues = issues.select_related("service", "task", "assignee")
    issues = issues.prefetch_related("service__team", "folded_under__service")
    if query.owner:
        try:
            issues = issues.filter(owned_by(query.owner, request.user.get_username(), access))
        except ValueError as error:
            raise HttpError(422, str(error)) from error
    if query.status != "all":
        issues = issues.filter(status=query.status).order_by(*WORST_AND_OLDEST_FIRST)
    now = timezone.now()
    until = judged_until(now)
    rows = [issue_json(one, now, access, until) for one in issues[query.window]]
    return page(rows, issues.count())


@router.get("/{int:id}", response=IssueWithHistory)
def get_issue(request: HttpRequest, id: int) -> HttpResponse:
    return _answer(request, id, timezone.now())


@router.get("/{int:id}/history", response=Page[Entry])
def list_history(request: HttpRequest, id: int, query: Query[LongTextListing]) -> HttpResponse:
    """All of an issue's history, the oldest first."""
    history = _find(request, id).history.all()
    return page([Entry.dump(entry) for entry in history[query.window]], history.count())


def _add_action(verb: str, action: Action) -> None:
    @router.post(
        f"/{{int:id}}/{verb}",
        response=IssueWithHistory,
        auth=ResponderToken(),
        operation_id=f"{verb}_issue",
        url_name=f"{verb}_issue",
        summary=verb.title(),
    )
    def act(request: HttpRequest, id: int, body: Decision = _NO_DECISION) -> HttpResponse:
        return _triage(request, id, action, body)


_add_action("resolve", Action.RESOLVED)
_add_action("ignore", Action.IGNORED)
_add_action("reopen", Action.REOPENED)
_add_action("comment", Action.COMMENTED)
_add_action("acknowledge", Action.ACKNOWLEDGED)
_add_action("unacknowledge", Action.UNACKNOWLEDGED)
_add_action("unassign", Action.UNASSIGNED)


@router.post("/{int:id}/assign", response=IssueWithHistory, auth=ResponderToken())
def assign_issue(request: HttpRequest, id: int, body: Assignment) -> HttpResponse:
    access = access_of(request)
    _find(request, id, Role.RESPONDER)
    try:
        assignee = assignee_named(body.to, access.visible(Issue.objects.filter(pk=id)), access)
    except ValueError as error:
        raise HttpError(422, str(error)) from error
    return _triage(request, id, Action.ASSIGNED, body, owner=assignee)


@router.post("/{int:id}/snooze", response=IssueWithHistory, auth=ResponderToken())
def snooze_issue(request: HttpRequest, id: int, body: Snooze = _NO_SNOOZE) -> HttpResponse:
    _find(request, id, Role.RESPONDER)
    if (body.until is None) == (body.duration is None):
        raise HttpError(422, 'Give either "for", such as "4h", or "until", a time.')
    until = body.until or timezone.now() + timedelta(seconds=body.duration or 0)
    return _triage(request, id, Action.SNOOZED, body, until)


def _find(request: HttpRequest, pk: int, role: Role = Role.VIEWER) -> Issue:
    return find(request, Issue.objects.select_related(*RELATED), pk, role)


def _triage(
    request: HttpRequest,
    pk: int,
    action: Action,
    body: Decision,
    until: datetime | None = None,
    owner: Person | None = None,
) -> HttpResponse:
    now = timezone.now()
    triage = Triage(action, request.user.get_username(), body.note or "", until, owner=owner)
    _find(request, pk, Role.RESPONDER)
    try:
        ledger.triage({pk: body.episode}, triage, now)
    except Refused as refusal:
        replaced = body.episode not in (_find(request, pk).episode, None)
        raise HttpError(409 if replaced else 422, str(refusal)) from refusal
    return _answer(request, pk, now)


def _answer(request: HttpRequest, pk: int, now: datetime) -> HttpResponse:
    return encoded(issue_with_history_json(_find(request, pk), now, access=access_of(request)))
