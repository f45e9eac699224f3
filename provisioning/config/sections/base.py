"""The base class of a config file's sections: how entries become rows, and how they are pruned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any, ClassVar

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet

from provisioning.config import claims
from provisioning.config.caller import Caller
from provisioning.config.entries import (
    Change,
    ConfigError,
    Entry,
    Forbidden,
    Identity,
    Values,
    problems_in,
)
from provisioning.config.keys import Key
from truant.accounts.delegation import vet
from truant.actors import Actor
from truant.catalog.configuration import Origin, delete_rows, save_rows


@dataclass
class Section:
    """Entries that each describe one whole row of `model`, which is a `ConfigurationRow`."""

    name: str
    model: Any
    keys: Mapping[str, Key]
    identity: tuple[str, ...] = ("name",)
    """The keys that tell entries apart. Empty for a section with one row, such as [defaults]."""
    save: Callable[[Any, datetime, Actor], object] = save_rows
    delete: Callable[[Any, datetime, Actor], object] = delete_rows
    """`save` and `delete` are the model's operations, which the admin calls too."""
    is_open_to_teams: ClassVar[bool] = False
    """Whether a team's admin may write the rows of their team."""

    def __post_init__(self) -> None:
        """For a subclass that adds keys."""

    @property
    def heading(self) -> str:
        return f"[[{self.name}]]" if self.identity else f"[{self.name}]"

    @property
    def has_one_row_for_each_team(self) -> bool:
        """Such a section may be written once, like [digest], or many times."""
        return not self.identity and "team" in self.keys

    @cached_property
    def required(self) -> list[str]:
        """The keys that the model cannot do without, and the one that names an entry."""
        fields = [*self.model._meta.fields, *self.model._meta.many_to_many]
        needed = [one.name for one in fields if not (one.blank or one.has_default())]
        return [name for name in dict.fromkeys([*needed, *self.identity[:1]]) if name in self.keys]

    def admit(self, caller: Caller) -> None:
        """Raises Forbidden unless the caller may write some rows of this section."""
        if not (caller.runs_instance or (self.is_open_to_teams and caller.access.manages_teams)):
            who = "an admin" if self.is_open_to_teams else "an admin of the instance"
            raise Forbidden(f"{self.heading}: only {who} may set this.")

    def implied(self, caller: Caller) -> Values:
        """What an entry of this caller's means by leaving out a key that identifies it."""
        return {}

    def kept_keys(self, caller: Caller) -> Sequence[str]:
        """The keys that keep their stored values if this caller's entry leaves them out."""
        return ()

    def clean(self, given: Values, now: datetime) -> Values:
        """Check an entry without the database, and fill in defaults. Raises ValidationError."""
        row = self.model()
        self.assign(row, given)
        row.full_clean(validate_unique=False, validate_constraints=False)
        return self.values_of(row)

    def values_of(self, row: Any) -> Values:
        return {name: getattr(row, name) for name in self.keys}

    def table_of(self, row: Any) -> Values:
        """The values that an entry for this row would give, with other rows by their names."""
        return self.values_of(row)

    def hide_from(self, caller: Caller, row: Any) -> None:
        """Take out of a row, which is only to be exported, what the caller may not see."""

    def is_exported(self, row: Any) -> bool:
        """False for a row that is no part of the configuration, or that no entry can name."""
        return True

    def exported_values(self, row: Any) -> Values:
        return self.table_of(row)

    def assign(self, row: Any, values: Values) -> None:
        for name, value in values.items():
            setattr(row, name, value)

    def rows(self) -> QuerySet[Any]:
        return self.model.objects.all()

    def managed(self, caller: Caller) -> QuerySet[Any]:
        """The rows that the caller may write. To them, no other row exists."""
        if self.is_open_to_teams:
            return caller.managed(self.rows())
        return self.rows() if caller.runs_instance else self.rows().none()

    def stored(self, caller: Caller) -> dict[Identity, Any]:
        return {self.identity_of(row): row for row in self.managed(caller)}

    def find(self, identity: Identity, caller: Caller) -> Any:
        return self.stored(caller).get(identity)

    def matched(self, entries: Sequence[Entry], caller: Caller) -> dict[Identity, Any]:
        """The rows in order, under the identity that each will have once these are written."""
        renamed = {entry.replaces: entry.identity for entry in entries if entry.replaces}
        return {renamed.get(old, old): row for old, row in self.stored(caller).items()}

    def identity_in(self, values: Values) -> Identity:
        return tuple(values[name] for name in self.identity)

    def identity_of(self, row: Any) -> Identity:
        return tuple(getattr(row, name) for name in self.identity)

    def label(self, row: Any) -> str:
        return str(row) if self.identity else ""

    def prepare(self, entries: Sequence[Entry], caller: Caller) -> Callable[[], list[Change]]:
        """Do what needs no transaction, and return the rest, for which reports may wait."""
        return partial(self.write, entries, caller)

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        stored, changes, rows = self.matched(entries, caller), [], []
        for entry in entries:
            rows.append(row := stored.get(entry.identity) or self.model(origin=caller.origin))
            before = self.values_of(row)
            self.assign(row, entry.values)
            row.from_variables = entry.from_variables
            details = self.differences(before, self.values_of(row), new=row._state.adding)
            details += self.authorize(
                row, entry, caller, is_changed=bool(details or row._state.adding)
            )
            if not self.identity and claims.owns(caller, row):
                # A single-row section replaces the whole row, so pruning may reset it.
                row.origin = Origin.FILE
            if details or row._state.adding:
                action: Any = "add" if row._state.adding else "change"
                changes.append(Change(action, self.name, self.label(row), details))
        self.save(rows, caller.now, caller.by)
        return changes

    def authorize(self, row: Any, entry: Entry, caller: Caller, is_changed: bool) -> list[str]:
        """Check that the caller and their file may make this edit, and give the row to the file.

        Returns the details of a change, if that takes it from another file.
        """
        if is_changed or (caller.runs_instance and not caller.applies_snapshot):
            try:
                vet(caller.access, row, entry.given)
            except ValidationError as error:
                raise ConfigError(*problems_in(entry.place, error)) from None
            except PermissionDenied:
                why = "only an admin of the instance may make this change."
                raise entry.error("", why, Forbidden) from None
        if is_changed or not caller.applies_snapshot:
            claims.check_claim(caller, row, entry)
        return claims.claim(caller, row)

    def differences(self, before: Values, after: Values, new: bool = False) -> list[str]:
        details = []
        for name, key in self.keys.items():
            if name in self.identity or before.get(name, ...) == after.get(name, ...):
                continue
            if key.secret:
                details.append(f"{name} (hidden)" if after[name] else f"{name} unset")
            else:
                was = "" if new else key.shown(before.get(name, "")) + " -> "
                details.append(f"{name} {was}" + key.shown(after.get(name, "")))
        return details

    def dropped(self, entries: Sequence[Entry], caller: Caller) -> list[Any]:
        """The rows that the caller's file owns, and that these entries no longer declare."""
        declared = {entry.identity for entry in entries}
        rows = (row for name, row in self.matched(entries, caller).items() if name not in declared)
        return [row for row in rows if claims.owns(caller, row)]

    def prepare_pruning(
        self, entries: Sequence[Entry], caller: Caller, will_prune: bool
    ) -> "Pruning":
        """Called before the transaction, like `prepare`."""
        return Pruning(self, entries, caller)

    def is_prunable(self, row: Any, caller: Caller) -> bool:
        return row.origin == Origin.FILE

    def remove(self, rows: Sequence[Any], caller: Caller) -> None:
        """For a caller who asks for just this, whoever created the rows."""
        self.delete(rows, caller.now, caller.by)

    def prune(self, rows: Sequence[Any], caller: Caller) -> list[Change]:
        self.remove(rows, caller)
        return [Change("remove", self.name, self.label(row)) for row in rows]

    def finish_pruning(self, rows: Sequence[Any], caller: Caller) -> None:
        """Called after all writing, when the file's other rows no longer refer to these."""


