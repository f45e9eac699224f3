"""What a connection's fields may hold. No message repeats a value that could be a secret."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

_LABEL = r"[a-zA-Z_][a-zA-Z0-9_]*"
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`)"""
_MATCHER = rf"\s*{_LABEL}\s*(?:=~|!~|!=|=)\s*{_STRING}\s*"
_MATCHERS = rf"{_MATCHER}(?:,{_MATCHER})*,?\s*"


def validate_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", url):
        raise ValidationError("Write an http or https URL, such as http://127.0.0.1:9090.")


def validate_header_value(value: object) -> None:
    if not isinstance(value, str) or not re.fullmatch(r"(?:[!-~][ -~]*)?", value):
        raise ValidationError("A header's value must be one line of plain ASCII text.")


def validate_headers(headers: object) -> None:
    if not isinstance(headers, dict):
        raise ValidationError("Headers are pairs of a name and a value.")
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValidationError("A header's name holds only letters, digits and hyphens.")
        validate_header_value(value)


def validate_timeout(seconds: float) -> None:
    if not 0 < seconds <= 120:
        raise ValidationError("The time-out must be above zero and at most 2m.")


def validate_label(name: str) -> None:
    if not re.fullmatch(_LABEL, name):
        raise ValidationError("A label's name holds only letters, digits and underscores.")


def validate_selector(selector: str) -> None:
    if not re.fullmatch(rf"{_MATCHERS}|\{{{_MATCHERS}\}}", selector.strip()):
        raise ValidationError('Write label matchers, such as cluster="eu", job=~"shop.*".')
