"""A ledger shared by two teams. Every name and text of the second team holds `MARKER`."""

from datetime import timedelta

from issues import ledger
from issues.events import Triage
from issues.models import Action, BlindSpot, Issue
from issues.spots import UNKNOWN, topic_of
from notifications.models import (
    Channel,
    Delivery,
    DigestSettings,
    MaintenanceWindow,
    Mention,
    Rule,
)
from scanner.models import Connection
from tests.factories import NOON, TaskFactory, TeamFactory, UserFactory, member_of, open_issue
from tests.support.reported_runs import report, report_run
from truant.actors import TRUANT
from truant.catalog.keys import issue_key
from truant.catalog.models import Health, Override, ReportKey, Service, StatusLink, Task
from truant.catalog.status_links import issue_link
from truant.db.models import Lease
from truant.judge.kinds import Kind
from truant.runs.models import Attempt, CostTotal, Lane, RefusedReports

MARKER = "classified"
HOUR_AGO = NOON - timedelta(hours=1)


def add_team(name):
    """A team with one of every kind of row, all called `name`. Returns their ids by URL word."""
    team = TeamFactory(name=name, services=[name, f"{name}-*"])
    member_of(team, "responder", UserFactory(username=name))
    at = HOUR_AGO.timestamp()
    names = {"service": name, "task": name, "environment": name}
    labels = dict.fromkeys(["host", "partition", "cost_center", "component"], name) | names
    report_run(name, at, "failed", error=name, usage={name: 1}, **labels)
    report_run(f"{name}-2", at, None, **labels)
    Attempt.objects.filter(run_id=f"{name}-2").update(committed_at=at)
    task = Task.objects.get(name=name)
    service = task.service
    Lane.objects.create(task=task, kind="host", name=name, expected_since=at)
    CostTotal.objects.create(task=task, day=at // 86_400, retry=False, attempts=1, amount=1)
    TaskFactory(service=service, name=f"{name}-left", unlisted_since=at)

    issue = open_issue(task, Kind.OVERRUNNING)
    ledger.triage({issue.pk: None}, Triage(Action.ACKNOWLEDGED, name, note=name), NOON)
    for kind, action in [(Kind.FAILING, Action.IGNORED), (Kind.MISSED, Action.RESOLVED)]:
        ledger.triage({open_issue(task, kind).pk: None}, Triage(action, name), NOON)
    open_issue(service, Kind.SCHEDULER_STOPPED)
    RefusedReports.objects.create(
        service=name, service_is_full=False, first_at=at, last_at=at, reason=name
    )
    BlindSpot.objects.create(topic=f"refused:{name}", text=name, since=HOUR_AGO, service=service)

    issue_key(key := ReportKey(service=name, team=team), NOON, TRUANT)
    issue_link(link := StatusLink(team=team), NOON, TRUANT)
    override = Override.objects.create(task="*", team=team, runbook=f"https://example.com/{name}")
    DigestSettings.objects.create(team=team, to=[f"{name}@example.com"])
    channel = Channel.objects.create(name=name, kind="email", to=["a@example.com"], team=team)
    rule = Rule.objects.create(name=name, team=team)
    rule.channels.add(channel)
    add_stuck_delivery(channel, issue)
    window = add_window(name=name, service="*", team=team)
    run = Attempt.objects.filter(task=task).first()
    rows = {"issues": issue, "tasks": task, "services": service, "runs": run, "maintenance": window}
    rows |= {"keys": key, "overrides": override, "channels": channel, "rules": rule, "teams": team}
    rows["status"] = link
    return {word: row.pk for word, row in rows.items()}


def add_rows_of_the_instance(name):
    """What belongs to no team, and concerns only the team `name` or a service with no team."""
    channel = Channel.objects.create(name=f"{name}-shared", kind="email", to=["b@example.com"])
    Rule.objects.create(name=f"{name}-shared", service=name).channels.add(channel)
    add_stuck_delivery(channel, Issue.objects.filter(service__name=name).first())
    for scope in ({"service": name}, {"task": name}, {"service": "*", "environment": name}):
        add_window(**scope)
    Override.objects.create(task=name)
    Connection.objects.create(name=name, url="http://127.0.0.1:1")
    BlindSpot.objects.create(topic="connection:1", text=name, since=HOUR_AGO, store=name)
    because = f"connection {name} is down"
    BlindSpot.objects.create(topic=topic_of(UNKNOWN, (because, None)), text=name, since=HOUR_AGO)
    unknown = {"health": Health.UNKNOWN, "unknown_since": 1, "unknown_because": because}
    TaskFactory(service=Service.objects.get(name=name), name=f"{name}-unknown", **unknown)
    report("1", "failed", HOUR_AGO.timestamp(), task=f"{name}-stray", service=f"no-{name}")
    open_issue(Task.objects.get(name=f"{name}-stray"))
    Lease.objects.filter(name="scan").update(error=name, succeeded=1)


def add_window(**fields):
    return MaintenanceWindow.objects.create(start=HOUR_AGO, end=NOON + timedelta(hours=1), **fields)


def add_stuck_delivery(channel, issue, error=""):
    times = dict.fromkeys(["created_at", "queued_at", "next_attempt_at"], HOUR_AGO)
    message = {"items": [], "events": []}
    delivery = Delivery.objects.create(channel=channel, message=message, error=error, **times)
    Mention.objects.create(delivery=delivery, issue=issue, news="opened")
