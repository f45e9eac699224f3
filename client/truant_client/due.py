"""The due time that a run says it fills."""

from __future__ import annotations

from truant_client.warning import warn
from truant_client.zone import zone_name


def due_fields(
    when: object, schedule: str | None, zone: str | None, *, subject: str, option: str
) -> dict[str, object]:
    """The event's fields. If `when` cannot be read, a warning names `subject` and `option`."""
    try:
        return {"scheduled_for": due_time(when, schedule, zone)}
    except ValueError as error:
        warn(f"{subject} is reported as ad hoc, because of {option}: {error}")
        return {"scheduled": False}


def due_time(when: object, schedule: str | None, zone: str | None) -> float:
    """Unix seconds for a time, or for the schedule's first due time on a date."""
    if isinstance(when, (int, float)):
        return when
    from datetime import datetime
    from zoneinfo import ZoneInfo

    *fields, last = (schedule or "").split() or [""]
    if len(fields) >= 5 and (last == "UTC" or last.partition("/")[2][:1].isalpha()):
        schedule, zone = " ".join(fields), last  # as in 0 22 * * 1-5 America/Chicago
    text = str(when).strip()
    try:
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise ValueError(f"{text!r} is not a date such as 2027-03-01 or 2027-03-01T02:00") from None
    if len(text) <= len("2027-03-01"):
        moment = moment.replace(**_first_time_of_day(schedule or ""))  # type: ignore[arg-type]
    if zone and moment.tzinfo is None:
        try:
            moment = moment.replace(tzinfo=ZoneInfo(zone_name(zone)))
        except (KeyError, OSError):
            raise ValueError(f"{zone!r} is not a time zone known to this host") from None
    return moment.timestamp()


def _first_time_of_day(schedule: str) -> dict[str, int]:
    def lowest(field: str) -> int:
        starts = (part.replace("..", "-").split("/")[0].split("-")[0] for part in field.split(","))
        return min(int(start) if start.isdecimal() else 0 for start in starts)

    fields = schedule.split()
    clock = next((field.split(":") for field in fields if ":" in field), None)  # OnCalendar
    if clock is None:
        clock = fields[-4::-1] if len(fields) in (5, 6) else []
    return dict(zip(("hour", "minute", "second"), map(lowest, clock)))
