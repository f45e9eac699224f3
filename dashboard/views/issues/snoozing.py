"""When a snooze that was chosen on a page ends."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.utils import timezone

from dashboard.forms.times import in_zone
from truant.judge.durations import parse_duration
from truant.judge.times import parse_time

MORNING = time(9)


def snooze_end(preset: str, typed: str, now: datetime) -> datetime:
    """A duration, `morning`, `monday`, or `until` for what was typed in the viewer's zone."""
    local = timezone.localtime(now)
    if preset in ("morning", "monday"):
        # To someone woken at two, the morning is today's.
        days = (local.date() + timedelta(days=ahead) for ahead in range(8))
        mornings = (
            datetime.combine(day, MORNING, local.tzinfo)
            for day in days
            if preset == "morning" or day.weekday() == 0
        )
        return next(morning for morning in mornings if morning > now)
    if preset != "until":
        return now + timedelta(seconds=parse_duration(preset))
    if not typed.strip():
        raise ValueError("Choose the date and time at which the snooze ends.")
    zone = ZoneInfo(timezone.get_current_timezone_name())
    end = parse_time(typed, zone)
    try:
        # A time that was typed with an offset keeps that offset, and is never in doubt.
        end = in_zone(end.replace(tzinfo=None), zone) if end.tzinfo is zone else end
    except ValidationError as error:
        raise ValueError(error.message) from None
    if end <= now:
        raise ValueError("That time has passed. Choose one in the future.")
    return end
