"""What a task's filters make of a ping: by its method, and by keywords in its body."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from truant.catalog.models import WithoutKeyword


class Meaning(NamedTuple):
    suffix: str | None
    """The ending of a ping URL that says the same, such as "fail". None is a success."""
    error: str = ""
    """Why a filter took the ping for a failure."""


class PingFilter(NamedTuple):
    """The task's columns of the same names."""

    failure_keywords: str = ""
    success_keywords: str = ""
    start_keywords: str = ""
    without_keyword: str = WithoutKeyword.URL
    post_only: bool = False
    manual_resume: bool = False

    def refuses(self, method: str, is_retired: bool) -> bool:
        return (self.post_only and method != "POST") or (self.manual_resume and is_retired)

    def meaning(self, suffix: str | None, *body_parts: bytes) -> Meaning | None:
        """None if the ping is ignored. A keyword beats the URL's suffix."""
        if keyword := _first_found(self.failure_keywords, body_parts):
            return _failure(suffix, f'The ping holds the failure keyword "{keyword}".')
        if _first_found(self.success_keywords, body_parts):
            return Meaning(None)
        if _first_found(self.start_keywords, body_parts):
            return Meaning("start")
        if self.without_keyword == WithoutKeyword.FAIL:
            return _failure(suffix, "The ping holds none of the task's keywords.")
        return Meaning(suffix) if self.without_keyword == WithoutKeyword.URL else None


FILTER_FIELDS = PingFilter._fields
_NO_FILTER = list(PingFilter())


def filter_of(columns: Sequence[Any]) -> PingFilter | None:
    """From the values of FILTER_FIELDS. None if they let every ping through as it is."""
    return None if list(columns) == _NO_FILTER else PingFilter(*columns)


def _first_found(keywords: str, parts: Sequence[bytes]) -> str | None:
    words = filter(None, map(str.strip, keywords.split(",")))
    return next((word for word in words if any(word.encode() in part for part in parts)), None)


def _failure(suffix: str | None, error: str) -> Meaning:
    is_failing_exit_code = suffix and suffix.isdecimal() and int(suffix)
    return Meaning(suffix if is_failing_exit_code else "fail", error)
