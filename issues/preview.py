"""What saving an override would do, worked out without saving it."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from catalog.models import Override, Task
from catalog.policy import load_policy
from issues.models import Issue, Status
from judge.facts import Running, ServiceFacts, Streak, TaskFacts, TaskKey
from judge.policy import OverrideRule, Policy, matches
from judge.rules import judge_service, judge_task
from judge.thresholds import Thresholds
from judge.verdicts import Kind, State


class Match(NamedTuple):
    task_id: int
    key: TaskKey
    winner: OverrideRule | None
    """The override that the task would be under."""


@dataclass(frozen=True, slots=True)
class Preview:
    won: list[Match]
    beaten: list[Match]
    """Tasks that it fits, but that another override wins."""
    released: list[Match]
    """Tasks that it wins as it is stored, and no longer would."""
    cleared: list[Issue]
    """Open issues that the next pass would resolve, going by their last evidence."""


def preview_override(override: Override, now: datetime) -> Preview:
    """`override` is new, and would be listed last, or is a stored one with unsaved changes."""
    before, rule = load_policy(), override.rule
    rules = [rule if other.id == rule.id else other for other in before.overrides]
    defaults = {name: getattr(before.defaults, name) for name in Thresholds.__slots__}
    after = Policy(defaults, rules if rule in rules else [*rules, rule])
    preview = Preview([], [], [], _cleared(before, after, now))
    columns = ("id", "service__name", "service__environment", "name", "is_queue")
    for pk, *parts in Task.objects.filter(retired_at=None).values_list(*columns).order_by("name"):
        key = TaskKey(*parts)
        match = Match(pk, key, after.for_task(key).override)
        if match.winner is rule:
            preview.won.append(match)
        elif _fits(rule, key):
            preview.beaten.append(match)
        elif (winner := before.for_task(key).override) and winner.id == rule.id:
            preview.released.append(match)
    return preview


def _fits(rule: OverrideRule, key: TaskKey) -> bool:
    in_scope = rule.service in ("", key.service) and rule.environment in ("", key.environment)
    return in_scope and matches(rule.task, key.name)


def _cleared(before: Policy, after: Policy, now: datetime) -> list[Issue]:
    cleared = []
    issues = Issue.objects.filter(status=Status.OPEN, holds=True).select_related("service", "task")
    for issue in issues.order_by("rank", "since", "pk"):
        if issue.task is None:
            old, new = (policy.for_service(issue.service.key) for policy in (before, after))
        else:
            key = TaskKey(*issue.service.key, issue.task.name, issue.task.is_queue)
            was, will = (p.for_task(key, issue.task.own_thresholds) for p in (before, after))
            if was.enabled and not will.enabled:
                cleared.append(issue)
                continue
            old, new = was.thresholds, will.thresholds
        if old != new and _would_clear(issue, old, new, now.timestamp()):
            cleared.append(issue)
    return cleared


def _would_clear(issue: Issue, old: Thresholds, new: Thresholds, now: float) -> bool:
    """Puts the issue's evidence before the judge again, under the new thresholds."""
    kind, details = Kind(issue.kind), issue.details

    def moment(name: str) -> float | None:
        return datetime.fromisoformat(details[name]).timestamp() if details.get(name) else None

    if kind is Kind.SCHEDULER_STOPPED:
        service = ServiceFacts(now, last_tick=moment("last_tick"))
        return judge_service(service, new)[kind].state is State.CLEAR
    started, deadline = moment("started_at"), moment("deadline")
    due = deadline - old.deadline if deadline and old.deadline else started
    facts = TaskFacts(
        now,
        due=moment("due_at"),
        running=(Running(started, due),) if started else (),
        failures=Streak(details.get("failures_in_a_row", 0)),
        skips=Streak(details.get("skips_in_a_row", 0)),
    )
    verdict = judge_task(facts, new).get(kind)
    return verdict is not None and verdict.state is State.CLEAR
