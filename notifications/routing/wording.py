"""The words of announcements and notices, written for someone who has just been woken."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.conf import settings

from issues.models import Issue, Notice, Status
from issues.shapes import issue_json
from notifications.causes.messages import Draft
from notifications.causes.reading import Problem
from notifications.channels.kinds import kind_of
from notifications.channels.message import Item, Message, incident_of, one_line
from notifications.delivery.composition import NAME_IN_TITLE, Part, clip, with_severity
from notifications.models import Channel
from notifications.routing.flapping import STEADY_FOR
from notifications.routing.news import IN_HINDSIGHT, Announcement, News
from notifications.routing.policy import RANK
from truant.catalog.models import Service, Severity
from truant.judge.durations import duration_in_words
from truant.judge.endings import Reason
from truant.judge.facts import DEFAULT_ENVIRONMENT
from truant.judge.kinds import Kind
from truant.judge.times import iso
from truant.wording import first_few

_LABELS = {
    News.OPENED: "{kind}",
    News.REOPENED: "{kind} again",
    News.FLAPPING: "{kind} and flapping",
    News.WOKE: "{kind}, snooze over",
    News.WORSENED: "{kind}, now worse",
    News.REMINDED: "Reminder, {lower}",
    News.ACKNOWLEDGED: "Acknowledged by {by}",
    News.UNACKNOWLEDGED: "{kind}, no longer acknowledged",
    News.CAME_AND_WENT: "{went_wrong} and recovered",
    News.MEANWHILE: "{went_wrong} and recovered in another lane",
    News.RESOLVED: "Resolved",
    News.IGNORED: "Ignored",
    News.MOVED: "No longer this team's",
}
_MOST_FOLDED_NAMED = 3
_ACTIONS = {
    News.FLAPPING: News.REOPENED,
    News.WORSENED: News.REOPENED,
    News.MEANWHILE: News.REOPENED,
    News.ENDED: News.RESOLVED,
    News.CAME_AND_WENT: News.RESOLVED,
}


def service_in_words(name: str, environment: str) -> str:
    return name if environment == DEFAULT_ENVIRONMENT else f"{name} ({environment})"


def team_in_words(service: Service) -> str:
    return one_line(service.team.name) if service.team else ""


def recovery_in_words(issue: Issue, now: datetime) -> str:
    lasted = duration_in_words(((issue.ended_at or now) - issue.since).total_seconds())
    return f"The problem ({Kind(issue.kind).label.lower()}) is over; it lasted {lasted}"


def subject_of(issue: Issue, longest: int | None = None) -> str:
    service = clip(service_in_words(*issue.service.key), longest)
    return f"{clip(issue.task.name, longest)} in {service}" if issue.task else service


def draft(channel: Channel, told: Sequence[Announcement], now: datetime) -> Draft:
    """Put announcements into words. They stay as they are, however long the message waits."""
    with_events = kind_of(channel).with_events
    parts = [_describe(one, now, with_events) for one in told]
    return Draft(channel, parts, [_problem(one, now) for one in told])


def _problem(one: Announcement, now: datetime) -> Problem | None:
    if not (one.news.is_problem or one.news is News.CAME_AND_WENT):
        return None
    # With `seen`, the issue is a copy from the moment of its history entry.
    as_of = one.issue.changed_at if one.seen else one.issue.cleared_at or now
    return Problem(one.issue, as_of, is_worse=one.news is News.WORSENED)


def _acknowledge_url(one: Announcement) -> str:
    return (
        one.issue.acknowledge_url if one.news.is_problem and not one.issue.acknowledged_by else ""
    )


def _describe(one: Announcement, now: datetime, with_event: bool) -> Part:
    issue, item = one.issue, _item(one, now)
    task = issue.task.name if issue.task else ""
    is_known = one.news in (News.REMINDED, News.ACKNOWLEDGED)
    optional = {"task": task, "team": item.team}
    filters = {
        "service": issue.service.name,
        "environment": issue.service.environment,
        "kind": issue.kind,
    }
    return Part(
        item=item,
        at=now.timestamp(),
        importance=[
            one.news.ends,
            is_known,
            RANK[one.severity],
            bool(task),
            issue.since.timestamp(),
            task,
        ],
        title=f"{item.label}: {subject_of(issue, NAME_IN_TITLE)}",
        group=_group(one),
        service=service_in_words(*issue.service.key),
        task=task,
        filters={"status": (Status.RESOLVED if one.news.ends else Status.OPEN).value, **filters},
        labels=filters | {name: text for name, text in optional.items() if text},
        thread=f"service:{issue.service_id}",
        incident=issue.fingerprint,
        closes=one.news.ends,
        acknowledged_by=_acknowledger(one),
        event=_event(one, now) if with_event else None,
    )


def notice_message(notices: Sequence[Notice], now: datetime) -> Message:
    first, *rest = sorted(notices, key=lambda notice: RANK[notice.severity])
    title = clip(first.title, 160) + (f", and {len(rest)} more" if rest else "")
    paragraphs = [first.text, *(f"{notice.title}. {notice.text}" for notice in rest)]
    return Message(
        severity=first.severity,
        title=with_severity(first.severity, title),
        url=f"{settings.SITE_URL}/",
        at=str(iso(now)),
        lead="\n\n".join(map(one_line, paragraphs)),
        thread="notices",
        incident=incident_of(first.topic),
        closes=first.severity == Severity.INFO,
    )


def _label(one: Announcement) -> str:
    kind = Kind(one.issue.kind).label
    if one.ending and one.news is not News.CAME_AND_WENT:
        return one.ending.headline(kind)
    by = clip(one.issue.acknowledged_by, NAME_IN_TITLE)
    went_wrong = "Failed" if one.issue.kind == Kind.FAILING else f"Was {kind.lower()}"
    return _LABELS[one.news].format(kind=kind, lower=kind.lower(), by=by, went_wrong=went_wrong)


def _acknowledger(one: Announcement) -> str:
    return one.issue.acknowledged_by if one.news is News.ACKNOWLEDGED else ""


def _why_escalated(one: Announcement) -> str:
    waited = f"Nobody acknowledged it within {duration_in_words(one.unanswered_for)}"
    task = one.issue.task
    if task and task.unknown_since and task.unknown_because:
        return f"{waited}. Truant cannot judge the task at the moment: {task.unknown_because}"
    return waited


def _group(one: Announcement) -> str:
    if one.news is News.REMINDED:
        return "still open"
    if one.news is News.ACKNOWLEDGED:
        return "acknowledged"
    return _label(one).lower() if one.news.ends else "problem"


def _item(one: Announcement, now: datetime) -> Item:
    issue, explanation = one.issue, one.issue.explain(now)
    seen, expected = one.seen or explanation.seen, explanation.expected
    if one.news is News.FLAPPING:
        seen += (
            ". It keeps coming back, so its changes are not announced until it has been steady "
            f"for {duration_in_words(STEADY_FOR)}"
        )
    elif meanwhile := _meanwhile(one):
        seen = f"{explanation.seen}. {meanwhile}"
    elif one.news.ends:
        seen, expected = _ending(one, now), ""
    elif one.news is News.ACKNOWLEDGED:
        seen, expected = f"The problem ({Kind(issue.kind).label.lower()}) still holds. {seen}", ""
    if one.news.is_problem and issue.acknowledged_by:
        seen += f". Acknowledged by {issue.acknowledged_by}"
    if one.news.is_problem and one.folded:
        seen += f". {_also_explains(one.folded)}"
    if one.unanswered_for:
        seen += f". {_why_escalated(one)}"
    return Item(
        severity=one.severity,
        label=_label(one),
        subject=subject_of(issue),
        seen=one_line(seen),
        url=issue.url,
        expected=one_line(expected),
        runbook="" if one.news is News.MOVED else one_line(issue.runbook),
        acknowledge_url=_acknowledge_url(one),
        team="" if one.news is News.MOVED else team_in_words(issue.service),
    )


def _also_explains(folded: Sequence[Issue]) -> str:
    def name(issue: Issue) -> str:
        return f"{subject_of(issue, NAME_IN_TITLE)} ({Kind(issue.kind).label.lower()})"

    return f"Held up by it: {first_few(folded, _MOST_FOLDED_NAMED, name)}"


def _meanwhile(one: Announcement) -> str:
    """Which other lane failed and recovered, if that is the news."""
    entry = one.news is News.MEANWHILE and one.issue.history.filter(in_hindsight=True).last()
    return entry.note if entry else ""


def _ending(one: Announcement, now: datetime) -> str:
    if one.news is News.MOVED:
        return "This channel's team does not own the service, so the problem may still hold"
    if one.ending is None:
        return (
            "It failed and has recovered"
            if one.news is News.CAME_AND_WENT
            else f"It was {one.news} in Truant"
        )
    if one.ending.reason is Reason.RECOVERED and one.news is News.ENDED:
        return recovery_in_words(one.issue, now)
    return one.ending.note or _label(one)


def _event(one: Announcement, now: datetime) -> dict[str, Any]:
    action, ending = _ACTIONS.get(one.news, one.news), one.ending
    reason = ending.reason if ending else one.news if action is not one.news else None
    return {
        "action": action.value,
        "reason": reason and reason.value,
        "by": (ending and ending.by) or _acknowledger(one) or None,
        "note": (ending and ending.note) or _meanwhile(one) or None,
        "in_hindsight": one.news in IN_HINDSIGHT,
        "severity": one.severity,
        "acknowledge_url": _acknowledge_url(one) or None,
        "cause": None,
        "issue": issue_json(one.issue, now) | ({"summary": one.seen} if one.seen else {}),
    }
