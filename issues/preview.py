"""What saving an override would do, worked out without saving it."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from issues.models import WORST_AND_OLDEST_FIRST, Issue, Status
from truant.catalog.models import Override, Task
from truant.catalog.ownership import Owners
from truant.catalog.policy import load_policy
from truant.judge.evidence import Proposal
from truant.judge.facts import TaskKey
from truant.judge.hosts import AUTO
from truant.judge.kinds import Kind
from truant.judge.patterns import covers
from truant.judge.policy import OverrideRule, Policy


class Match(NamedTuple):
    task_id: int
    key: TaskKey
    winner: OverrideRule | None
    """The override that would apply to the task."""


@dataclass(frozen=True, slots=True)
class Preview:
    won: list[Match]
    """Tasks that the override would apply to."""
    beaten: list[Match]
    """Tasks that it matches, but for which another override takes precedence."""
    released: list[Match]
    """Tasks that it applies to now, and would not after the edit."""
    cleared: list[Issue]
    """Open issues that the next pass would resolve, going by their last evidence."""


def preview_override(override: Override, now: datetime) -> Preview:
    """`override` is either a stored one with unsaved edits, or a new one to be listed last."""
    before, rule = load_policy(), override.rule
    rules = [rule if other.id == rule.id else other for other in before.overrides]
    rules = rules if rule in rules else [*rules, rule]
    team_of = Owners.load().team_id_of if rule.team else before.team_of
    after = Policy(asdict(before.defaults), rules, team_of)
    tasks, issues = Task.objects.filter(retired_at=None), Issue.objects.all()
    versions = [rule, *(other for other in before.overrides if other.id == rule.id)]
    if all(teams := [version.team for version in versions]):
        # A team's admin sees this, so it must not even look at another team's services.
        tasks = tasks.filter(service__team__in=teams)
        issues = issues.filter(service__team__in=teams)
    names = [version.task for version in versions]
    if "*" not in "".join(names):
        tasks = tasks.filter(name__in=names)
        issues = issues.filter(task__in=list(tasks.values_list("pk", flat=True)))
    preview = Preview([], [], [], _cleared(issues, before, after, now))
    columns = ("id", "service__name", "service__environment", "name", "is_queue")
    for pk, *parts in tasks.values_list(*columns).order_by("name", "id"):
        key = TaskKey(*parts)
        match = Match(pk, key, after.for_task(key).override)
        fits = covers(rule.task, rule.service, rule.environment, key)
        if match.winner and match.winner.id == rule.id:
            preview.won.append(match)
        elif fits and rule.team in (None, after.team_of(key.service)):
            preview.beaten.append(match)
        elif (winner := before.for_task(key).override) and winner.id == rule.id:
            preview.released.append(match)
    return preview


def _cleared(issues: QuerySet[Issue], before: Policy, after: Policy, now: datetime) -> list[Issue]:
    issues = issues.filter(status=Status.OPEN, holds=True).select_related("service", "task")
    return [
        issue
        for issue in issues.order_by(*WORST_AND_OLDEST_FIRST)
        if _would_clear(issue, before, after, now.timestamp())
    ]


def _would_clear(issue: Issue, before: Policy, after: Policy, now: float) -> bool:
    if issue.task is None:
        key = issue.service.key
        proposal = Proposal(after.for_service(key), before.for_service(key), now)
        return not issue.evidence.holds_under(proposal)
    task = TaskKey(*issue.service.key, issue.task.name, issue.task.is_queue)
    old, new = (policy.for_task(task, issue.task.own_thresholds) for policy in (before, after))
    proposal = Proposal(new.thresholds, old.thresholds, now, new.explicit, issue.anchors)
    if new.hosts not in (old.hosts, AUTO) and issue.kind == Kind.MISSED:
        lanes = issue.details.get("lanes", [])
        if lanes and all("host" in one and one["host"] not in new.listed_hosts for one in lanes):
            return True
    return old != new and not (new.enabled and issue.evidence.holds_under(proposal))
