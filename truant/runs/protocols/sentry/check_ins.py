"""Turns a check-in into an event."""

import re
from functools import lru_cache
from typing import Any

from django.utils.text import slugify

from truant.catalog.models import MAX_TASK_NAME
from truant.judge.facts import TaskKey
from truant.judge.times import DAY
from truant.runs import fields
from truant.runs.events import Event, Refusal, Step
from truant.runs.models import MAX_RUN_ID
from truant.runs.protocols.objects import Object, environment_of, optional, required
from truant.runs.protocols.sentry import envelope
from truant.runs.protocols.sentry.config import read_config

MAX_DURATION = 366 * DAY

_STEPS = {"in_progress": Step.STARTED, "ok": Step.SUCCEEDED, "error": Step.FAILED}
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


def parse_envelope(body: bytes, service: str, now: float) -> list[Event]:
    """Leaves out every item that is not a check-in."""
    events = []
    for position, (kind, payload) in enumerate(envelope.items(body)):
        if kind == "check_in":
            try:
                given = envelope.json_object(payload, "The check-in")
                # Date each item a microsecond after the last, so that the last ending wins.
                events.append(parse_check_in(given, service, now + position * 1e-6))
            except Refusal as refusal:
                refusal.position = position
                raise
    return events


def parse_check_in(given: Object, service: str, now: float) -> Event:
    task = TaskKey(service, environment_of(given), required(given, "monitor_slug", _task_name))
    try:
        return _event(given, task, now)
    except Refusal as refusal:
        refusal.task = task.name
        raise


def _event(given: Object, task: TaskKey, now: float) -> Event:
    step = required(given, "status", _step)
    config = read_config(given, now)
    faults = list(config.faults)
    values: dict[str, Any] = {}
    duration = None
    if step is Step.STARTED:
        # A repeated `in_progress` is a heartbeat: the run's time limit counts anew from it.
        values["progress_at"] = values["renewed_at"] = now
    else:
        try:
            # Set the start time without a start event. A task that has sent one is expected to
            # report at its due time, and this job may only ever report when it ends.
            if (duration := optional(given, "duration", _duration)) is not None:
                values["started_at"] = now - duration
        except Refusal as refusal:
            faults.append(str(refusal))
    if host := fields.label(given.get("server_name")):
        values["host"] = host
    if faults:
        values["message"] = fields.free_text(f"Truant could not read {' '.join(faults)}")
    return Event(
        task,
        optional(given, "check_in_id", _run_id) or "",
        step,
        now,
        stamped=False,
        values=values,
        declaration=config.declaration,
        thresholds=config.thresholds,
        failed_after=duration if step is Step.FAILED else None,
    )


def _task_name(value: Any) -> str:
    return _slug(fields.name(value, MAX_TASK_NAME))


@lru_cache(maxsize=16_384)
def _slug(name: str) -> str:
    """Like Sentry's slug, but long and in any alphabet, so that different names stay apart."""
    return slugify(name, allow_unicode=True)[:MAX_TASK_NAME] or name


def _step(value: Any) -> Step:
    if (step := _STEPS.get(str(value).lower())) is None:
        raise ValueError(f"must be one of {', '.join(_STEPS)}")
    return step


def _run_id(value: Any) -> str:
    """Blank for the id of all zeros, which means the latest open run."""
    given = fields.identifier(value, MAX_RUN_ID)
    if not _UUID.fullmatch(given):
        return given
    digits = given.replace("-", "").lower()
    return digits if digits.strip("0") else ""


def _duration(value: Any) -> float:
    if (seconds := fields.age(value)) > MAX_DURATION:
        raise ValueError("must be in seconds, and at most a year")
    return seconds
