"""The override that belongs to exactly one task, for the pages that change that task alone."""

from collections.abc import Mapping
from datetime import datetime

from truant.actors import Actor
from truant.catalog.configuration import delete_rows
from truant.catalog.models import Override, Task
from truant.catalog.override_order import save_overrides
from truant.catalog.ownership import Owners
from truant.catalog.policy import load_policy
from truant.judge.facts import TaskKey
from truant.judge.policy import OverrideRule, Policy
from truant.judge.thresholds import Value


def override_for_task(task: Task, for_instance: bool) -> Override:
    """The stored one, or else a new one that changes nothing. Edit it and call `save_overrides`.

    A new one inherits, so the task goes on following the pattern that applied to it.

    A team's override beats the instance's for the same task, and a team's admin may write only
    that one. `for_instance` says that the caller may also write the instance's.
    """
    scope = {"task": task.name, "service": task.service.name}
    scope["environment"] = task.service.environment
    team, stored = task.service.team_id, Override.objects.filter(**scope)
    override = stored.filter(team=team).first()
    if override is None and for_instance:
        team, override = None, stored.filter(team=None).first()
    return override or Override(**scope, team_id=team, inherits=True)


def save_task_override(override: Override, now: datetime, by: Actor) -> None:
    """One that is left to inherit everything is deleted, unless a config file names it."""
    rule = override.rule
    blank = OverrideRule(
        rule.task, rule.service, rule.environment, id=rule.id, team=rule.team, inherits=True
    )
    if rule != blank or override.claim:
        save_overrides([override], now, by)
    elif override.pk:
        delete_rows([Override.objects.get(pk=override.pk)], now, by)


def inherited_thresholds(override: Override) -> Mapping[str, Value]:
    """What an override takes from those that would otherwise apply. Empty unless it inherits."""
    if not override.inherits:
        return {}
    policy = load_policy()
    if override.team_id and Owners.load().team_id_of(override.service) != override.team_id:
        return {}
    others = Policy({}, [one for one in policy.overrides if one.id != override.pk], policy.team_of)
    rule = others.for_task(TaskKey(override.service, override.environment, override.task)).override
    return rule.thresholds if rule else {}
