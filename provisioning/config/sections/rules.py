"""The `[[rules]]` section, whose entries name their channels."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from notifications.models import Channel, Rule
from notifications.operations import (
    save_rules,
)
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Entry, Values
from provisioning.config.keys import TEXTS, model_keys
from provisioning.config.sections.base import Section
from provisioning.config.sections.owned import Owned
from truant.actors import Actor
from truant.catalog.configuration import Origin
from truant.catalog.models import Team


class _RulesWithChannels(Section):
    """A rule's channels are in another table, so their names wait on the row until it is saved."""

    def rows(self) -> QuerySet[Any]:
        return super().rows().prefetch_related("channels")

    def values_of(self, row: Any) -> Values:
        if not hasattr(row, "channel_names"):
            row.channel_names = [channel.name for channel in row.channels.all()] if row.pk else []
        own = {name: getattr(row, name) for name in self.keys if name != "channels"}
        return own | {"channels": sorted(set(row.channel_names))}

    def assign(self, row: Any, values: Values) -> None:
        super().assign(row, {name: v for name, v in values.items() if name != "channels"})
        row.channel_names = values["channels"]

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        known, stored = _channels_by_team(), self.matched(entries, caller)
        for entry in entries:
            team = entry.values["team"]
            among = f' of the team "{team}"' if team else ""
            usable = _usable_channels(stored.get(entry.identity), team, known)
            entry.require("channels", entry.values["channels"], usable, among)
        return super().write(entries, caller)


class Rules(Owned, _RulesWithChannels):
    # A channel that moves first has already left its old team's rules.
    changes_in_a_move = ("team", "channels")


def _channels_by_team() -> dict[Team | None, dict[str, Channel]]:
    """What each owner's rules can name. For the instance, also a name that only one team uses.

    A file's channels come first, so that a team's admin cannot break the file by reusing a name.
    """
    known: dict[Team | None, dict[str, Channel]] = defaultdict(dict)
    namesakes = defaultdict(list)
    for channel in Channel.objects.select_related("team"):
        known[channel.team][channel.name] = channel
        namesakes[channel.name].append(channel)
    for name, channels in namesakes.items():
        meant = [channel for channel in channels if channel.origin == Origin.FILE] or channels
        if len(meant) == 1:
            known[None].setdefault(name, meant[0])
    return known


def _usable_channels(
    rule: Any, team: Team | None, known: dict[Team | None, dict[str, Channel]]
) -> dict[str, list[Channel]]:
    """A name that a stored rule already sends to keeps its meaning, whatever namesakes appear."""
    current = defaultdict(list)
    if rule and rule.pk and rule.stored["team_id"] == (team and team.pk):
        for channel in rule.channels.all():
            current[channel.name].append(channel)
    return {name: [channel] for name, channel in known[team].items()} | current


def _save_rules(rules: Sequence[Any], now: datetime, by: Actor) -> None:
    known, linked = _channels_by_team(), []
    for rule in rules:
        usable = _usable_channels(rule, rule.team, known)
        linked.append((rule, [one for name in rule.channel_names for one in usable[name]]))
    save_rules(linked, now, by)


RULES = Rules("rules", Rule, model_keys(Rule) | {"channels": TEXTS}, save=_save_rules)
