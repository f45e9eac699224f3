"""An entry as JSON, and the schemas of that, both derived from its section's keys."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated, Any, get_type_hints

import pydantic
from pydantic import Field, TypeAdapter, WithJsonSchema

from dashboard.api.frame.values import Shape
from provisioning.config.keys import Key
from provisioning.config.sections.base import Section
from provisioning.config.value_schemas import Schema
from truant.judge.thresholds import THRESHOLDS
from truant.shapes import JsonShape


class Identified(JsonShape):
    id: int


class Keys(pydantic.BaseModel):
    """Takes any JSON object, because the section checks it. Its keys are in `model_extra`."""

    model_config = pydantic.ConfigDict(extra="allow")


def shown_keys(section: Section, base: type[JsonShape]) -> dict[str, Key]:
    """Those that an answer gives, besides the fields of `base`."""
    taken = base.attributes()
    return {name: key for name, key in section.keys.items() if not (key.secret or name in taken)}


def secret_keys(section: Section) -> list[str]:
    return [name for name, key in section.keys.items() if key.secret]


def json_value(name: str, key: Key, values: Mapping[str, Any]) -> Any:
    """A stored value in a form that the key reads back. What is not set is null."""
    value = values.get(name)
    if value is None and name in THRESHOLDS and name in values:
        return key.show(value)  # Switched off, which differs from inheriting.
    if value is None or value == "":
        return None
    if isinstance(value, str | bool | list | dict):
        return value
    with suppress(ValueError):
        if isinstance(value, int | float) and key.read(value) == value:
            return value
    return key.show(value)


def answer_shape(title: str, section: Section, base: type[JsonShape]) -> type[Shape]:
    described = TypeAdapter(base).json_schema()["properties"]
    fields: dict[str, Any] = {
        name: (kind, Field(description=described[name].get("description")))
        for name, kind in get_type_hints(base).items()
    }
    for name, key in shown_keys(section, base).items():
        fields[name] = Annotated[Any, WithJsonSchema(_or_null(key.schema))]
    if secret_keys(section):
        fields["secrets"] = (list[str], Field(description="The secret keys that have a value"))
    fields["source"] = (str | None, Field(description="The config file that owns it"))
    about_warnings = "What is probably a mistake. Only the answer to a write has this"
    fields["warnings"] = (list[str], Field([], description=about_warnings))
    return pydantic.create_model(title, __base__=Shape, **fields)


def body_shape(
    title: str,
    section: Section,
    required: Collection[str],
    read_only: Collection[str],
    example: Mapping[str, Any],
) -> type[Keys]:
    properties: dict[str, Any] = {name: {"readOnly": True} for name in read_only}
    for name, key in section.keys.items():
        schema = key.schema if name in section.required else _or_null(key.schema)
        properties[name] = {**schema, "writeOnly": True} if key.secret else dict(schema)
    described: dict[str, Any] = {
        "properties": properties,
        **({"required": list(required)} if required else {}),
        "additionalProperties": False,
        "examples": [dict(example)],
    }
    config = pydantic.ConfigDict(json_schema_extra=described)
    return pydantic.create_model(title, __base__=Keys, __config__=config)


def _or_null(schema: Schema) -> dict[str, Any]:
    notes = {name: schema[name] for name in ("description", "default") if name in schema}
    own = {name: value for name, value in schema.items() if name not in notes}
    return {**notes, "anyOf": [*own.get("anyOf", [own]), {"type": "null"}]}
