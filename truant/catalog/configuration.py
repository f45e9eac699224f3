"""What all configuration rows share: where each came from, and the one way to write them.

Every change to configuration ends in `save_rows` or `delete_rows`. A model whose changes have
consequences wraps them in an operation with the same arguments, in its package's `operations.py`.
The admin, the config file, the importers, the commands and the API call that operation.
They pass `by`, whom the audit log names, as does an issue's history if the change ends a problem.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime
from difflib import SequenceMatcher
from functools import cache
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from django.db import models, transaction

from truant.actors import Actor
from truant.catalog.audit.entries import Audited
from truant.catalog.audit.recording import (
    Draft,
    Edit,
    draft,
    record,
    record_deleted,
    record_drafts,
    values_of,
)
from truant.catalog.authors import Setting, record_authors
from truant.db.bulk import in_batches
from truant.db.wakeups import wake_worker
from truant.db.writes import Writes

MAX_SOURCE_NAME = 255


class Origin(models.TextChoices):
    """Who created a row, or declared a task's schedule."""

    NONE = "", "Nobody"
    PERSON = "person", "A person"
    FILE = "file", "A config file"
    SETTING = "setting", "A setting"
    IMPORT = "import", "An import"
    REPORT = "report", "The job's reports"


def origin_field(label: str, default: Origin) -> Any:
    return models.CharField(label, max_length=8, choices=Origin, default=default, editable=False)


class _Prepared(NamedTuple):
    """What saving a row will write."""

    edited: tuple[str, ...]
    """The columns. Empty if there is nothing to save."""
    entry: Draft | None


class EditableRow(Audited):
    """A row that remembers the values it was read with, so that operations see what was edited."""

    stored: Mapping[str, Any] = MappingProxyType({})
    prepared: _Prepared | None = None

    class Meta:
        abstract = True

    @classmethod
    def from_db(cls, db: str | None, field_names: Any, values: Any, **options: Any) -> Any:
        row = super().from_db(db, field_names, values, **options)
        row.stored = dict(zip(field_names, values, strict=True))
        return row

    def is_edited(self, *names: str) -> bool:
        """Whether any of these fields differs from what was read. True for a new row."""
        for name in names:  # noqa: SIM110 (A generator takes three times as long.)
            if self.stored.get(name, ...) != getattr(self, name):
                return True
        return False

    def copy_as_saved(self) -> Self:
        """A copy, for planning a further edit that is saved after this one."""
        other = copy(self)
        _note_as_stored([other])
        return other

    @classmethod
    def tell_worker(cls, rows: Sequence[Any]) -> None:
        """These rows were saved or deleted. Models that verdicts depend on also name tasks."""
        wake_worker()

    @classmethod
    def changed_settings(cls, rows: Sequence[Any], deleted: bool) -> Iterable[Setting]:
        """The settings that verdicts depend on, and that saving or deleting these rows changes."""
        return ()

    def as_edit(self) -> Edit:
        """What saving it would change, for the audit log."""
        after = values_of(self)
        for key in _relations(type(self)):
            if after.get(key.attname, ...) is None and (new := key.get_cached_value(self, None)):
                after[key.attname] = str(new)
        before = {name: self.stored.get(name, value) for name, value in after.items()}
        return Edit(self, None if self._state.adding else before, after)

    def edited_keys(self, name: str) -> list[str]:
        """The keys whose values differ from what was read, in a field that holds a mapping."""
        old, new = self.stored.get(name) or {}, getattr(self, name) or {}
        return [key for key in old | new if old.get(key, ...) != new.get(key, ...)]


def claim_in_force(
    file: str, team_of_file: int | None, team_of_row: int | None
) -> tuple[str, int | None] | None:
    """A team's file loses a row that passes to another team."""
    return (file, team_of_file) if file and team_of_file in (None, team_of_row) else None


