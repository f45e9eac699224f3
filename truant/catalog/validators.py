"""What URLs, headers, names and an override's scope may hold. No message repeats a secret."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from truant.judge.record.outcomes import parse_objective

ENCODE_PASSWORD = "If it holds a password, percent-encode that: / is %2F."
_LONGEST_NAME = 500
_ROLE_KEYS = ("admins", "responders", "viewers")


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        usable = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        return False
    return bool(usable) and " " not in url and url.isprintable()


def could_be_a_token(text: str) -> bool:
    """One word of printable ASCII, which is safe to send in a header."""
    return bool(re.fullmatch("[!-~]+", text))


def validate_url(url: str) -> None:
    if not is_http_url(url):
        advice = f" {ENCODE_PASSWORD}" if "@" in url else ""
        raise ValidationError(f"Write an http or https URL, such as http://127.0.0.1:9090.{advice}")


def validate_link(url: str) -> None:
    if not is_http_url(url):
        raise ValidationError("Write an http or https URL, such as https://wiki.example/export.")


def validate_completion_url(url: str) -> None:
    if not is_http_url(url) or "{run_id}" not in "".join(urlsplit(url)[2:4]):
        raise ValidationError(
            "Write an http or https URL with {run_id} in its path or query, "
            "such as https://shop.example/exports/{run_id}."
        )


def validate_header_value(value: object, what: str = "It") -> None:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~][ -~]*", value):
        raise ValidationError(f"{what} must be one line of plain ASCII text.")


def validate_headers(headers: object) -> None:
    if not isinstance(headers, dict):
        raise ValidationError("Headers are pairs of a name and a value.")
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ValidationError("A header's name holds only letters, digits and hyphens.")
        if name.lower() in ("content-length", "transfer-encoding"):
            raise ValidationError(f"Truant sets {name} itself.")
        validate_header_value(value, f"The value of {name}")


def validate_scope(name: str) -> None:
    if "*" in name:
        raise ValidationError("Only the task takes a pattern. Give one name, or none for all.")


def validate_printable(name: str) -> None:
    if not name.isprintable():
        raise ValidationError("A name holds only printable characters.")


def validate_names(names: object) -> None:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValidationError("Write a list of names.")
    for name in names:
        if not 0 < len(name) <= _LONGEST_NAME:
            raise ValidationError(f"A name has 1 to {_LONGEST_NAME} characters.")
        validate_printable(name)


def validate_sso_groups(groups: object) -> None:
    if not isinstance(groups, dict) or groups.keys() - _ROLE_KEYS:
        raise ValidationError(f"Give groups only for {', '.join(_ROLE_KEYS)}.")
    for names in groups.values():
        validate_names(names)


def validate_objective(value: str) -> None:
    try:
        parse_objective(value)
    except ValueError as error:
        raise ValidationError(f"It {error}.") from None
