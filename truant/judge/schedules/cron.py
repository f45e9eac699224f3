"""Reads a cron expression as its scheduler does, by translating it into cronsim's syntax."""

import re
from calendar import monthrange
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim

from truant.judge.schedules import words
from truant.judge.schedules.due_times import OnJump, Recurrence, TimesOfDay
from truant.judge.schedules.errors import ScheduleError
from truant.wording import counted

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)
NEAREST_WEEKDAY = re.compile(r"(0?[1-9]|[12][0-9]|3[01])W")
NTH_WEEKDAY = re.compile(r"(\w+?)(L|#[1-5])", re.ASCII)
WEEKDAY_LIKE = re.compile(r"[*?]|\d(?!\d{3})|sun|mon|tue|wed|thu|fri|sat", re.IGNORECASE)
CELERY_REPR = re.compile(r"<crontab: (.*) \(m/h/dM/MY/d\)>")
CELERY_COLLECTION = re.compile(
    r"range\((\d{1,2}), ?(\d{1,2})(?:, ?([1-9]\d?))?\)|[\[{(](.*?)[\]})]"
)


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()


SECOND, MINUTE, HOUR = Field("second", 0, 59), Field("minute", 0, 59), Field("hour", 0, 23)
MONTH_DAY = Field("day of the month", 1, 31)
MONTH = Field("month", 1, 12, words.MONTHS)
WEEKDAY = Field("weekday", 0, 7, words.WEEKDAYS)
WEEKDAY_FROM_MONDAY = Field("weekday", 0, 6, (*words.WEEKDAYS[1:], words.WEEKDAYS[0]))


@dataclass(frozen=True)
class Dialect:
    """What sets one scheduler's cron apart. The defaults are Vixie cron's."""

    name: str
    needs_both_days: Callable[[str], bool]
    """Given the text of a day field: must a date match both day fields, or is one enough?"""
    missing: OnJump = OnJump.SKIP
    repeats: bool = True
    macros: bool = True
    question_mark: tuple[Field, ...] = ()
    sunday_is_7: bool = True
    special_days: bool = True
    """Whether L (last), W (nearest weekday) and # (nth weekday) are allowed."""
    open_steps: bool = True
    """Whether `5/15` is allowed, meaning `5-59/15`."""
    ranges_wrap: bool = False
    long_steps_wrap: bool = False
    monday_is_0: bool = False
    seconds: bool = False
    """Whether a sixth field, for seconds, may come first."""
    several_lines: bool = False
    ranges_start_at_7: bool = False
    """Whether a range of weekdays may start at 7, so that `7-4` is Sunday to Thursday."""


CRON = Dialect("cron", lambda field: field.startswith("*"), seconds=True)
# When the clocks change, Vixie cron runs a job with a fixed hour and minute exactly once.
# Jobs with a wildcard there follow the wall clock, so they may be skipped or repeated.
CRON_AT_FIXED_TIME = replace(CRON, missing=OnJump.RUN_AT_JUMP, repeats=False)
# Spring and node-cron, the schedulers that put seconds first.
CRON_WITH_SECONDS = Dialect("cron", lambda _: True, question_mark=(MONTH_DAY, WEEKDAY))
KUBERNETES = Dialect(
    "kubernetes",
    lambda field: not {"*", "?", "*/1", "?/1"}.isdisjoint(field.split(",")),
    question_mark=(MINUTE, HOUR, MONTH_DAY, MONTH, WEEKDAY),
    sunday_is_7=False,
    special_days=False,
)
LARAVEL = Dialect(
    "laravel",
    lambda field: field in ("*", "?"),
    question_mark=(MONTH_DAY, WEEKDAY),
    open_steps=False,
    long_steps_wrap=True,
    ranges_start_at_7=True,
)
CELERY = Dialect(
    "celery",
    lambda _: True,
    missing=OnJump.RUN_SHIFTED,
    repeats=False,
    macros=False,
    sunday_is_7=False,
    special_days=False,
    open_steps=False,
    ranges_wrap=True,
)
APSCHEDULER = Dialect(
    "apscheduler",
    lambda _: True,
    missing=OnJump.RUN_SHIFTED,
    macros=False,
    monday_is_0=True,
    seconds=True,
    several_lines=True,
)
BY_NAME = {dialect.name: dialect for dialect in (CRON, KUBERNETES, LARAVEL, CELERY, APSCHEDULER)}


