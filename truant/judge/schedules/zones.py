"""Time zones: reading their names and finding their clock changes."""

import difflib
import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from importlib import resources
from zoneinfo import ZoneInfo

from truant.judge.schedules.errors import ScheduleError
from truant.judge.times import DAY

MAX_NAME_LENGTH = 64
FIXED_OFFSET = re.compile(r"(utc|gmt)?_?[+\-\u2212]_?\d[\d:.]*")
# Abbreviations are refused, because each covers only summer or winter time, or several zones.
# This table is used only to suggest a zone in the error.
ABBREVIATIONS = {
    "aedt": "Australia/Sydney",
    "aest": "Australia/Sydney",
    "bst": "Europe/London",
    "cdt": "America/Chicago",
    "cest": "Europe/Berlin",
    "cst": "America/Chicago",
    "edt": "America/New_York",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
    "mdt": "America/Denver",
    "pdt": "America/Los_Angeles",
    "pst": "America/Los_Angeles",
    "z": "UTC",
}


def parse_zone(name: str) -> ZoneInfo:
    """The zone with this IANA name, whatever its case and spacing."""
    advice = "Write an IANA name such as Europe/Berlin or UTC."
    if len(name) > MAX_NAME_LENGTH:
        raise ScheduleError(
            f"The time zone is longer than {MAX_NAME_LENGTH} characters. {advice}", "timezone"
        )
    key = "/".join("_".join(part.split()) for part in name.lower().split("/"))
    if key in _names():
        return ZoneInfo(_names()[key])
    if FIXED_OFFSET.fullmatch(key):
        raise ScheduleError(
            f"{name.strip()!r} is a fixed offset, which does not follow clock changes. {advice}",
            "timezone",
        )
    if nearest := _nearest(key):
        advice = f"Did you mean {nearest}?"
    raise ScheduleError(f"{name.strip()!r} is not a known time zone. {advice}", "timezone")


def is_zone(word: str) -> bool:
    """Whether a word is meant as a zone, even a mistyped one, rather than a weekday or command."""
    key = word.lower()
    area = key.partition("/")[0] + "/"
    return key in _names() or key in ABBREVIATIONS or any(n.startswith(area) for n in _names())


def zone_names() -> list[str]:
    return sorted(_names().values())


@cache
def _names() -> dict[str, str]:
    # The host's own list has entries such as "localtime" that differ from host to host.
    names = resources.files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {name.lower(): name for name in names if name != "Factory"}


@lru_cache(maxsize=256)
def _nearest(key: str) -> str | None:
    # The city decides: a long shared prefix such as "America/" makes any two names look alike.
    cities = {lower.rpartition("/")[2]: name for lower, name in reversed(_names().items())}
    cities |= ABBREVIATIONS
    close = difflib.get_close_matches(key.rpartition("/")[2], cities, n=1, cutoff=0.75)
    return cities[close[0]] if close else None


@dataclass(frozen=True, slots=True)
class Offsets:
    """A zone's UTC offsets around one day. They differ if its clocks change, `at` that time."""

    before: int
    after: int
    at: int


@lru_cache(maxsize=8192)
def offsets_around(zone: ZoneInfo, day: int) -> Offsets:
    """The offsets around a local date, given in days since 1970."""

    def offset(t: int) -> int:
        shift = datetime.fromtimestamp(t, zone).utcoffset()
        return int(shift.total_seconds()) if shift else 0

    window = range((day - 1) * DAY, (day + 2) * DAY)
    before, after = offset(window[0]), offset(window[-1])
    if before == after:
        return Offsets(before, after, window[0])
    change = bisect_left(window, True, key=lambda t: offset(t) == after)
    return Offsets(before, after, window[change])
