"""Writing entries. Call these in the transaction of the change, so that both stand or neither.

`save_rows` and `delete_rows` record what they write. Only an operation that writes in another
way, such as by one UPDATE or in a many-to-many table, calls these itself.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import QuerySet, prefetch_related_objects

from truant.actors import MAX_ACTOR_NAME, Actor, Via
from truant.catalog.audit.entries import Audited, AuditEntry, Subject, kind_of_row
from truant.catalog.audit.values import FieldChange, Values, audited_defaults, differences, masked
from truant.catalog.secret_urls import MASK
from truant.db.bulk import among
from truant.db.writes import insert_rows

_COLUMNS = (
    *("at", "by", "via", "detail", "kind", "action", "row_id", "name"),
    *("service", "team_id", "team_name", "changes"),
)
# Django's own user model cannot declare it.
_ALWAYS_SECRET = ("password", "recovery_codes")


class Edit(NamedTuple):
    """`before` is None for a new row, and `after` for a deleted one. Keys are column names."""

    row: Any
    before: Values | None
    after: Values | None


class Draft(NamedTuple):
    """The part of an entry that can be worked out before its row is saved."""

    edit: Edit
    changes: str


def values_of(row: Any) -> dict[str, Any]:
    return {name: getattr(row, name) for name in audited_defaults(row._meta.model)}


def record_added(rows: Iterable[Any], now: datetime, by: Actor) -> None:
    record((Edit(row, None, values_of(row)) for row in rows), now, by)


def record_deleted(rows: Iterable[Any], now: datetime, by: Actor) -> None:
    """Call it before the rows are deleted."""
    record((Edit(row, values_of(row), None) for row in rows), now, by)


@transaction.atomic(savepoint=False)
def stamp(rows: QuerySet[Any], field: str, now: datetime, by: Actor, **also: Any) -> int:
    """Set a field such as `revoked_at` to now, where it is unset. Returns in how many rows."""
    unset = rows.model.objects.filter(among("pk", list(rows.values_list("pk", flat=True))))
    unset = unset.filter(**{field: None})
    locked = unset.select_for_update(no_key=True).order_by("pk")
    subjects = rows.model.audit_subjects(locked)
    changes = _as_json(list(differences({field: None}, {field: now}, ())))
    _insert(rows.model, [("change", subject, changes) for subject in subjects], now, by)
    return unset.update(**{field: now}, **also)


@contextmanager
def watching(
    row: Any, read: Callable[[Any], Values | None], now: datetime, by: Actor
) -> Iterator[None]:
    """A transaction that records how it changed what `read(row)` returns: None if it is unsaved."""
    with transaction.atomic():
        before = read(row)
        yield
        record([Edit(row, before, read(row))], now, by)


def record(edits: Iterable[Edit], now: datetime, by: Actor) -> None:
    """Write an entry for each row that changed, in a few statements. All are of one model."""
    record_drafts(draft(edits, by), now, by)


def draft(edits: Iterable[Edit], by: Actor) -> list[Draft]:
    """The first half of `record`, which needs no transaction."""
    if by.via is None:
        return []
    changed = [(edit, changes) for edit in edits if (changes := _changes(edit)) is not None]
    if not changed:
        return []
    model = changed[0][0].row._meta.model
    prefetch_related_objects([edit.row for edit, _ in changed], *getattr(model, "AUDIT_READS", ()))
    _name_related_rows(model, [change for _, changes in changed for change in changes])
    _hide_variables(model, changed, by)
    return [Draft(edit, _as_json(changes)) for edit, changes in changed]


def record_drafts(drafts: Sequence[Draft], now: datetime, by: Actor) -> None:
    if drafts:
        entries = [(*_action_and_subject(edit), changes) for edit, changes in drafts]
        _insert(drafts[0].edit.row._meta.model, entries, now, by)


def _insert(
    model: Any, entries: Sequence[tuple[str, Subject, str]], now: datetime, by: Actor
) -> None:
    if by.via is None:
        return
    at = connection.ops.adapt_datetimefield_value(now)
    shared = (at, by.name[:MAX_ACTOR_NAME], by.via.value, by.detail, kind_of_row(model))
    rows = [
        (*shared, action, pk, name, service, team and team.pk, team.name if team else "", changes)
        for action, (pk, name, team, service), changes in entries
    ]
    insert_rows(AuditEntry, _COLUMNS, rows)


def _as_json(changes: list[FieldChange]) -> str:
    """Unescaped, so that a search finds any alphabet."""
    return json.dumps(changes, ensure_ascii=False)


def _changes(edit: Edit) -> list[FieldChange] | None:
    """None if nothing changed. Of a new or a deleted row, the values that are not defaults."""
    row, before, after = edit
    if before == after:
        return None
    secret = (*getattr(row, "SECRET_FIELDS", ()), *_ALWAYS_SECRET)
    if before is not None and after is not None:
        return list(differences(before, after, secret)) or None
    defaults = audited_defaults(row._meta.model)
    values = before or after or {}
    own = {name: one for name, one in values.items() if one != defaults.get(name, [])}
    return list(differences({}, own, secret) if before is None else differences(own, {}, secret))


def _action_and_subject(edit: Edit) -> tuple[str, Subject]:
    row, before, after = edit
    action = "add" if before is None else "delete" if after is None else "change"
    team, service = row.audit_place() if isinstance(row, Audited) else (None, "")
    if before and after and before.get("team_id") != after.get("team_id"):
        # The entry holds values from both owners, so neither team may read it.
        team = None
    return action, (row.pk, str(row), team, service)


def _name_related_rows(model: Any, changes: Sequence[FieldChange]) -> None:
    """Replace ids by names, which still mean something when the related row is gone."""
    for key in (field for field in model._meta.concrete_fields if field.is_relation):
        own = [change for change in changes if change["field"] == key.attname]
        # A related row that has no id yet was given by its name.
        ids = {pk for one in own for pk in (one["old"], one["new"]) if isinstance(pk, int)}
        related = key.related_model.objects.filter(among("pk", ids)) if ids else ()
        names = dict.fromkeys(ids) | {row.pk: str(row) for row in related}
        for change in own:
            old, new = change["old"], change["new"]
            change["field"] = key.name
            change["old"], change["new"] = names.get(old, old), names.get(new, new)


def _hide_variables(
    model: Any, changed: Sequence[tuple[Edit, list[FieldChange]]], by: Actor
) -> None:
    """Mask what came from ${NAME}, also when a later change replaces or edits it.

    A row stores only the expanded text, so its earlier entries say whether that was secret.
    If they do not mention the field, it is taken as secret in a row that a file created.
    """
    fields = getattr(model, "VARIABLE_FIELDS", ())
    suspects = [(edit.row, one) for edit, own in changed for one in own if one["field"] in fields]
    was_secret = _last_secrecy(model, {row.pk for row, change in suspects if change["old"]})
    for row, change in suspects:
        name = change["field"]
        hide_old = bool(change["old"]) and was_secret.get((row.pk, name), row.origin == "file")
        hide_new = name in row.from_variables if by.via == Via.FILE else hide_old
        change["old"] = masked(change["old"]) if hide_old else change["old"]
        change["new"] = masked(change["new"]) if hide_new else change["new"]
        change["secret"] = hide_old or hide_new


def filled_from_variables(model: Any, ids: Collection[int]) -> set[tuple[int | None, str]]:
    """The id and field of each value that came from ${NAME}, as far as the log remembers."""
    secrecy = _last_secrecy(model, ids if model.VARIABLE_FIELDS else ())
    return {place for place, is_secret in secrecy.items() if is_secret}


def _last_secrecy(model: Any, ids: Collection[int]) -> dict[tuple[int | None, str], bool]:
    """By a row's id and a field, whether the last entry that set it masked the value."""
    was_secret: dict[tuple[int | None, str], bool] = {}
    if ids:
        earlier = AuditEntry.objects.filter(among("row_id", ids), kind=kind_of_row(model))
        for pk, changes in earlier.order_by("id").values_list("row_id", "changes"):
            was_secret |= {(pk, one["field"]): one["new"] == MASK for one in changes if one["new"]}
    return was_secret
