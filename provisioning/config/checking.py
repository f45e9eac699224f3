"""From a table of keys to a checked entry: the one validation of the config file and the API."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from django.core.exceptions import ValidationError

from provisioning.config.caller import Caller
from provisioning.config.entries import ConfigError, Entry, Identity, Values, problem, problems_in
from provisioning.config.files import FILE_KEYS, Filling
from provisioning.config.keys import suggestion
from provisioning.config.sections.base import Section
from provisioning.config.sections.registry import headings_with
from truant.catalog.models import HasAddress


def check_entry(
    section: Section,
    table: Mapping[str, Any],
    caller: Caller,
    row: Any = None,
    place: str = "",
    variables: Mapping[str, Filling] = MappingProxyType({}),
) -> Entry:
    """Raises ConfigError. `row` is the stored one, from which the entry may keep values.

    A file's entry describes a whole row. Any other keeps what it leaves out, and resets a key by
    giving None, which TOML cannot say.
    """
    given, problems = _read_keys(section, table)
    keeps = set(section.kept_keys(caller) if caller.source else section.keys)
    stored = section.table_of(row) if row else {}
    for name, filling in variables.items():
        if filling.unset and stored.get(name):
            keeps.add(name)
        elif filling.problem:
            problems[name] = filling.problem
    kept = {name: stored[name] for name in keeps - table.keys() if name in stored}
    values = section.implied(caller) | kept | given
    for name in section.required:
        # A window that a deploy opened has no name, and can be edited without getting one.
        if not values.get(name) and kept.get(name) != "":
            problems.setdefault(name, "this key needs a value")
    if problems:
        raise ConfigError(*(problem(place, name, text) for name, text in problems.items()))
    if _has_restricted_address(section, values, row, caller):
        values["is_restricted"] = True
    try:
        values = section.clean(values, caller.now)
    except ValidationError as error:
        raise ConfigError(*problems_in(place, error)) from None
    replaces = section.identity_of(row) if row and not caller.source else None
    identity = section.identity_in(values)
    return Entry(place, identity, values, frozenset(table), tuple(variables), replaces)


def identity_in_table(section: Section, table: Mapping[str, Any], caller: Caller) -> Identity:
    """For finding the stored row before the table has been checked."""
    values = dict.fromkeys(section.identity, "") | section.implied(caller) | dict(table)
    return tuple(str(part).strip() for part in section.identity_in(values))


def _read_keys(section: Section, table: Mapping[str, Any]) -> tuple[Values, dict[str, str]]:
    given, problems = {}, {}
    for name, value in table.items():
        if name not in section.keys:
            problems[name[:100]] = _unknown_key(section, name)
        elif value is not None:
            try:
                given[name] = section.keys[name].read(value)
            except ValueError as error:
                problems[name] = str(error)
            except RecursionError:
                problems[name] = "it is nested too deep"
            except ValidationError as error:
                problems[name] = " ".join(error.messages)
    return given, problems


def _has_restricted_address(section: Section, values: Values, row: Any, caller: Caller) -> bool:
    """Whether a team's admin gives a new address. Even checking one may read a file it names."""
    if caller.runs_instance or not issubclass(section.model, HasAddress):
        return False
    fields = section.model.ADDRESS_FIELDS
    is_same = row and all((values.get(n) or None) == (getattr(row, n) or None) for n in fields)
    return bool(values.get(fields[0])) and not is_same


def _unknown_key(section: Section, name: str) -> str:
    if name in FILE_KEYS:
        return "unknown key. In a file, put it at the top, above the first section."
    homes = headings_with(name)
    # A key of one or two other sections is more likely misplaced than misspelt.
    elsewhere = f" It is a key of {' and '.join(homes)}." if 0 < len(homes) < 3 else ""
    return f"unknown key.{elsewhere} {suggestion(name, section.keys)}"
