"""The stretch of time that a timeline covers, and how people write one."""

import re
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from truant.judge.times import DAY, parse_time

MOST_DAYS = 35
_MINUTE = 60
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])")


class Window(NamedTuple):
    """In Unix seconds. The start is included, and the end is not."""

    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start


def read_window(start: str, end: str, at: str, zone: tzinfo, now: float) -> Window:
    """From the texts of `from`, `to` and `at`, which may be blank. Raises ValueError.

    By default it begins now and lasts a day. One moment stands for the minute that it begins.
    """
    if at and (start or end):
        raise ValueError("give either at, or from and to")
    first = _moment(start or at, zone, now - now % _MINUTE) if start or at else now
    last = first if at else _moment(end, zone, first) if end else first + DAY
    if last < first:
        raise ValueError("to is before from" if start else "to is in the past: give from too")
    if last - first > MOST_DAYS * DAY:
        raise ValueError(f"from and to are more than {MOST_DAYS} days apart")
    return Window(first, last if last > first else first + _MINUTE)


def _moment(text: str, zone: tzinfo, earliest: float) -> float:
    """A time of day with no date is the first such from `earliest` on."""
    if not (found := _TIME_OF_DAY.fullmatch(text.strip())):
        return parse_time(text.encode(errors="replace").decode(), zone).timestamp()
    day, clock = datetime.fromtimestamp(earliest, zone).date(), time(int(found[1]), int(found[2]))
    moments = (datetime.combine(day + timedelta(days=n), clock, zone).timestamp() for n in (0, 1))
    return next(moment for moment in moments if moment >= earliest)
