"""Parsing and applying PromQL's label matchers, for series that Truant filters by itself."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError

from scanner.validators import MATCHER, validate_selector

Labels = Mapping[str, str]
_SERIES = re.compile(r"\s*([a-zA-Z_:][a-zA-Z0-9_:]*)\s*(?:\{\s*\}|(\{.*\}))?\s*", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str
    pattern: Any = None
    """`value` compiled, for the operators that take a regular expression."""

    def fits(self, labels: Labels) -> bool:
        found = labels.get(self.label, "")
        same = bool(self.pattern.fullmatch(found)) if self.pattern else found == self.value
        return same == self.operator.startswith("=")


def all_fit(matchers: Iterable[Matcher], labels: Labels) -> bool:
    return all(matcher.fits(labels) for matcher in matchers)


def parse_matchers(text: str) -> tuple[Matcher, ...]:
    """Raises ValidationError."""
    if text.strip():
        validate_selector(text)
    matchers = []
    for label, operator, quoted in re.findall(MATCHER, text):
        value = quoted[1:-1]
        if quoted[0] != "`":  # Between backticks, a backslash is only itself.
            value = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), value)
        pattern = _compile(label, value) if "~" in operator else None
        matchers.append(Matcher(label, operator, value, pattern))
    return tuple(matchers)


@lru_cache(maxsize=16_384)
def parse_series(text: str) -> tuple[str, tuple[Matcher, ...]]:
    """A metric's name and its matchers. Raises ValidationError."""
    if not (match := _SERIES.fullmatch(text)):
        raise ValidationError(
            "Write a metric's name and any label matchers, with no function or operator, "
            'such as backup_last_success_seconds{job="db"}.'
        )
    return match[1], parse_matchers(match[2] or "")


def validate_series(text: str) -> None:
    parse_series(text)


def _compile(label: str, pattern: str) -> Any:
    """RE2 has Prometheus's syntax and, unlike `re`, cannot be made to hang by backtracking."""
    import re2

    options = re2.Options()
    options.dot_nl, options.log_errors = True, False
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else "it is not text"
        raise ValidationError(f"The pattern for {label} cannot be read: {cause}.") from None
