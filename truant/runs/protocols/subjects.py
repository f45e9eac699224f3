"""Finding out what a refused request was about, although its body may not even be JSON."""

import re

from truant.runs.events import ENDINGS, Refusal
from truant.runs.ingest.refusals import Subject

_NAME = re.compile(rb'"(?:pipeline|task|queue)" ?: ?"((?:[^"\\]|\\["\\/]){1,2000})"')
_STATE = re.compile(rb'"state" ?: ?"(\w{1,20})"')
_ESCAPE = re.compile(rb'\\(["\\/])')
_ENDINGS = [step.encode() for step in ENDINGS]


def subject_of(body: bytes, refusal: Refusal) -> Subject:
    """JSON is usually broken by output pasted into a string, which leaves the name whole."""
    if refusal.task:
        return Subject(refusal.task)
    name, state = (_at(refusal.position, pattern.findall(body)) for pattern in (_NAME, _STATE))
    return Subject(_ESCAPE.sub(rb"\1", name).decode(errors="replace"), state in _ENDINGS)


def _at(position: int | None, found: list[bytes]) -> bytes:
    return found[min(position or 0, len(found) - 1)] if found else b""
