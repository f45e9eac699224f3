"""What is probably a mistake in some rows of configuration, although they were accepted.

The admin, the API and `truant apply` all warn from here. A file's entries are looked at before they
are rows, so `applying` calls the parts.
"""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import Any

from notifications.channel_warnings import channels_without_rules, pagers_awaiting_rules
from notifications.models import Channel, Rule, Scoped
from truant.accounts.access import Access
from truant.accounts.dependencies import visible_references
from truant.accounts.models import Role
from truant.accounts.team_warnings import own_team_warnings, team_warnings
from truant.catalog.dependencies.hints import doubtful_references
from truant.catalog.models import Override, Task, Team
from truant.catalog.name_hints import unmatched_names


def about_rows(
    model: type, rows: Iterable[Any], label: Callable[[Any], str], access: Access, now: datetime
) -> list[str]:
    """A sentence for each doubt. `label` says what to call a row in it."""
    if model is Task:
        declared = [
            (label(task), task.key, visible_references(access, task.key, task.after))
            for task in rows
            if task.after
        ]
        return doubtful_references(declared, access.visible(Task.objects.all()))
    if model is Team:
        return about_teams({team.name for team in rows}, access)
    if model is Channel:
        channels = list(rows)
        without_rules = channels_without_rules([channel.pk for channel in channels])
        return [*without_rules, *pagers_awaiting_rules(channels, now)]
    warnings = unmatched_names((label(row), row) for row in rows) if has_scope(model) else []
    # An edit of one rule may have left any channel with none.
    return warnings + (about_all_channels(access) if model is Rule else [])


def has_scope(model: type) -> bool:
    """Whether its rows name a service, an environment and a task, which may match nothing."""
    return issubclass(model, Scoped | Override)


def about_teams(names: Collection[str], access: Access) -> list[str]:
    if access.may(Role.ADMIN):
        return team_warnings(names)
    return own_team_warnings([team for team in Team.objects.all() if team.name in names])


def about_all_channels(access: Access) -> list[str]:
    """Of those that the user manages."""
    if access.may(Role.ADMIN):
        return channels_without_rules()
    own = access.rows(Channel.objects.all(), Role.ADMIN)
    return channels_without_rules(list(own.values_list("pk", flat=True)))
