"""From a file to checked entries. Every problem is found before anything is written."""

import tomllib
from collections.abc import Iterator
from functools import cache, partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from provisioning.config.caller import Caller
from provisioning.config.checking import check_entry, identity_in_table
from provisioning.config.entries import ConfigError, Entry, Identity
from provisioning.config.file_format.syntax_hints import hint_for
from provisioning.config.files import FILE_KEYS, ConfigFile
from provisioning.config.keys import suggestion
from provisioning.config.sections.base import Section
from provisioning.config.sections.registry import SECTIONS, SECTIONS_BY_NAME, headings_with
from truant.text_files import decode_utf8

MAX_CHARACTERS = 20_000_000
MAX_PROBLEMS = 20
MAX_DEPTH = 10
Config = dict[str, list[Entry]]


def read_config(file: ConfigFile, caller: Caller) -> Config:
    """The entries of every section, by its name. Raises ConfigError."""
    for section in SECTIONS:
        if section.name in file.document:
            section.admit(caller)
    config: Config = {section.name: [] for section in SECTIONS}
    problems: list[str] = []
    for problem in _fill(config, file, caller):
        if len(problems) == MAX_PROBLEMS:
            raise ConfigError(*problems, "There are more problems. Fix these first.")
        problems.append(problem)
    if problems:
        raise ConfigError(*problems)
    return config


def load_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return read_document(file)
    except OSError as error:
        raise ConfigError(f"It cannot be read: {error.strerror}.") from None


def read_document(file: BufferedIOBase) -> dict[str, Any]:
    most_bytes = 4 * MAX_CHARACTERS  # No character takes more than four.
    data = file.read(most_bytes + 1)
    try:
        if len(data) > most_bytes or len(text := decode_utf8(data)) > MAX_CHARACTERS:
            raise ConfigError(f"It is longer than {MAX_CHARACTERS:,} characters.")
    except ValueError as error:
        raise ConfigError(f"It {error}") from None
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = hint_for(str(error), text)
        raise ConfigError(f"It is not valid TOML: {error}. {hint}".rstrip()) from None
    for name, content in document.items():
        _check_size(name[:100], content, MAX_DEPTH)
    return document


def _check_size(place: str, value: object, depth: int) -> None:
    """Refuse deep nesting and huge numbers: tomllib reads them, but printing one would fail."""
    if not depth:
        raise ConfigError(f"{place}: it is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, int) and value.bit_length() > 64:
        raise ConfigError(f"{place}: the number is too large.")
    if isinstance(value, dict):
        for name, inner in value.items():
            _check_size(f"{place}: {name[:100]}", inner, depth - 1)
    elif isinstance(value, list):
        for inner in value:
            _check_size(place, inner, depth - 1)


def _fill(config: Config, file: ConfigFile, caller: Caller) -> Iterator[str]:
    """Adds the good entries to `config`, and yields the problems of the others."""
    for name, content in file.document.items():
        if name in FILE_KEYS:
            continue
        if (section := SECTIONS_BY_NAME.get(name)) is None:
            homes = headings_with(name)
            nearest = suggestion(name, [*SECTIONS_BY_NAME, *FILE_KEYS])
            hint = f"Put it under {' or '.join(homes)}." if homes else nearest
            yield f"{name[:100]}: unknown section. {hint}"
            continue
        is_repeated = section.identity or (
            section.has_one_row_for_each_team and isinstance(content, list)
        )
        tables = content if is_repeated else [content]
        if not isinstance(tables, list) or not all(isinstance(one, dict) for one in tables):
            yield f"{name}: write it as {section.heading}, with its keys on the lines below."
            continue
        seen: dict[Identity, Entry] = {}
        stored = cache(partial(section.stored, caller))
        for number, table in enumerate(tables, 1):
            variables = file.variables.get(f"{name}.{number}", {})
            row = None
            if not caller.runs_instance or any(one.unset for one in variables.values()):
                row = stored().get(identity_in_table(section, table, caller))
            try:
                place = _place(section, number, table)
                entry = check_entry(section, table, caller, row, place, variables)
            except ConfigError as error:
                yield from error.args
                continue
            if (first := seen.setdefault(entry.identity, entry)) is not entry:
                keys = ", ".join(section.identity) or "team"
                yield f"{entry.place}: {keys}: a duplicate of {first.place}. Merge the two."
        config[name] = list(seen.values())


def _place(section: Section, number: int, table: dict[str, Any]) -> str:
    if not section.identity:
        return section.heading + (f" ({str(table['team'])[:80]})" if table.get("team") else "")
    name = table.get(section.identity[0])
    return f"{section.heading} entry {number}" + (f" ({str(name)[:80]})" if name else "")