def read_cron(expression: str, zone: ZoneInfo, dialect: Dialect) -> Recurrence:
    written = _split(expression, dialect)
    dialect = _variant(written, dialect)
    written = ["0", *written][-6:]
    layout = (SECOND, MINUTE, HOUR, MONTH_DAY, MONTH, WEEKDAY)
    second, minute, hour, days, month, weekdays = (
        _terms(text, field, dialect) for field, text in zip(layout, written, strict=True)
    )
    both = dialect.needs_both_days(written[3]) or dialect.needs_both_days(written[5])
    on_day, day_words = _read_days(days, weekdays, both)
    clock = _cronsim(second, minute, hour, ["*"], month, ["*"])
    return Recurrence(
        times=TimesOfDay.of(clock.hours, clock.minutes, clock.seconds),
        on_day=on_day,
        day_words=day_words,
        months=tuple(clock.months),
        zone=zone,
        missing=dialect.missing,
        repeats=dialect.repeats,
    )


# Cached by field, because thousands of different schedules share a few distinct fields.
@lru_cache(maxsize=1024)
def _terms(text: str, field: Field, dialect: Dialect) -> tuple[str, ...]:
    return tuple(_translate(term, field, dialect) for term in text.upper().split(","))


@lru_cache(maxsize=1024)
def _read_days(
    days: tuple[str, ...], weekdays: tuple[str, ...], both: bool
) -> tuple[Callable[[date], bool], str]:
    """A function that says whether a date matches the day fields, and those fields in words."""
    # cronsim does not support W, so those terms are matched here. It is not given the months,
    # because it would reject a date that never occurs, such as 30 February.
    near = sorted({int(term[:-1]) for term in days if NEAREST_WEEKDAY.fullmatch(term)})
    plain = [term for term in days if not NEAREST_WEEKDAY.fullmatch(term)]
    dates = _cronsim(["0"], ["0"], plain or ["1"], ["*"], weekdays)
    if not plain:
        dates.days.clear()

    @lru_cache(maxsize=64)
    def on_day(day: date) -> bool:
        in_month = dates.match_dom(day) or any(day.day == _weekday_near(n, day) for n in near)
        return (in_month and dates.match_dow(day)) if both else (in_month or dates.match_dow(day))

    return on_day, _day_words(dates, near, both)


def _split(expression: str, dialect: Dialect) -> list[str]:
    if expression.startswith("@"):
        expression = _expand_macro(expression.lower(), dialect)
    if dialect is CELERY:
        expression = _flatten_celery(expression)
    fields = expression.split()
    # A sixth field that is no weekday is a year or a command, not a sign of seconds.
    if len(fields) == 5 or (len(fields) == 6 and dialect.seconds and WEEKDAY_LIKE.match(fields[5])):
        return fields
    advice = "Write five: minute, hour, day of the month, month and weekday, as in '30 2 * * *'."
    if len(fields) > 5:
        advice += " Leave out any year, user or command."
    if dialect.seconds:
        advice += " A sixth field, for seconds, goes first."
    count = counted(len(fields), "field")
    raise ScheduleError(f"The schedule {expression!r} has {count}. {advice}")


def _expand_macro(macro: str, dialect: Dialect) -> str:
    if macro == "@reboot":
        raise ScheduleError(
            "@reboot has no due times, so it cannot be missed. Leave the schedule out."
        )
    if macro.startswith("@every"):
        raise ScheduleError(
            "@every belongs to the kubernetes dialect. Choose that, or give the period as 'every'."
        )
    if macro not in MACROS:
        raise ScheduleError(f"{macro!r} is not a macro. Write one of {', '.join(MACROS)}.")
    if not dialect.macros:
        raise ScheduleError(
            f"The {dialect.name} dialect has no macros. Write '{MACROS[macro]}' for {macro}."
        )
    return MACROS[macro]


def _flatten_celery(expression: str) -> str:
    """Rewrites the lists, sets, tuples and ranges in a crontab's repr as cron lists."""

    def flatten(match: re.Match[str]) -> str:
        start, stop, step, items = match.groups()
        if items is not None:
            return "".join(items.split()).removesuffix(",") or match[0]
        return ",".join(map(str, range(int(start), int(stop), int(step or 1)))) or match[0]

    if whole := CELERY_REPR.fullmatch(expression):
        expression = whole[1]
    return re.sub(r" ?, ?", ",", CELERY_COLLECTION.sub(flatten, expression))


def _variant(written: list[str], dialect: Dialect) -> Dialect:
    if dialect is not CRON:
        return dialect
    fixed_time = not any(field.startswith("*") for field in written[-5:-3])
    if len(written) == 6:
        return replace(CRON_WITH_SECONDS, repeats=not fixed_time)
    return CRON_AT_FIXED_TIME if fixed_time else CRON


def _translate(term: str, field: Field, dialect: Dialect) -> str:
    """One item of a field's list, in cronsim's syntax."""
    if term.startswith("?"):
        if field not in dialect.question_mark:
            raise _refusal(term, field, f"The {dialect.name} dialect has no ? here. Write *.")
        term = "*" + term[1:]
    if field is WEEKDAY and dialect.monday_is_0:
        return _weekdays_from_monday(term, dialect)
    if special := _special_day(term, field):
        if not dialect.special_days:
            raise _refusal(term, field, f"The {dialect.name} dialect has no L, W or #.")
        return special
    if field is WEEKDAY and not dialect.sunday_is_7:
        field = replace(field, high=6)
    return _span(term, field, dialect)


