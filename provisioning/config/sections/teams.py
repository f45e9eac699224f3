"""The `[[teams]]` section."""

from collections.abc import Sequence
from typing import Any

from provisioning.config.caller import Caller
from provisioning.config.entries import Change, Conflict, Entry, Forbidden
from provisioning.config.keys import TEXTS, Key, model_keys, suggestion
from provisioning.config.sections.base import Ordered, Section
from truant.accounts.delegation import MEMBER_FIELDS
from truant.accounts.models import Role
from truant.accounts.teams import TeamInUse, delete_teams, reorder_teams, save_teams
from truant.catalog.models import Team


class Teams(Ordered):
    """A team's own admins may change its lists of members, and nothing else."""

    is_open_to_teams = True
    reorder = staticmethod(reorder_teams)

    def kept_keys(self, caller: Caller) -> Sequence[str]:
        return [] if caller.runs_instance else [*self.keys.keys() - MEMBER_FIELDS]

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        # The order decides who owns a service, so it is not a team's to change.
        return (Ordered if caller.runs_instance else Section).write(self, entries, caller)

    def is_prunable(self, row: Any, caller: Caller) -> bool:
        return caller.runs_instance and super().is_prunable(row, caller)

    def remove(self, rows: Sequence[Any], caller: Caller) -> None:
        if not caller.runs_instance:
            raise Forbidden("Only an admin of the instance may delete a team.")
        try:
            super().remove(rows, caller)
        except TeamInUse as error:
            pruning = f"{self.heading}: cannot prune. " if caller.source else ""
            raise Conflict(f"{pruning}{error}") from None

    def prune(self, rows: Sequence[Any], caller: Caller) -> list[Change]:
        """They give up their services now, so that the file can move the rest to a new team."""
        for team in rows:
            team.services = []
        self.save(rows, caller.now, caller.by)
        return [Change("remove", self.name, team.name) for team in rows]

    def finish_pruning(self, rows: Sequence[Any], caller: Caller) -> None:
        self.remove(rows, caller)


def _read_groups(table: object) -> dict[str, list[str]]:
    if not isinstance(table, dict):
        raise ValueError('must be a table, such as { responders = "engineers" }')
    roles = [role.plural for role in Role]
    for key in table.keys() - roles:
        raise ValueError(f'"{key[:40]}" is not a role. {suggestion(key, roles)}')
    return {key: groups for key, value in table.items() if (groups := TEXTS.read(value))}


def _show_groups(table: dict[str, list[str]]) -> str:
    return ", ".join(f"{' and '.join(groups)} as {key}" for key, groups in sorted(table.items()))


_GROUPS = {
    "type": "object",
    "description": "The directory groups whose members get each role",
    "properties": {role.plural: TEXTS.schema for role in Role},
    "additionalProperties": False,
}
_KEYS = model_keys(Team, without=["position"]) | {
    "sso_groups": Key(_read_groups, _show_groups, schema=_GROUPS)
}
TEAMS = Teams("teams", Team, _KEYS, save=save_teams, delete=delete_teams)
