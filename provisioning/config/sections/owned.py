"""The sections whose entries may belong to a team. Each team has its own names."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar

from django.db.models import QuerySet

from provisioning.config import claims
from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Entry, Identity, Values
from provisioning.config.keys import TEXT
from provisioning.config.sections.base import Section
from truant.catalog.configuration import Origin
from truant.catalog.models import Team


class Owned(Section):
    """An entry's `team` is a name, which `write` replaces with that team."""

    is_open_to_teams = True
    changes_in_a_move: ClassVar[tuple[str, ...]] = ("team",)

    def __post_init__(self) -> None:
        self.keys = {**self.keys, "team": TEXT}

    def implied(self, caller: Caller) -> Values:
        return {"team": caller.only_team}

    def clean(self, given: Values, now: datetime) -> Values:
        own = {name: value for name, value in given.items() if name != "team"}
        return super().clean(own, now) | {"team": given.get("team", "")}

    def values_of(self, row: Any) -> Values:
        return super().values_of(row) | {"team": _team_name(row)}

    def rows(self) -> QuerySet[Any]:
        return super().rows().select_related("team")

    def identity_in(self, values: Values) -> Identity:
        return (*super().identity_in(values), values["team"])

    def identity_of(self, row: Any) -> Identity:
        return (*super().identity_of(row), _team_name(row))

    def label(self, row: Any) -> str:
        return " ".join(filter(None, [super().label(row), row.team and f"of {row.team}"]))

    def matched(self, entries: Sequence[Entry], caller: Caller) -> dict[Identity, Any]:
        """An entry that differs from a row of its file only in its team moves that row."""
        stored = super().matched(entries, caller)
        declared = {entry.identity for entry in entries}
        spare: dict[Identity, list[Identity]] = {}
        for identity, row in stored.items():
            if self.identity and identity not in declared and _may_move(row, caller):
                spare.setdefault(identity[:-1], []).append(identity)
        moves: dict[Identity, Identity] = {}
        for entry in (entry for entry in entries if entry.identity not in stored):
            for old in spare.get(entry.identity[:-1], ()):
                before = self.values_of(stored[old])
                kept = {name: before[name] for name in self.changes_in_a_move}
                is_same = not self.differences(before, entry.values | kept)
                if is_same and old not in moves:
                    moves[old] = entry.identity
                    break
        return {moves.get(identity, identity): row for identity, row in stored.items()}

    def differences(self, before: Values, after: Values, new: bool = False) -> list[str]:
        """A new row's label already names its team."""
        return super().differences(before | ({"team": after["team"]} if new else {}), after, new)

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        teams, resolved = caller.managed(Team.objects.all()).in_bulk(field_name="name"), []
        for entry in entries:
            if name := entry.values["team"]:
                entry.require("team", [name], teams, "" if caller.runs_instance else " of yours")
            elif not caller.runs_instance:
                raise entry.error("team", f"name one of your teams: {', '.join(teams)}.")
            resolved.append(replace(entry, values=entry.values | {"team": teams.get(name)}))
        return super().write(resolved, caller)


def _may_move(row: Any, caller: Caller) -> bool:
    """Never out of a team that the file does not define: each team may have a file of this name."""
    if not (caller.source and caller.runs_instance and row.origin == Origin.FILE):
        return False
    is_own = claims.owns(caller, row) or claims.predates_claims(row)
    return is_own and _team_name(row) in ("", *caller.source.teams)


def _team_name(row: Any) -> str:
    return row.team.name if row.team else ""
