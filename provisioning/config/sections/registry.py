"""The config file's sections. To add one, make its model a `ConfigurationRow` and list it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from notifications.models import Channel, DigestSettings, MaintenanceWindow, Rule
from notifications.operations import (
    delete_channels,
    delete_digest_settings,
    save_channels,
    save_digest_settings,
    save_rules,
)
from notifications.routing.coverage import assigned_task_counts
from provisioning.config import claims, value_schemas
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Conflict, Entry, Identity, Values
from provisioning.config.keys import TEXT, TEXTS, Key, model_keys, threshold_keys
from provisioning.config.sections.base import Ordered, Section
from provisioning.config.sections.owned import Owned
from provisioning.config.sections.tasks import TASKS
from provisioning.config.sections.teams import TEAMS
from scanner.models import Connection, Timestamp
from scanner.operations import delete_timestamps, save_connections, save_timestamps
from truant.accounts.models import Role
from truant.actors import Actor
from truant.catalog.configuration import Origin, save_order
from truant.catalog.models import Defaults, Override, Team
from truant.catalog.operations import save_overrides
from truant.judge.hosts import hosts_in_words, parse_hosts
from truant.judge.record.outcomes import parse_objective
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.zones import parse_zone
from truant.judge.thresholds import THRESHOLDS
from truant.judge.times import parse_time
from truant.runs.models import CostCenterRename
from truant.wording import counted


class WithThresholds(Section):
    """A section with one key for each threshold. They are stored in one column, `thresholds`."""

    def values_of(self, row: Any) -> Values:
        own = {name: getattr(row, name) for name in self.keys if name not in THRESHOLDS}
        return own | row.thresholds

    def assign(self, row: Any, values: Values) -> None:
        super().assign(row, {name: v for name, v in values.items() if name not in THRESHOLDS})
        row.thresholds = {name: v for name, v in values.items() if name in THRESHOLDS}


class Overrides(Owned, Ordered, WithThresholds):
    reorder = staticmethod(save_order)


class Connections(Section):
    def is_exported(self, row: Any) -> bool:
        return row.origin != Origin.SETTING

    def clean(self, given: Values, now: datetime) -> Values:
        if given["name"] == "default" and settings.PROMETHEUS_URL not in ("", given["url"]):
            message = "The connection named default follows PROMETHEUS_URL. Use another name."
            raise ValidationError({"name": message})
        return super().clean(given, now)

    def assign(self, row: Any, values: Values) -> None:
        if row.origin == Origin.SETTING:
            # It stops following the setting. The file did not create it, so may not prune it.
            row.origin = Origin.PERSON
        super().assign(row, values)


class Timestamps(Section):
    """An entry's `connection` is a name, which `write` replaces with that connection."""

    def clean(self, given: Values, now: datetime) -> Values:
        row = Timestamp(**{name: value for name, value in given.items() if name != "connection"})
        row.clean_fields(exclude=["connection"])
        row.check_schedule(now.timestamp())
        return self.values_of(row) | {"connection": given["connection"]}

    def rows(self) -> QuerySet[Timestamp]:
        return Timestamp.objects.select_related("connection")

    def table_of(self, row: Any) -> Values:
        return self.values_of(row) | {"connection": row.connection.name}

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        known, resolved = Connection.objects.in_bulk(field_name="name"), []
        for entry in entries:
            entry.require("connection", [name := entry.values["connection"]], known)
            resolved.append(replace(entry, values=entry.values | {"connection": known[name]}))
        return super().write(resolved, caller)


class Channels(Owned):
    def prune(self, rows: Sequence[Any], caller: Caller) -> list[Change]:
        for channel in rows:
            channel.rule_ids = list(channel.rules.values_list("pk", flat=True))
        changes = [Change("remove", self.name, channel.name) for channel in rows]
        assigned = assigned_task_counts()
        for change, channel in zip(changes, rows, strict=True):
            if count := assigned[channel.pk]:
                tasks = counted(count, "task")
                change.details.append(f"assigned to {tasks}, which it no longer alerts for")
        unsent = delete_channels(rows, caller.now, caller.by)
        for change, count in zip(changes, unsent, strict=True):
            if count:
                change.details.append(f"{count:,} unsent, which a notice names to the others")
        return changes

    def finish_pruning(self, rows: Sequence[Any], caller: Caller) -> None:
        """By now the file has claimed its own rules. Any other would lose the channel unnoticed."""
        for channel in rows:
            for rule in Rule.objects.filter(pk__in=channel.rule_ids).order_by("pk"):
                if not claims.owns(caller, rule):
                    raise Conflict(
                        f'{self.heading}: "{channel}" cannot be pruned while '
                        f"{_rule_in_words(rule, caller)} sends to it. Change that rule first."
                    )


def _rule_in_words(rule: Rule, caller: Caller) -> str:
    if not caller.access.may(Role.VIEWER, rule):
        return "a rule of the instance"
    owner = f"the file {rule.owning_file} owns" if rule.claim else "no file owns"
    return f'the rule "{rule}", which {owner},'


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


class Windows(Owned):
    def identity_of(self, row: Any) -> Identity:
        """Windows that deploys opened have no name, so their ids tell them apart."""
        name, team = super().identity_of(row)
        return name or row.pk, team

    def is_exported(self, row: Any) -> bool:
        return bool(row.name)

    def clean(self, given: Values, now: datetime) -> Values:
        """A time with no offset is in the entry's own zone."""
        try:
            zone = parse_zone(given.get("timezone", "UTC"))
        except ScheduleError as error:
            raise ValidationError({"timezone": str(error)}) from None
        moments = {}
        for name in filter(given.get, ("start", "end")):
            try:
                moments[name] = parse_time(given[name].isoformat(), zone)
            except (ValueError, OverflowError) as error:
                raise ValidationError({name: str(error)}) from None
        return super().clean(given | moments, now)


# They are written in this order and pruned in reverse, so a section follows those it refers to.
SECTIONS: list[Section] = [
    TEAMS,
    WithThresholds("defaults", Defaults, threshold_keys(THRESHOLDS.values()), identity=()),
    Connections(
        "connections",
        Connection,
        model_keys(Connection),
        save=save_connections,
    ),
    Overrides(
        "overrides",
        Override,
        model_keys(Override, without=["position", "thresholds"])
        | {"objective": Key(parse_objective, schema=value_schemas.PERCENTAGE)}
        | {"hosts": Key(parse_hosts, hosts_in_words, schema=value_schemas.HOSTS)}
        | threshold_keys(threshold for threshold in THRESHOLDS.values() if threshold.overridable),
        identity=("task", "service", "environment"),
        save=save_overrides,
    ),
    TASKS,
    Timestamps(
        "timestamps",
        Timestamp,
        model_keys(Timestamp, without=["connection"]) | {"connection": TEXT},
        identity=("name", "service", "environment"),
        save=save_timestamps,
        delete=delete_timestamps,
    ),
    Channels(
        "channels",
        Channel,
        model_keys(Channel),
        save=save_channels,
        delete=delete_channels,
    ),
    Rules("rules", Rule, model_keys(Rule) | {"channels": TEXTS}, save=_save_rules),
    Windows("maintenance", MaintenanceWindow, model_keys(MaintenanceWindow)),
    Owned(
        "digest",
        DigestSettings,
        model_keys(DigestSettings),
        identity=(),
        save=save_digest_settings,
        delete=delete_digest_settings,
    ),
    Section(
        "cost_centers", CostCenterRename, model_keys(CostCenterRename), identity=("old", "date")
    ),
]
SECTIONS_BY_NAME = {section.name: section for section in SECTIONS}
