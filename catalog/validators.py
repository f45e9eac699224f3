"""What the fields of a task and an override may hold, in a form or in a file."""

from urllib.parse import urlsplit

from django.core.exceptions import ValidationError


def validate_completion_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or url.split() != [url] or "{run_id}" not in parts.path + parts.query:
        raise ValidationError(
            "Write an http or https URL with {run_id} in its path or query, "
            "such as https://shop.example/exports/{run_id}."
        )


def validate_scope(name: str) -> None:
    if "*" in name:
        raise ValidationError("Only the task takes a pattern. Give one name, or none for all.")
