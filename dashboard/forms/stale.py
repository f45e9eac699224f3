"""Refuses a form whose row someone else has changed since the form was shown.

A form lists `RefusesStale` first among its bases, and its template has `{{ form.as_shown }}`, as
parts/fields.html does. That hidden input holds the values that the form showed. When it comes
back, they are compared with those that it would show now, so a column that is no field of the
form, such as a counter, never makes it stale. A request without that input is not checked.
"""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.core import signing
from django.db import connection
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac
from django.utils.html import format_html
from django.utils.text import Truncator

from dashboard.forms.untouched import Inputs, KeepsUntouched, is_secret, sent_inputs, shown_inputs
from dashboard.templatetags.formats import minute
from truant.actors import Via
from truant.catalog.audit.entries import AuditEntry, kind_of_row
from truant.db.locks import lock_until_commit

AS_SHOWN = "as-shown"

_WHAT_NOW = (
    "Nothing was saved, because this was changed after you opened it. The form below has what you "
    "typed, and the new values of the fields that you left alone. Save again to keep it so."
)
_WAYS = {
    Via.ADMIN: "in the admin",
    Via.FILE: "with a config file",
    Via.IMPORT: "with an import",
    Via.COMMAND: "with a command",
    Via.API: "through the API",
    Via.SIGN_IN: "by a sign-in",
    Via.SETTING: "with a setting",
}


class RefusesStale(KeepsUntouched):
    """For a ModelForm. Read its row after `lock_row`, in the transaction that saves it."""

    guards_new_row = False
    """True if the form stands for one row even before that exists, so someone else may add it."""
    reported_fields: Any = ()
    """Fields that jobs set too. A job's change to one does not make the form stale."""
    deletion = ""
    """Set to `deletion_in_words` on a form that offers to add a deleted row again."""

    def as_shown(self: Any) -> str:
        if not (self.guards_new_row or self.instance.pk):
            return ""
        last_entry = _entries(self.instance, self.instance.pk).values_list("pk", flat=True).first()
        shown = {
            "row": [self.instance._meta.label, self.instance.pk],
            "entry": last_entry or 0,
            "fields": {field.name: _state(field) for field in _editable(self)},
        }
        signed = signing.Signer(salt=AS_SHOWN).sign_object(shown, compress=True)
        return format_html('<input type="hidden" name="{}" value="{}">', AS_SHOWN, signed)

    def full_clean(self: Any) -> None:
        shown = _read(self.data, self.instance) if self.is_bound and not self.deletion else None
        changes = list(self._merge_changes(shown)) if shown else []
        super().full_clean()  # type: ignore[misc]
        for text in [_WHAT_NOW, *changes] if changes else filter(None, [self.deletion]):
            self.add_error(None, forms.ValidationError(text, "stale"))

    def _merge_changes(self: Any, shown: dict[str, Any]) -> Iterator[str]:
        """Give the fields that the person left alone their new values, and tell of each change."""
        self.data = self.data.copy()
        row = self.instance
        entries = _entries(row, row.pk or shown["row"][1]).filter(pk__gt=shown["entry"])
        for field in _editable(self):
            then, now = shown["fields"].get(field.name), _state(field)
            if then is None or then == now:
                continue
            typed = sent_inputs(self, now["inputs"])
            if typed == then["inputs"]:
                for name, values in now["inputs"].items():
                    self.data.setlist(name, values)
            elif typed == now["inputs"] and not now["secret"]:
                continue  # Both people made the same change.
            entry = _last_about(field.name, entries)
            if entry or field.name not in self.reported_fields:
                yield _change_in_words(field, then, now, entry or entries.first())


def lock_row(model: Any, name: object) -> None:
    """Make the forms for one row take turns, so that each sees what the one before it saved."""
    if connection.in_atomic_block:
        lock_until_commit(f"form of {model._meta.label} {name}")


def deletion_in_words(data: Any, model: Any) -> str:
    """Blank unless `data` is from the form of a row that no longer exists."""
    shown = _read(data, model)
    if not shown or (pk := shown["row"][1]) is None or model.objects.filter(pk=pk).exists():
        return ""
    author = _author(_entries(model, pk).filter(action=AuditEntry.Action.DELETE).first())
    return f"Nothing was saved, because this {model._meta.verbose_name} was deleted{author}."


def _read(data: Any, model: Any) -> dict[str, Any] | None:
    try:
        shown = signing.Signer(salt=AS_SHOWN).unsign_object(data.get(AS_SHOWN, ""))
    except signing.BadSignature:
        return None
    return shown if shown["row"][0] == model._meta.label else None


def _editable(form: forms.BaseForm) -> list[forms.BoundField]:
    return [form[name] for name, field in form.fields.items() if not field.disabled]


def _state(field: forms.BoundField) -> dict[str, Any]:
    """The stored value as the page shows it. Of a secret, only a keyed hash that tells a change."""
    secret = salted_hmac(AS_SHOWN, repr(field.initial)).hexdigest() if is_secret(field) else ""
    return {"inputs": shown_inputs(field), "secret": secret}


def _entries(model: Any, pk: int | None) -> QuerySet[AuditEntry]:
    """The row's entries in the audit log, newest first."""
    entries = AuditEntry.objects.filter(kind=kind_of_row(model), row_id=pk)
    return entries if pk else entries.none()


def _last_about(name: str, entries: QuerySet[AuditEntry]) -> AuditEntry | None:
    return next((one for one in entries if any(c["field"] == name for c in one.changes)), None)


def _author(entry: AuditEntry | None) -> str:
    if entry is None:
        return ""
    when = f"on {minute(entry.at)}"
    parts = [entry.by and f"by {entry.by}", _WAYS.get(Via(entry.via)), when]
    return "".join(f" {part}" for part in parts if part)


def _change_in_words(
    field: forms.BoundField, then: dict[str, Any], now: dict[str, Any], entry: AuditEntry | None
) -> str:
    if now["secret"]:
        return f"{field.label} was changed{_author(entry)}. Its value is secret."
    old, new = (_value_in_words(field.field, state["inputs"]) for state in (then, now))
    return f"{field.label} was changed from {old} to {new}{_author(entry)}."


def _value_in_words(field: forms.Field, inputs: Inputs) -> str:
    values = [value for values in inputs.values() for value in values]
    if isinstance(field.widget, forms.CheckboxInput):
        return "on" if values else "off"
    if labels := {str(value): label for value, label in getattr(field, "choices", ())}:
        values = [str(labels.get(value, "one that is gone")) for value in values]
    text = (" " if len(inputs) > 1 else ", ").join(values).replace("\n", ", ")
    return f"“{Truncator(text).chars(200)}”" if text else "blank"
