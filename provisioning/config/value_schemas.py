"""The JSON Schema of each type of value that a key takes.

A schema gives the usual way to write a value. Reading is more lenient, for example about case.
"""

from collections.abc import Mapping
from typing import Any

from django.db import models

from truant.judge.durations import LONGEST, format_duration
from truant.judge.hosts import ANY, AUTO
from truant.judge.thresholds import OFF, Threshold, Unit

Schema = Mapping[str, Any]

_NUMBER = r"[0-9]{1,12}(\.[0-9]{1,6})?"
_UNIT = "(w|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"


def _text_like(pattern: str, example: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$", "examples": [example]}


TEXT: Schema = {"type": "string"}
TEXTS: Schema = {"anyOf": [{"type": "array", "items": TEXT}, TEXT]}
TABLE: Schema = {"type": "object", "additionalProperties": TEXT}
FLAG: Schema = {"type": "boolean"}
COUNT: Schema = {"type": "integer", "minimum": 1, "maximum": 999_999}
DURATION: Schema = {
    "anyOf": [
        _text_like(f"{_NUMBER}|({_NUMBER} ?{_UNIT} ?){{1,5}}", "15m"),
        {"type": "number", "minimum": 0, "maximum": LONGEST},
    ]
}
UUID = _text_like("[0-9a-fA-F-]{32,36}", "5f0c3a9e-8d1b-4c7a-9e2f-6b4d8a1c7e30")
# Editors show TOML's own dates and times to a schema as text.
TIME = _text_like(r"[0-9]{1,2}(:[0-9]{2}){1,2}(\.[0-9]+)?", "08:00")
DATE = _text_like(_DAY, "2027-03-01")
MOMENT = _text_like(f"{_DAY}([T ][0-9:.]+(Z|[+-][0-9:]+)?)?", "2027-03-01T22:00:00Z")
PERCENTAGE: Schema = {
    "type": "string",
    "description": "The share of due times that should be on time",
    "examples": ["99%", "99.9%"],
}
HOSTS: Schema = {
    "description": "The hosts that must each run the task",
    "anyOf": [{"enum": [AUTO, ANY]}, {"type": "array", "items": TEXT, "minItems": 1}],
}
_BY_UNIT = {Unit.DURATION: DURATION, Unit.COUNT: COUNT, Unit.FLAG: FLAG, Unit.ASSERTIONS: TEXTS}


def of_field(field: models.Field, of_its_type: Schema) -> Schema:
    """Adds what a model's field says about itself."""
    schema = dict(of_its_type)
    if field.help_text:
        schema["description"] = str(field.help_text)
    if of_its_type == TEXT and field.max_length:
        schema["maxLength"] = field.max_length
    if isinstance(field.default, str | int | float):
        is_duration = of_its_type == DURATION
        schema["default"] = format_duration(float(field.default)) if is_duration else field.default
    return schema


def of_threshold(threshold: Threshold) -> Schema:
    schema = _BY_UNIT.get(threshold.unit, {})
    if schema and threshold.default is None:
        words = [OFF, False] if threshold.unset == OFF else [threshold.unset]
        schema = {"anyOf": [*schema.get("anyOf", [schema]), {"enum": words}]}
    built_in = threshold.format(threshold.default)
    return {**schema, "description": f"{threshold.meaning}. Built in: {built_in}"}
