"""Writing what is stored as a config file that applies with no change and holds no secret."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import tomli_w
from django.core.exceptions import ValidationError

from provisioning.config.caller import Caller, Source
from provisioning.config.checking import check_entry
from provisioning.config.entries import ConfigError, Identity, Values
from provisioning.config.files import escaped
from provisioning.config.keys import Key
from provisioning.config.sections.base import Section
from provisioning.config.sections.registry import SECTIONS
from truant.catalog.audit.recording import filled_from_variables
from truant.console import printable

_PREAMBLE = """\
# Written by `truant export`. Secrets are variables: where one is not set, the stored value stays.
# A snapshot may repeat what other files own. Delete the next line to make this an ordinary file.
snapshot = true
"""


@dataclass(frozen=True, slots=True)
class _Variable:
    """Stands for a secret until all are known, so that each can get a name of its own."""

    words: tuple[str, ...]

    @property
    def plain_name(self) -> str:
        return re.sub(r"[^A-Z0-9]+", "_", "_".join(self.words).upper())


def export_config(caller: Caller) -> str:
    """All that the caller may write. Raises Forbidden."""
    caller.require_admin()
    caller = replace(caller, source=Source("export", is_snapshot=True))
    left_out: list[str] = []
    tables = [(s, table) for s in SECTIONS for table in _tables(s, caller, left_out)]
    uses = Counter(one.plain_name for _, table in tables for one in _variables_in(table))
    counts = Counter(section.name for section, _ in tables)
    parts = [_PREAMBLE + "".join(f"# {line}\n" for line in left_out)]
    for section, table in tables:
        heading = f"[[{section.name}]]" if counts[section.name] > 1 else section.heading
        parts.append(f"{heading}\n{_as_toml(section, _named(table, uses))}")
    return "\n".join(parts)


def _tables(section: Section, caller: Caller, left_out: list[str]) -> Iterator[Values]:
    rows = [row for row in section.managed(caller) if section.is_exported(row)]
    from_variables = filled_from_variables(section.model, [row.pk for row in rows])
    defaults = section.values_of(section.model())
    withheld = set(section.kept_keys(caller)).difference(section.identity)
    for row in rows:
        section.hide_from(caller, row)
        table = {
            name: _written(section.keys[name], value)
            for name, value in section.exported_values(row).items()
            if name in section.required or value != defaults.get(name, ...)
            if name not in withheld
        }
        if why := _why_it_would_not_apply(section, table, row, caller):
            subject = f"{section.heading} {section.label(row)}"
            left_out.append(printable(f"Left out, since it would not apply: {subject}: {why}"))
            continue
        hidden = {name for name in table if (row.pk, name) in from_variables}
        yield _without_secrets(section, table, section.identity_of(row), hidden)


def _written(key: Key, value: Any) -> Any:
    """The most readable form that the key reads back as this value."""
    if isinstance(value, str | int | list | dict | date):
        forms = [value, key.shown(value)]
    else:
        forms = [key.shown(value), value]
    for form in forms:
        with suppress(ValueError, ValidationError):
            if form is not None and key.read(form) == value:
                return form
    return key.shown(value)


def _why_it_would_not_apply(section: Section, table: Values, row: Any, caller: Caller) -> str:
    """Such as a rule whose last channel was deleted, or a schedule that is never due again."""
    try:
        entry = check_entry(section, table, caller, row)
    except ConfigError as error:
        return " ".join(error.args)
    stored = section.table_of(row)
    changed = [name for name in table if entry.values.get(name) != stored.get(name)]
    return f"{changed[0]}: a file cannot hold this value exactly." if changed else ""


def _without_secrets(
    section: Section, table: Values, identity: Identity, hidden: Collection[str]
) -> Values:
    words = (section.name.removesuffix("s"), *map(str, identity))
    safe = dict(table)
    for name, value in table.items():
        if section.keys[name].secret or name in hidden:
            safe[name] = _as_variables(value, (*words, name))
        elif section.keys[name].expands:
            safe[name] = escaped(value)
    return safe


def _as_variables(value: Any, words: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return {name: _as_variables(inner, (*words, name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [_as_variables(inner, (*words, str(n))) for n, inner in enumerate(value, 1)]
    return value and _Variable(words)


def _variables_in(value: Any) -> Iterator[_Variable]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _variables_in(inner)
    elif isinstance(value, _Variable):
        yield value


def _named(value: Any, uses: Counter[str]) -> Any:
    """Namesakes get a hash and not a number, so that no later export swaps two secrets."""
    if isinstance(value, dict):
        return {name: _named(inner, uses) for name, inner in value.items()}
    if isinstance(value, list):
        return [_named(inner, uses) for inner in value]
    if not isinstance(value, _Variable):
        return value
    name = value.plain_name
    if uses[name] > 1:
        name += "_" + hashlib.sha256(repr(value.words).encode()).hexdigest()[:8].upper()
    return f"${{{name}}}"


def _as_toml(section: Section, table: Values) -> str:
    """Keys that name the entry come first. A nested table gets its heading from the section's."""
    first = {name: table[name] for name in ("team", *section.identity) if name in table}
    text = tomli_w.dumps({section.name: first | table})
    return text.removeprefix(f"[{section.name}]\n")
