"""The JSON Schema of the config file, with which editors complete and check it."""

from provisioning.config.keys import Key
from provisioning.config.sections.base import Section
from provisioning.config.sections.registry import SECTIONS
from provisioning.config.value_schemas import FLAG, TEXT, Schema

_WITH_VARIABLE = {"type": "string", "pattern": r"\$\{[A-Za-z_][A-Za-z0-9_]*\}"}
_SOURCE = {**TEXT, "description": "The name by which Truant knows this file when it prunes"}
_SNAPSHOT = {**FLAG, "description": "It may repeat what other files own, and keep stored secrets"}


def file_schema() -> Schema:
    return {
        # The latest draft that Taplo reads.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Truant's config file",
        "type": "object",
        "properties": {"source": _SOURCE, "snapshot": _SNAPSHOT}
        | {one.name: _of_section(one) for one in SECTIONS},
        "additionalProperties": False,
    }


def _of_section(section: Section) -> Schema:
    entry = {
        "type": "object",
        "properties": {name: _of_key(key) for name, key in section.keys.items()},
        **({"required": section.required} if section.required else {}),
        "additionalProperties": False,
    }
    entries = {"type": "array", "items": entry}
    if section.identity:
        return entries
    return {"anyOf": [entry, entries]} if section.has_one_row_for_each_team else entry


def _of_key(key: Key) -> Schema:
    if key.expands and "pattern" in key.schema:
        return {
            "description": key.schema.get("description", ""),
            "anyOf": [key.schema, _WITH_VARIABLE],
        }
    return key.schema
