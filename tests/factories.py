"""Rows for tests, and issues made the only way there is: through the ledger."""

from datetime import UTC, datetime

import factory
from django.contrib.auth.models import Group, User

from issues import ledger
from issues.events import Finding
from issues.models import Issue
from truant.accounts.models import Role
from truant.accounts.teams import save_teams
from truant.actors import TRUANT
from truant.catalog.models import Health, Service, Task, Team
from truant.catalog.ownership import Owners
from truant.db.leases import hold
from truant.judge.facts import Running, ServiceFacts, Streak, TaskFacts
from truant.judge.inputs import Input, InputFacts, Readiness, Start
from truant.judge.kinds import Kind
from truant.judge.rules import judge_inputs, judge_service, judge_task
from truant.judge.thresholds import Thresholds

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)


class ServiceFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Service
        django_get_or_create = ["name", "environment"]

    name = "shop"
    environment = "production"
    team = factory.LazyAttribute(lambda service: Owners.load().team_of(service.name))


class TeamFactory(factory.django.DjangoModelFactory):
    """`TeamFactory(name="payments", services=["pay-*"])`, before or after its services."""

    class Meta:
        model = Team

    name = factory.Sequence(lambda number: f"team-{number}")

    @classmethod
    def _create(cls, model_class, **values):
        save_teams([team := model_class(**values)], NOON, TRUANT)
        return team


class UserFactory(factory.django.DjangoModelFactory):
    """`UserFactory(role="viewer")` has an instance-wide role, and `UserFactory()` none."""

    class Meta:
        model = User
        skip_postgeneration_save = True

    username = factory.Sequence(lambda number: f"user-{number}")

    @factory.post_generation
    def role(user, create, name):
        if name:
            user.groups.add(Group.objects.get(name=name))


def member_of(team, role=Role.VIEWER, user=None):
    """Gives a user, or a new one with no other right, a role in a team. Returns the user."""
    user = user or UserFactory()
    team.refresh_from_db()
    setattr(team, Role(role).plural, [*getattr(team, Role(role).plural), user.username])
    save_teams([team], NOON, TRUANT)
    return user


class TaskFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Task

    service = factory.SubFactory(ServiceFactory)
    name = factory.Sequence(lambda number: f"task-{number}")
    health = Health.OK


def holding(kind, now, began=None):
    """The judge's verdict on a problem of this kind that began at `began`, or 2 hours ago."""
    end = now.timestamp()
    start = began.timestamp() if began else end - 7200
    streak = Streak(3, after=start - 60, first=start, latest=start)
    task = TaskFacts(
        end, start - 60, due=start, running=(Running(start),), failures=streak, skips=streak
    )
    limits = Thresholds(missed_after=0, overrun_after=0, scheduler_stopped_after=0, silent_after=0)
    limits = Thresholds() if end - start > 3600 else limits
    if kind == Kind.STALE_INPUT:
        inputs = InputFacts([Start(start, True, {"extract": Input(Readiness.FAILING)})])
        return judge_inputs(inputs, limits, end)[kind]
    service = ServiceFacts(end, last_tick=start)
    if kind == Kind.SERVICE_SILENT:
        service = ServiceFacts(start, silent_for=end - start)
    return (judge_task(task, limits) | judge_service(service, limits))[kind]


def record(findings, now, source="gauges", **extras):
    """One pass over (task or service, kind, verdict) triples. Returns its history entries."""
    events = []
    for subject, kind, verdict in findings:
        task = subject if isinstance(subject, Task) else None
        service = subject.service if task else subject
        name = task.name if task else None
        fingerprint = ledger.fingerprint(kind, service.name, service.environment, name)
        issue = Issue(fingerprint=fingerprint, kind=kind, service=service, task=task, holds=False)
        events.append((issue, Finding({source: verdict}, **extras)))
    with hold("scan", limit=60) as lease, lease.transaction():
        return ledger.record(events, now, lease.token)


def open_issue(subject=None, kind=Kind.FAILING, now=NOON, began=None, **extras):
    findings = [(subject or TaskFactory(), kind, holding(kind, now, began))]
    return Issue.objects.get(pk=record(findings, now, **extras)[0].issue_id)
