"""Warnings about channels that have no rule, and so may get more or less than was meant."""

from collections.abc import Collection, Iterable
from datetime import datetime

from issues.models import Issue, Status
from notifications.models import Channel
from truant.accounts.access import Access
from truant.db.bulk import among
from truant.judge.durations import duration_in_words


def channels_without_rules(ids: Collection[int] | None = None) -> list[str]:
    """A sentence for each channel, of these or of all, whose last rule was taken away."""
    return [
        f'The channel "{channel.full_name}" has no rule left, so it gets nothing about '
        "problems. To send it everything again, give it a rule with only a name and this channel."
        for channel in Channel.objects.filter(among("pk", ids), has_had_rule=True, rules=None)
    ]


def pagers_awaiting_rules(channels: Iterable[Channel], now: datetime) -> list[str]:
    """A sentence for each new pager that will soon be paged for the problems that are open."""
    at = now.timestamp()
    waiting = [(one, until) for one in channels if (until := one.awaits_rule(at))]
    problems = Issue.objects.filter(status=Status.OPEN)
    return [
        f'In {duration_in_words(until - at)}, "{channel}" will be paged for every problem that is '
        "already open. To page it for less, or sooner, give it a rule."
        for channel, until in waiting
        if Access.of_team(channel.team).visible(problems).exists()
    ]
