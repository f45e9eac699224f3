"""The config file's sections. To add one, make its model a `ConfigurationRow` and list it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from notifications.models import DigestSettings, MaintenanceWindow
from notifications.operations import (
    delete_digest_settings,
    save_digest_settings,
)
from provisioning.config import value_schemas
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Entry, Identity, Values
from provisioning.config.keys import TEXT, Key, model_keys, threshold_keys
from provisioning.config.sections.base import Ordered, Section
from provisioning.config.sections.channels import CHANNELS
from provisioning.config.sections.owned import Owned
from provisioning.config.sections.rules import RULES
from provisioning.config.sections.tasks import TASKS
from provisioning.config.sections.teams import TEAMS
from scanner.models import Connection, Timestamp
from scanner.operations import delete_timestamps, save_connections, save_timestamps
from truant.catalog.configuration import Origin, save_order
from truant.catalog.models import Defaults, Override
from truant.catalog.override_order import save_overrides
from truant.judge.hosts import hosts_in_words, parse_hosts
from truant.judge.record.outcomes import parse_objective
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.zones import parse_zone
from truant.judge.thresholds import THRESHOLDS
from truant.judge.times import parse_time
from truant.runs.models import CostCenterRename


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
    CHANNELS,
    RULES,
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


def headings_with(key: str) -> list[str]:
    """Those of the sections that have this key, for a hint about a misplaced one."""
    return [section.heading for section in SECTIONS if key in section.keys]