@dataclass
class Pruning:
    """Finds and prunes what one file has dropped from a section, in the transaction."""

    section: Section
    entries: Sequence[Entry]
    caller: Caller

    def dropped(self) -> list[Any]:
        return self.section.dropped(self.entries, self.caller)

    def prune(self, rows: Sequence[Any]) -> list[Change]:
        return self.section.prune(rows, self.caller)


class Ordered(Section):
    """A section whose rows have a position, because the first listed wins."""

    reorder: ClassVar[Any]
    """The model's operation, which takes all its rows in their new order."""

    def write(self, entries: Sequence[Entry], caller: Caller) -> list[Change]:
        """Keeps the file's order among its own rows. They trade places only with each other."""
        if not caller.source:
            return super().write(entries, caller)
        matched = self.matched(entries, caller)
        order = list(self.model.objects.values_list("pk", flat=True))
        changes = super().write(entries, caller)
        written = self.stored(caller)
        declared = {written[entry.identity].pk: entry for entry in entries}
        known = declared.keys() & set(order)
        in_file_order = (pk for pk in declared if pk in known)
        listed = [next(in_file_order) if pk in known else pk for pk in order]
        if moved := [declared[pk] for pk, was in zip(listed, order, strict=True) if pk != was]:
            for entry in moved:
                claims.check_claim(caller, matched[entry.identity], entry)
            changes.append(Change("change", self.name, "", ["in the file's order"]))
        # A new row goes just before the next stored one that the file lists, or else last.
        ahead_of: dict[int, list[int]] = {}
        waiting: list[int] = []
        for pk in declared:
            if pk in known:
                ahead_of[pk], waiting = waiting, []
            else:
                waiting.append(pk)
        listed = [one for pk in listed for one in (*ahead_of.get(pk, ()), pk)]
        if changes:
            rows = self.rows().in_bulk()
            self.reorder([rows[pk] for pk in listed + waiting], caller.now, caller.by)
        return changes
