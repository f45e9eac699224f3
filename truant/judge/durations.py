"""Durations as people type them ("1h30m") and as people read them ("2 hours")."""

import re

from truant.judge.times import DAY, HOUR

_SECONDS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": 60, "s": 1}
_UNIT = r"w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?"
_NUMBER = r"\d{1,12}(?:\.\d{1,6})?"
_PART = re.compile(rf"({_NUMBER})\s*({_UNIT})", re.IGNORECASE)
_WHOLE = re.compile(rf"(?:{_PART.pattern}\s*){{1,5}}", re.IGNORECASE)
_MONTHS_OR_YEARS = re.compile(r"\d\s*(?:mo|mons?|months?|mths?|y|yrs?|years?)(?![a-z])", re.I)
NAMED_UNITS = (("day", DAY), ("hour", HOUR), ("minute", 60), ("second", 1))
LONGEST = 3650 * DAY


def parse_duration(value: object) -> float:
    """Seconds from a number of seconds or from text such as "90s", "15m" or "1h30m"."""
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif _WHOLE.fullmatch(text):
        parts = _PART.findall(text)
        if _may_mean_months([unit for _, unit in parts]):
            raise ValueError(
                f'"{text[:40]}" is ambiguous as a duration: write minutes as 6m, '
                "or months in days, as 180d"
            )
        seconds = sum(float(number) * _SECONDS[unit[0].casefold()] for number, unit in parts)
    elif _MONTHS_OR_YEARS.search(text[:40]):
        raise ValueError(
            f'"{text[:40]}" is not a duration, as months and years vary in length: '
            "write days, such as 30d or 365d"
        )
    else:
        raise ValueError(
            f'"{text[:40]}" is not a duration: write seconds, or text such as 90s, 15m, 1h30m or 7d'
        )
    if seconds > LONGEST:
        raise ValueError(f'"{text}" is too long: a duration is at most 3650d')
    return seconds


def _may_mean_months(units: list[str]) -> bool:
    """Elsewhere `M` is months, and so is an `m` before weeks or days. `1H30M` leaves no doubt."""
    letters = "".join(unit if unit in ("M", "m") else unit[0].casefold() for unit in units)
    return bool(re.search(r"(?<!h)M(?!s)|[Mm][wd]", letters))


def format_duration(seconds: float) -> str:
    """The text that `parse_duration` reads back as the same value."""
    parts = []
    for unit in "dhm":
        count, seconds = divmod(seconds, _SECONDS[unit])
        if count:
            parts.append(f"{count:.0f}{unit}")
    if seconds or not parts:
        parts.append(f"{seconds:.6f}".rstrip("0").rstrip(".") + "s")
    return "".join(parts)


def duration_in_words(seconds: float) -> str:
    """Rounded down to one unit, or two while the first is small: "1 hour 30 minutes"."""
    words: list[str] = []
    rest = max(0, int(seconds))
    for name, size in NAMED_UNITS:
        count, rest = divmod(rest, size)
        last = bool(words) or count > 1
        if count:
            words.append(f"{count} {name}{'s' * (count != 1)}")
        if last:
            break
    return " ".join(words) or "0 seconds"


def exact_duration_in_words(seconds: float) -> str:
    """To the second, as in "2 hours 30 minutes", or more finely if it is short: "0.25 seconds"."""
    if 0 < seconds < 10 and seconds % 1:
        return f"{round(seconds, 3):g} seconds"
    words, rest = [], max(0, int(seconds))
    for name, size in NAMED_UNITS:
        count, rest = divmod(rest, size)
        words += [f"{count} {name}{'s' * (count != 1)}"] * bool(count)
    return " ".join(words) or "0 seconds"