def _weekdays_from_monday(term: str, dialect: Dialect) -> str:
    """cronsim counts from Sunday, and also takes 7 for it, so each number goes up by one."""
    if match := NTH_WEEKDAY.fullmatch(term):
        return f"{(_number(match[1], WEEKDAY_FROM_MONDAY) + 1) % 7}{match[2]}"
    span, slash, step = _span(term, WEEKDAY_FROM_MONDAY, dialect).partition("/")
    return "-".join(str(int(day) + 1) for day in span.split("-")) + slash + step


def _special_day(term: str, field: Field) -> str | None:
    if field is MONTH_DAY and (term in ("L", "LW") or NEAREST_WEEKDAY.fullmatch(term)):
        return term
    if field is WEEKDAY and (match := NTH_WEEKDAY.fullmatch(term)):
        return f"{_number(match[1], field) % 7}{match[2]}"
    return None


def _span(term: str, field: Field, dialect: Dialect) -> str:
    """Translates a single value, a range or `*`, each with an optional step."""
    match = TERM.fullmatch(term)
    if not match:
        raise _refusal(term, field, f"{_allowed(field)}, a list, a range, a step or *.")
    step = int(match["step"] or 1)
    if step == 0:
        raise _refusal(term, field, "A step is at least 1.")
    first, last = field.low, field.high
    if match["first"]:
        first = _number(match["first"], field)
        if match["last"]:
            last = _number(match["last"], field)
        elif not match["step"]:
            return str(first)
        elif not dialect.open_steps:
            raise _refusal(term, field, f"A step needs a range. Write {first}-{last}/{step}.")
    if dialect.long_steps_wrap and step > field.high:
        return str(field.low + step % (field.high - field.low + 1))
    if field.high == 7:
        first, last = _with_sunday_placed(first, last, dialect)
    if first <= last:
        return f"{first}-{last}/{step}"
    values = [*range(first, field.high + 1), *range(field.low, last + 1)]
    if field.high == 7:
        values.remove(7)
    wrapped = ",".join(map(str, values[::step]))
    if not dialect.ranges_wrap:
        instead = wrapped if step > 1 else f"{first}-{field.high},{field.low}-{last}"
        raise _refusal(term, field, f"In {dialect.name}, a range does not wrap. Write {instead}.")
    return wrapped


def _with_sunday_placed(first: int, last: int, dialect: Dialect) -> tuple[int, int]:
    """A range of weekdays, with Sunday as 0 at its start and as 7 at its end, as in FRI-SUN."""
    if first == 7 and dialect.ranges_start_at_7:
        return 0, last
    return (first, 7) if first > last == 0 else (first, last)


def _number(text: str, field: Field) -> int:
    if text.isdigit() and field.low <= int(text) <= field.high:
        return int(text)
    for number, name in enumerate(field.names, field.low):
        if len(text) >= 3 and name.upper().startswith(text):
            return number
    raise _refusal(text, field, _allowed(field) + ".")


def _allowed(field: Field) -> str:
    name = f" or a name ({field.low} is {field.names[0][:3].upper()})" if field.names else ""
    return f"Write a number from {field.low} to {field.high}{name}"


def _refusal(term: str, field: Field, advice: str) -> ScheduleError:
    return ScheduleError(f"{term!r} is not a valid {field.name}. {advice}")


def _cronsim(*fields: Sequence[str]) -> CronSim:
    # Only the parsed fields and the date matchers are used, so any start will do.
    return CronSim(" ".join(",".join(terms) for terms in fields), datetime.min)  # noqa: DTZ901


def _weekday_near(target: int, month: date) -> int | None:
    """The Monday to Friday nearest to a day, without leaving its month."""
    length = monthrange(month.year, month.month)[1]
    if target > length:
        return None
    around = (target + shift for shift in (0, -1, 1, -2, 2))
    return next(n for n in around if 1 <= n <= length and month.replace(day=n).weekday() < 5)


def _day_words(dates: CronSim, near: list[int], both: bool) -> str:
    days = {-1 if day == CronSim.LAST else day for day in dates.days - {CronSim.LAST_WEEKDAY}}
    others = [f"the weekday nearest day {day}" for day in near]
    if CronSim.LAST_WEEKDAY in dates.days:
        others.append("the last weekday")
    weekdays = [day for day in dates.weekdays if isinstance(day, int)]
    nth = [day for day in dates.weekdays if isinstance(day, tuple)]
    return words.day_words(
        words.month_day_words(days, others),
        words.weekday_words(weekdays, nth),
        both=both,
    )
