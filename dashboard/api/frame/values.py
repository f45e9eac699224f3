"""The values that the API takes, each refused with its cause before it reaches the database."""

from datetime import datetime
from typing import Annotated, Any

import pydantic
from django.utils import timezone
from pydantic import AfterValidator, BeforeValidator, Field

from truant.catalog.models import MAX_TASK_NAME
from truant.db.text import is_storable
from truant.judge.durations import parse_duration
from truant.judge.times import parse_time

BODY_FORMS = ("first form", "second form")
"""Tags for a body that has two forms. Errors leave them out."""


def _storable(text: str) -> str:
    if not is_storable(text):
        raise ValueError("holds a NUL character")
    return text


def _quotable(value: Any) -> str:
    # JSON can hold half of a surrogate pair. An error message that quoted it could not be encoded.
    return str(value).encode(errors="replace").decode()


def _moment(value: Any) -> datetime:
    return parse_time(_quotable(value), timezone.get_default_timezone())


Text = Annotated[str, AfterValidator(_storable)]
Name = Annotated[str, Field(max_length=MAX_TASK_NAME), AfterValidator(_storable)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Duration = Annotated[
    float,
    BeforeValidator(lambda value: parse_duration(_quotable(value))),
    pydantic.WithJsonSchema({"type": ["string", "number"], "examples": ["15m", 900]}),
]


class Shape(pydantic.BaseModel):
    """A JSON object with these fields and no others, so that a misspelt one is never ignored."""

    model_config = pydantic.ConfigDict(extra="forbid", use_attribute_docstrings=True)
