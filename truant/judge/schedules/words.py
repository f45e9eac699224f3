"""Plain English for the parts of a schedule.

Words are made from the values a field stands for, not from how it was written: `*/90` in the
minute field is hourly, whatever it looks like.
"""

from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import groupby

from truant.judge.durations import NAMED_UNITS
from truant.judge.schedules.due_times import YEARS, Recurrence, TimesOfDay
from truant.judge.times import HOUR
from truant.wording import joined_with_and

WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def pattern_words(pattern: Recurrence) -> str:
    parts = [_time_words(pattern.times), pattern.day_words]
    if len(pattern.months) < len(MONTHS):
        parts.append(
            "in " + joined_with_and(_spans(pattern.months, lambda month: MONTHS[month - 1]))
        )
    if len(pattern.years) < len(YEARS):
        parts.append("in " + joined_with_and(_spans(pattern.years, str)))
    words = ", ".join(part for part in parts if part)
    if words == parts[0] and len(pattern.times.hours) < 24 and words.startswith("At"):
        words += " every day"
    return f"{words} ({pattern.zone.key})"


def period_words(every: float) -> str:
    unit, size = next((each for each in NAMED_UNITS if every % each[1] == 0), ("second", 1))
    period = unit if every == size else f"{every / size:.12g} {unit}s"
    return f"Every {period}, counted from the last run"


def month_day_words(days: Collection[int], others: Iterable[str] = ()) -> str:
    """Names days of the month, or nothing for all of them. Negative days count from the end."""
    numbered = [day for day in days if day > 0]
    if len(numbered) == 31:
        return ""
    parts = _spans(numbered, str)
    if parts:
        parts[0] = ("day " if len(numbered) == 1 else "days ") + parts[0]
    from_end = [day for day in days if day < 0]
    parts += _spans(from_end, lambda day: f"the {_from_end(-day)} day")
    return joined_with_and([*parts, *others]) + " of the month"


def weekday_words(weekdays: Collection[int], nth: Iterable[tuple[int, int]] = ()) -> str:
    """Names weekdays (Sunday is 0), or nothing for all. `nth` pairs a weekday with its week."""
    from_monday = {day or 7 for day in weekdays}
    if len(from_monday) == 7:
        return ""
    parts = _spans(from_monday, lambda day: WEEKDAYS[day % 7])
    parts += [
        f"the {_ordinal(week) if week > 0 else 'last'} {WEEKDAYS[day % 7]} of the month"
        for day, week in sorted(nth)
    ]
    return joined_with_and(parts)


def day_words(month_days: str, weekdays: str, *, both: bool) -> str:
    """Joins the two day fields: `both` must match, or either may."""
    if month_days and weekdays:
        if both:
            return f"on {month_days}, only if it is {weekdays.replace(' and ', ' or ')}"
        return f"on {month_days} and also on {weekdays}"
    return f"on {month_days or weekdays}" if both and (month_days or weekdays) else ""


@lru_cache(maxsize=1024)  # The library loads its translations again at each call.
def _time_words(times: TimesOfDay) -> str:
    if len(times) <= 6:
        width = 5 if times.seconds == (0,) else 8
        clock = (times[index] for index in range(len(times)))
        return "At " + joined_with_and(
            [f"{t // HOUR:02}:{t // 60 % 60:02}:{t % 60:02}"[:width] for t in clock]
        )

    from cron_descriptor import Options, get_description

    # The library words hour 3 as "at 03:00", which misleads if the hour has other due times.
    hours, during = _field(times.hours, 24), ""
    if len(times.hours) < 24 and "-" not in hours and len(times) > len(times.hours):
        noun = "hour" if len(times.hours) == 1 else "hours"
        hours, during = "*", f", during {noun} {joined_with_and(_spans(times.hours, str))}"
    fields = [_field(times.minutes, 60), hours, "*", "*", "*"]
    if times.seconds != (0,):
        fields.insert(0, _field(times.seconds, 60))
    options = Options()
    options.locale_code = "en_US"
    options.use_24hour_time_format = True
    return get_description(" ".join(fields), options) + during


def _field(values: tuple[int, ...], size: int) -> str:
    """The values as a cron field, with a step only where the gaps really are even."""
    if len(values) == size:
        return "*"
    if len(values) > 1 and size % values[1] == 0 and values == tuple(range(0, size, values[1])):
        return f"*/{values[1]}"
    if len(values) > 2 and values[-1] - values[0] == len(values) - 1:
        return f"{values[0]}-{values[-1]}"
    return ",".join(map(str, values))


def _spans(values: Iterable[int], name: Callable[[int], str]) -> list[str]:
    spans = []
    for _, group in groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0]):
        names = [name(value) for _, value in group]
        spans += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
    return spans


def _ordinal(number: int) -> str:
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(number % 20, "th")
    return f"{number}{suffix}"


def _from_end(number: int) -> str:
    return "last" if number == 1 else f"{_ordinal(number)} last"
