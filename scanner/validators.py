"""What a connection's fields may hold. No message repeats a value that could be a secret."""

import re

from django.core.exceptions import ValidationError

_LABEL = r"[a-zA-Z_][a-zA-Z0-9_]*"
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`)"""
MATCHER = rf"\s*({_LABEL})\s*(=~|!~|!=|=)\s*({_STRING})\s*"
"""One label matcher. Its groups are the label, the operator, and the value in its quotes."""
_MATCHERS = rf"{MATCHER}(?:,{MATCHER})*,?\s*"


def validate_timeout(seconds: float) -> None:
    if not 0 < seconds <= 120:
        raise ValidationError("The time-out must be above zero and at most 2m.")


def validate_label(name: str) -> None:
    if not re.fullmatch(_LABEL, name):
        raise ValidationError("A label's name holds only letters, digits and underscores.")


def validate_selector(selector: str) -> None:
    if not re.fullmatch(rf"{_MATCHERS}|\{{{_MATCHERS}\}}", selector.strip()):
        raise ValidationError('Write label matchers, such as cluster="eu", job=~"shop.*".')
