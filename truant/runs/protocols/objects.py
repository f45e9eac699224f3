"""Reading the fields of a JSON object that a job sent, with a refusal that names the bad one."""

from collections.abc import Callable
from typing import Any, TypeVar

from truant.catalog.models import MAX_ENVIRONMENT_NAME
from truant.judge.facts import DEFAULT_ENVIRONMENT
from truant.runs import fields
from truant.runs.events import Refusal

T = TypeVar("T")
Object = dict[str, Any]


def environment_of(given: Object) -> str:
    return optional(given, "environment", fields.name, MAX_ENVIRONMENT_NAME) or DEFAULT_ENVIRONMENT


def optional(given: Object, field: str, read: Callable[..., T], *limits: int) -> T | None:
    """The field as `read` parses it. None if missing, null or "" (an unset shell variable)."""
    value = given.get(field)
    if value is None or value == "":
        return None
    try:
        return read(value, *limits)
    except ValueError as error:
        raise Refusal(f"{field}: {error}.", field) from None
    except RecursionError:
        raise Refusal(f"{field}: is nested too deep.", field) from None


def required(given: Object, field: str, read: Callable[..., T], *limits: int) -> T:
    if (value := optional(given, field, read, *limits)) is None:
        raise Refusal(f"{field}: is required.", field)
    return value
