"""The JSON shape of an issue, shared by the command line, the API and webhooks."""

from dataclasses import field
from datetime import datetime
from typing import Annotated, Any

from issues.freshness import judged_until
from issues.models import Action, Issue, Status
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.models import Severity
from truant.judge.endings import Reason
from truant.judge.kinds import Kind
from truant.shapes import JsonShape

HISTORY_SHOWN = 100
RELATED = ("service__team", "task", "assignee")


class EndingShape(JsonShape):
    reason: Reason
    note: str
    by: str | None


class IssueShape(JsonShape):
    id: int
    fingerprint: str
    kind: Kind
    service: Annotated[str, "service.name"]
    environment: Annotated[str, "service.environment"]
    # Descriptions are metadata here, because pydantic does not pass docstrings on to a subclass.
    task: str | None = field(metadata={"description": "Null for a service's own issues."})
    team: str | None = field(metadata={"description": "The team that owns the service."})
    tags: list[str] = field(metadata={"description": "The task's."})
    description: str | None = field(metadata={"description": "The task's."})
    status: Status
    severity: Severity
    holds: bool = field(metadata={"description": "The last verdict that was not unknown."})
    episode: int
    since: datetime
    summary: str
    details: dict[str, Any]
    resolved_by: str | None
    ending: EndingShape | None = field(metadata={"description": "Why it stopped holding."})
    snoozed_until: datetime | None
    acknowledged_by: str | None = field(metadata={"description": "Who took this episode on."})
    assignee: str | None = field(metadata={"description": "A username."})
    folded_under: int | None = field(
        metadata={"description": "The id of the upstream issue that explains it, if you see that."}
    )
    runbook: str | None
    url: str


class Entry(JsonShape):
    at: datetime
    action: Action
    by: str
    note: str
    reason: str | None
    owner: str | None
    """Whom it was assigned to, or whose acknowledgement was given or taken back."""
    until: datetime | None
    """When the snooze that it began was to end."""


class IssueWithHistory(IssueShape):
    history_count: int
    history: list[Entry]
    """The newest 100 entries, the oldest of them first."""


def visible_cause(issue: Issue, access: Access | None = None) -> Issue | None:
    """The issue that it is folded under. With no `access`, only if all who see it see that too."""
    if not (cause := issue.folded_under):
        return None
    if access:
        return cause if access.may(Role.VIEWER, cause.service) else None
    return cause if issue.service.team_id in (None, cause.service.team_id) else None


def issue_json(
    issue: Issue, now: datetime, access: Access | None = None, until: datetime | None = None
) -> dict[str, Any]:
    """Load the issue with `select_related(*RELATED)`, or each costs a query.

    `until` is the value of `judged_until`.
    """
    cause = visible_cause(issue, access)
    task = issue.task
    about_task = {
        "task": task and task.name,
        "tags": task.tags if task else [],
        "description": task and task.description,
    }
    ending = EndingShape.dump(issue.ending) if issue.ended else None
    assignee = issue.assignee.username if issue.assignee else None
    summary = issue.explain(now, until).seen
    team = issue.service.team.name if issue.service.team else None
    own = {"ending": ending, "assignee": assignee, "summary": summary}
    return IssueShape.dump(issue, **about_task, **own, team=team, folded_under=cause and cause.pk)


def issue_with_history_json(
    issue: Issue, now: datetime, offset: int | None = None, access: Access | None = None
) -> dict[str, Any]:
    """With a page of its history: the newest entries, or those after the oldest `offset`."""
    if offset is None:
        entries = list(issue.history.order_by("-id")[:HISTORY_SHOWN])[::-1]
    else:
        entries = list(issue.history.all()[offset : offset + HISTORY_SHOWN])
    is_whole = not offset and len(entries) < HISTORY_SHOWN
    return issue_json(issue, now, access, judged_until(now)) | {
        "history_count": len(entries) if is_whole else issue.history.count(),
        "history": [Entry.dump(entry) for entry in entries],
    }
