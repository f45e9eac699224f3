"""A config file with its variables filled in, as it is applied here or sent to a server.

Only a command fills in `${NAME}`, from its own environment. To the sections it is plain text, so
nothing that arrives through the API can read a variable of the server's.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from provisioning.config.entries import ConfigError
from provisioning.config.keys import FLAG, TEXT
from provisioning.config.sections.registry import SECTIONS
from truant.catalog.configuration import MAX_SOURCE_NAME
from truant.db.text import is_storable

FILE_KEYS = {"source": TEXT, "snapshot": FLAG}
"""The keys above the first section, which describe the file itself."""
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


@dataclass(frozen=True, slots=True)
class Filling:
    """How the variables in one value were filled in."""

    problem: str = ""
    unset: bool = False
    """The value is left out, as none of its variables is set. A snapshot keeps the stored one."""


@dataclass(frozen=True, slots=True)
class ConfigFile:
    name: str
    document: dict[str, Any]
    variables: Mapping[str, Mapping[str, Filling]] = field(default_factory=dict)
    """By entry, such as "channels.1" for the first channel, and then by key."""

    @property
    def source(self) -> str:
        source = self._own_key("source", self.name)
        if not (0 < len(source) <= MAX_SOURCE_NAME and source.isprintable()):
            raise ConfigError(f"source: give a name of 1 to {MAX_SOURCE_NAME} printable characters")
        return source

    @property
    def is_snapshot(self) -> bool:
        return self._own_key("snapshot", False)

    def _own_key(self, name: str, default: Any) -> Any:
        try:
            return FILE_KEYS[name].read(self.document.get(name, default))
        except ValueError as error:
            raise ConfigError(f"{name}: {error}") from None


def fill_variables(
    name: str, document: dict[str, Any], environment: Mapping[str, str]
) -> ConfigFile:
    """Edits `document`. What cannot be filled in is reported later, with the other problems."""
    variables: dict[str, dict[str, Filling]] = {}
    for section in SECTIONS:
        content = document.get(section.name, [])
        keys = [name for name, key in section.keys.items() if key.expands]
        for number, table in enumerate(content if isinstance(content, list) else [content], 1):
            for key in (key for key in keys if isinstance(table, dict) and key in table):
                if filling := _fill(table, key, environment, document.get("snapshot") is True):
                    variables.setdefault(f"{section.name}.{number}", {})[key] = filling
    return ConfigFile(name, document, variables)


def escaped(value: Any) -> Any:
    """Write a value so that filling it in gives it back."""
    return _map_texts(value, lambda text: text.replace("${", "$${"))


def _fill(
    table: dict[str, Any], key: str, environment: Mapping[str, str], may_keep: bool
) -> Filling | None:
    values, problems = [], []

    def replace(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        # CI systems often set a missing secret to "". That must not wipe the stored value.
        values.append(value := environment.get(name := match[1] or "", "").strip())
        if not name:
            problems.append("write a variable as ${NAME}, or $${ for the characters themselves")
        elif not value:
            state = "empty" if name in environment else "not set"
            problems.append(f"the environment variable {name} is {state}")
        elif not is_storable(value):
            problems.append(f"the environment variable {name} holds a character that is not text")
        return value

    table[key] = _map_texts(table[key], lambda text: _VARIABLE.sub(replace, text))
    if problems:
        del table[key]
        return Filling(problems[0], unset=may_keep and not any(values))
    return Filling() if values else None


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _map_texts(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [_map_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
