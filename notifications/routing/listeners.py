"""Who is told about a service's problems, in words for its page."""

from dataclasses import dataclass

from notifications.models import Channel, Rule
from notifications.routing.policy import rules_by_channel
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.models import Service, Severity, Task
from truant.judge.durations import duration_in_words
from truant.judge.kinds import Kind

_EVERY_PROBLEM = "Every problem"
_SEVERITIES: dict[str, str] = {
    Severity.CRITICAL: "Critical problems",
    Severity.WARNING: "Warnings and critical problems",
}


@dataclass(frozen=True, slots=True)
class Listener:
    name: str
    hears: tuple[str, ...] = ()
    """A phrase for each of its rules that reaches the service."""


def listeners_of(service: Service, access: Access) -> list[Listener]:
    """By name. The channels that the user may not see are given as one, with no detail."""
    tasks = Task.objects.filter(service=service, retired_at=None, channel_ids__isnull=False)
    lists = tasks.values_list("channel_ids", flat=True).distinct()
    assigned = {pk for ids in lists for pk in ids or ()}
    by_channel = rules_by_channel()
    owners_with_assignments = {one.team_id for one in by_channel if one.pk in assigned}
    heard: dict[Channel, list[str]] = {}
    for channel, rules in by_channel.items():
        if not channel.reaches_services_of(service.team_id):
            continue
        phrases = [_in_words(rule, access) for rule in rules if rule.reaches(service)]
        if not channel.has_had_rule and channel.team_id in owners_with_assignments:
            phrases = ["Every problem, except of tasks that are assigned only to other channels"]
        elif channel.pk in assigned:
            phrases.append("Every problem of the tasks that it is assigned to")
        if phrases:
            heard[channel] = [_EVERY_PROBLEM] if _EVERY_PROBLEM in phrases else phrases
    listeners = [
        Listener(channel.name, tuple(dict.fromkeys(phrases)))
        for channel, phrases in heard.items()
        if access.may(Role.VIEWER, channel)
    ]
    return listeners + [Listener("Channels of the instance")] * (len(listeners) < len(heard))


def _in_words(rule: Rule, access: Access) -> str:
    if not access.may(Role.VIEWER, rule):
        return "What a rule of the instance covers"
    limits = [
        rule.kind and f"of the kind “{Kind(rule.kind).label}”",
        rule.task not in ("", "*") and f"of {rule.task}",
        rule.tags and f"of tasks tagged {' or '.join(rule.tags)}",
        rule.after and f"that nobody acknowledges in {duration_in_words(rule.after)}",
    ]
    which = _SEVERITIES.get(rule.min_severity, "Problems" if any(limits) else _EVERY_PROBLEM)
    return " ".join([which, *(str(limit) for limit in limits if limit)])
