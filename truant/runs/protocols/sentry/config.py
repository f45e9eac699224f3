"""Reads a check-in's `monitor_config`.

A fault in it is recorded, and the check-in is still accepted: no SDK would send it again.
"""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from truant.judge.schedules import zones
from truant.judge.schedules.errors import ScheduleError
from truant.judge.times import DAY, HOUR
from truant.runs import fields
from truant.runs.events import Declaration
from truant.runs.protocols.objects import Object

_MINUTE = 60.0
_LONGEST_INTERVAL = 10**7
# The longest month and year, so that no task is due before its scheduler runs it.
_UNITS = {
    "minute": _MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
    "month": 31 * DAY,
    "year": 366 * DAY,
}
# For each of Sentry's settings: Truant's threshold, the factor to convert by, and the maximum.
_THRESHOLDS = {
    "checkin_margin": ("missed_after", _MINUTE, 40_320),
    "max_runtime": ("overrun_after", _MINUTE, 10_080),
    "failure_issue_threshold": ("failure_threshold", 1, 720),
}


class Config(NamedTuple):
    declaration: Declaration | None = None
    thresholds: dict[str, float] | None = None
    faults: tuple[str, ...] = ()


def read_config(check_in: Object, now: float) -> Config:
    given = check_in.get("monitor_config")
    if not given:
        return Config()
    if not isinstance(given, dict):
        return Config(faults=("monitor_config: must be a JSON object.",))
    declaration, thresholds, faults = None, {}, []
    if given.get("schedule"):
        try:
            declaration = _declaration(given, _is_from_beat(check_in), now)
        except ScheduleError as error:
            declaration = _as_written(given)
            faults.append(f"monitor_config.{error.field}: {error}")
    for field, (name, unit, most) in _THRESHOLDS.items():
        if given.get(field) in (None, ""):
            continue
        try:
            amount = fields.whole(given[field], 0, most)
        except ValueError as error:
            faults.append(f"monitor_config.{field}: {error}.")
            continue
        if amount or field == "checkin_margin":
            thresholds[name] = max(1, amount) * unit
    if thresholds.get("failure_threshold", 1) > 1:
        # Sentry's threshold is for every check-in that is not ok.
        thresholds["count_misses"] = True
    return Config(declaration, thresholds, tuple(faults))


def _is_from_beat(check_in: Object) -> bool:
    """Guess whether Celery beat sent it: beat's config has exactly these two settings."""
    sdk = check_in.get("sdk")
    integrations = sdk.get("integrations") if isinstance(sdk, dict) else None
    return (
        isinstance(integrations, list)
        and "celery" in integrations
        and check_in["monitor_config"].keys() == {"schedule", "timezone"}
    )


def _declaration(given: Object, from_beat: bool, now: float) -> Declaration:
    schedule = _schedule(given)
    if schedule.get("type") == "interval":
        return fields.declaration(None, _period(schedule), None, None, now)
    if schedule.get("type") != "crontab":
        raise ScheduleError('Its type must be "crontab" or "interval".')
    expression, zone = schedule.get("value"), given.get("timezone")
    likely, other = ("celery", "cron") if from_beat else ("cron", "celery")
    try:
        return fields.declaration(expression, None, zone, likely, now)
    except ScheduleError:
        with suppress(ScheduleError):
            return fields.declaration(expression, None, zone, other, now)
        raise


def _schedule(given: Object) -> Object:
    schedule = given["schedule"]
    return schedule if isinstance(schedule, dict) else {"type": "crontab", "value": schedule}


def _period(schedule: Object) -> int:
    if (unit := _UNITS.get(str(schedule.get("unit")).lower().removesuffix("s"))) is None:
        raise ScheduleError(f"Its unit must be one of {', '.join(_UNITS)}.")
    try:
        return int(fields.whole(schedule.get("value"), 1, _LONGEST_INTERVAL) * unit)
    except ValueError:
        raise ScheduleError("Its value must be a whole number of units, at least 1.") from None


def _as_written(given: Object) -> Declaration:
    """The schedule that could not be parsed, to be stored as it was sent.

    The task then shows as unknown, with the reason. Keeping its previous schedule instead would
    judge the job by one that it no longer follows.
    """
    schedule = _schedule(given)
    value: Any = schedule.get("value")
    is_text = schedule.get("type") == "crontab" and isinstance(value, str) and value.strip()
    written = value if is_text and len(value) <= fields.MAX_SCHEDULE else json.dumps(schedule)
    zone = fields.text(given.get("timezone") or "UTC", zones.MAX_NAME_LENGTH)
    return Declaration(fields.text(written[: fields.MAX_SCHEDULE]), None, zone, "cron")