class ConfigurationRow(EditableRow):
    origin = origin_field("created by", Origin.PERSON)
    config_file = models.CharField(
        max_length=MAX_SOURCE_NAME,
        default="",
        db_default="",
        editable=False,
        help_text="The source of the config file that names it",
    )
    config_file_team = models.BigIntegerField(
        null=True, editable=False, help_text="The team's id, if a team's admin applied that file"
    )

    class Meta:
        abstract = True

    @property
    def owning_team_id(self) -> int | None:
        return getattr(self, "team_id", None)

    @property
    def claim(self) -> tuple[str, int | None] | None:
        """Which file owns it."""
        return claim_in_force(self.config_file, self.config_file_team, self.owning_team_id)

    @property
    def owning_file(self) -> str:
        """Such as `"truant.toml" of the team payments`. Blank if no file owns it."""
        if not self.claim:
            return ""
        team = f" of the team {self.audit_place()[0]}" if self.config_file_team else ""
        return f'"{self.config_file}"{team}'


def prepare_rows(rows: Sequence[EditableRow], by: Actor) -> None:
    """Do the part of `save_rows` that needs no transaction, so that reports wait less for the rest.

    Edit the rows no further until they are saved, except to give a new one its saved parent.
    """
    if not rows:
        return
    names = [field.attname for field in rows[0]._meta.concrete_fields]
    read = attrgetter(*names)
    edited = [
        tuple(n for n, new in zip(names, read(row), strict=True) if row.stored.get(n, ...) != new)
        for row in rows
    ]
    edits = (row.as_edit() for row, columns in zip(rows, edited, strict=True) if columns)
    entries = {id(entry.edit.row): entry for entry in draft(edits, by)}
    for row, columns in zip(rows, edited, strict=True):
        row.prepared = _Prepared(columns, entries.get(id(row)))


def save_rows(rows: Sequence[EditableRow], now: datetime, by: Actor) -> None:
    """Insert the new rows of one model, and update the edited columns of the others.

    Other columns are left alone, because scans and reports may be writing them at this moment.
    """
    if not rows:
        return
    prepare_rows([row for row in rows if not row.prepared], by)
    writes, edited, entries = Writes(type(rows[0])), [], []
    for row in rows:
        prepared, row.prepared = row.prepared, None
        if prepared and prepared.edited:
            writes.add_edited(row, prepared.edited)
            edited.append(row)
            entries += [prepared.entry] if prepared.entry else []
    with transaction.atomic(savepoint=False):
        writes.save()
        record_drafts(entries, now, by)
        if edited:
            record_authors(type(rows[0]).changed_settings(edited, deleted=False), by, now)
            type(rows[0]).tell_worker(edited)
    _note_as_stored(edited)


def _note_as_stored(rows: Sequence[EditableRow]) -> None:
    if rows:
        names = [field.attname for field in rows[0]._meta.concrete_fields]
        for row, values in zip(rows, map(attrgetter(*names), rows), strict=True):
            row.stored = dict(zip(names, values, strict=True))


@cache
def _relations(model: Any) -> list[Any]:
    return [field for field in model._meta.concrete_fields if field.is_relation]


def place_new_rows_last(model: Any, rows: Sequence[Any]) -> None:
    """Give the unsaved ones among these rows the positions after all that are stored."""
    last = model.objects.aggregate(last=models.Max("position", default=0))["last"]
    for position, row in enumerate([row for row in rows if row.pk is None], last + 1):
        row.position = position


@transaction.atomic
def save_order(rows: Sequence[Any], now: datetime, by: Actor, moved: Any = None) -> None:
    """Number all the rows of a model in this order. `moved` is the one that a person moved.

    The audit log leaves out the rows that only made way, or one move could leave many entries.
    """
    new = [row.pk for row in rows]
    old = [row.pk for row in sorted(rows, key=lambda row: (row.position, row.pk))]
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    stayed = {pk for start, _, size in blocks for pk in old[start : start + size]}
    was = {pk: place for place, pk in enumerate(old, 1)}
    edits = []
    for place, row in enumerate(rows, 1):
        row.position = place
        if row == moved if moved else row.pk not in stayed:
            edits.append(Edit(row, {"position": was[row.pk]}, {"position": place}))
    save_rows(rows, now, Actor(str(by), None))
    record(edits, now, by)


@transaction.atomic
def delete_rows(rows: Sequence[EditableRow], now: datetime, by: Actor) -> None:
    """Delete rows of one model, with the rows that depend on them."""
    if rows:
        record_deleted(rows, now, by)
        record_authors(type(rows[0]).changed_settings(rows, deleted=True), by, now)
        for part in in_batches(type(rows[0]), (row.pk for row in rows)):
            part.delete()
        type(rows[0]).tell_worker(rows)
