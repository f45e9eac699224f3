"""Declared schedules: reading one, and asking when it is due. Times are Unix seconds."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import lru_cache
from zoneinfo import ZoneInfo

from truant.judge.schedules import cron, systemd, words
from truant.judge.schedules.due_times import Recurrence
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.zones import is_zone, parse_zone
from truant.judge.times import DAY, HOUR

DIALECTS = tuple(cron.BY_NAME)
MAX_LENGTH = 1000
MAX_LINES = 10
MAX_PERIOD = 3660 * DAY
REMEMBERED_ANSWERS = 64
# With no `early_by`, a run may be early by a tenth of the gap between due times, within these.
LEAST_LEAD = 30.0
MOST_LEAD = 300.0

ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+)\s+(.+)", re.DOTALL)
# As Fugit reads it, for sidekiq-cron, Solid Queue, GoodJob and rufus-scheduler.
ZONE_SUFFIX = re.compile(r"(@\w+|(?:\S+ ){4,5}\S+) ([A-Za-z][\w/+-]*)")
GO_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": HOUR}
GO_DURATION_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(GO_UNITS)})")

Neighbours = tuple[float, float]
"""Two consecutive due times."""


class _DueTimeFinder:
    """Finds the due times on either side of a moment, and remembers recent answers."""

    def __init__(self, patterns: tuple[Recurrence, ...]) -> None:
        self.patterns = patterns
        # Sorted, and replaced whole so that threads can share it without a lock.
        self.known: tuple[Neighbours, ...] = ()

    def around(self, t: float) -> Neighbours:
        """`(latest, next)` with `latest <= t < next`. A side with no due time is infinite."""
        known = self.known
        index = bisect_right(known, (t, math.inf))
        if index and t < known[index - 1][1]:
            return known[index - 1]
        second = math.floor(t)
        earlier = (pattern.at_or_before(second) for pattern in self.patterns)
        later = (pattern.after(second) for pattern in self.patterns)
        pair = (
            max((float(due) for due in earlier if due is not None), default=-math.inf),
            min((float(due) for due in later if due is not None), default=math.inf),
        )
        full = len(known) >= REMEMBERED_ANSWERS
        self.known = (pair,) if full else (*known[:index], pair, *known[index:])
        return pair


@dataclass(frozen=True)
class Schedule:
    """Calendar due times, or a period (`every`) that counts from the last run."""

    expression: str
    timezone: str
    dialect: str
    every: float | None
    _finder: _DueTimeFinder = field(compare=False, repr=False)

    def next_after(self, t: float) -> float | None:
        """The first due time later than `t`. For a period, `t` is the last run."""
        if self.every is not None:
            return t + self.every
        return _finite(self._finder.around(t)[1])

    def first_from(self, t: float) -> float | None:
        """The first due time at or after `t`. A period starts again from `t`."""
        return t if self.latest_at(t) == t else self.next_after(t)

    def latest_at(self, t: float) -> float | None:
        """The last due time at or before `t`. A period has none."""
        return _finite(self._finder.around(t)[0])

    def between(self, start: float, end: float, limit: int) -> list[float]:
        """The first `limit` due times after `start`, up to and including `end`."""
        times: list[float] = []
        due = self.next_after(start)
        while due is not None and due <= end and len(times) < limit:
            times.append(due)
            due = self.next_after(due)
        return times

    def credit(self, start: float, early_by: float | None) -> float | None:
        """The due time that a run starting at `start` counts for. A period has none."""
        return _finite(credited_between(*self._finder.around(start), start, early_by))

    def earliest_start(self, due: float, early_by: float | None) -> float:
        """The earliest that a run may start and still count for this due time."""
        return due - lead_time(early_by, self.every or due - self._finder.around(due - 1)[0])

    def words(self) -> str:
        """The schedule in plain English, with its zone."""
        if self.every is not None:
            return words.period_words(self.every)
        return "; ".join(map(words.pattern_words, self._finder.patterns))


def step_to(moment: float, due: float, period: float) -> float:
    """The first time at or after `moment` that is a whole number of periods from `due`."""
    return due + math.ceil((moment - due) / period) * period


def credited_between(latest: float, coming: float, start: float, early_by: float | None) -> float:
    """Which of the two due times on either side of its start a run counts for."""
    return coming if coming - start <= lead_time(early_by, coming - latest) else latest


def lead_time(early_by: float | None, since_previous: float) -> float:
    """How early a run may be, for a due time that comes so long after the one before."""
    if early_by is None:
        early_by = max(LEAST_LEAD, min(since_previous / 10, MOST_LEAD))
    return min(early_by, since_previous / 2)


def _finite(t: float) -> float | None:
    return t if math.isfinite(t) else None


@lru_cache(maxsize=16_384)
def parse_schedule(
    expression: str = "", timezone: str = "UTC", dialect: str = "cron", every: float | None = None
) -> Schedule:
    """Reads an expression or a period, or raises ScheduleError. Blank means the default."""
    if len(expression) > MAX_LENGTH:
        raise ScheduleError(f"The schedule is longer than {MAX_LENGTH} characters. Shorten it.")
    zone = parse_zone(timezone.strip() or "UTC")
    rules = cron.BY_NAME.get(dialect.strip().lower() or "cron")
    if rules is None:
        raise ScheduleError(
            f"{dialect[:40]!r} is not a dialect. Write one of {', '.join(DIALECTS)}. "
            "A systemd OnCalendar expression needs none.",
            "dialect",
        )
    lines = [" ".join(line.split()) for line in expression.splitlines() if line.strip()]
    text = "\n".join(lines)
    if every is not None and text:
        raise ScheduleError("Give either 'schedule' or 'every', not both.", "every")
    if every is not None:
        return Schedule("", zone.key, rules.name, _period(every, "every"), _DueTimeFinder(()))
    if not text:
        raise ScheduleError("The schedule is empty. Write one such as '30 2 * * *', or a period.")
    if rules is cron.KUBERNETES and text.lower().startswith("@every"):
        return Schedule(text, zone.key, rules.name, _go_period(text), _DueTimeFinder(()))
    patterns = _patterns(lines, zone, rules)
    return Schedule(text, patterns[0].zone.key, rules.name, None, _DueTimeFinder(patterns))


def readable_schedule(
    expression: str, every: float | None, timezone: str, dialect: str
) -> Schedule | None:
    """For a stored schedule, as its columns hold it. None if it is blank, or cannot be read."""
    if not expression and every is None:
        return None
    try:
        return parse_schedule(expression, timezone, dialect, every)
    except ScheduleError:
        return None


def check_schedule(
    expression: str = "",
    timezone: str = "UTC",
    dialect: str = "cron",
    every: float | None = None,
    *,
    now: float,
) -> Schedule:
    """For wherever a schedule is entered: also refuses one that never comes due."""
    schedule = parse_schedule(expression, timezone, dialect, every)
    if schedule.next_after(now) is None:
        raise ScheduleError(
            f"The schedule never comes due. It reads: {schedule.words()}. "
            "Write a date that exists and is still to come."
        )
    return schedule


def _patterns(lines: list[str], zone: ZoneInfo, rules: cron.Dialect) -> tuple[Recurrence, ...]:
    is_on_calendar = all(map(systemd.is_on_calendar, lines))
    if len(lines) > MAX_LINES and (is_on_calendar or rules.several_lines):
        raise ScheduleError(f"The schedule has more than {MAX_LINES} lines. Merge some.")
    if is_on_calendar:
        if rules is not cron.CRON:
            raise ScheduleError(
                f"This looks like systemd's OnCalendar, which {rules.name} does not read. "
                "Leave the dialect out, or write five cron fields."
            )
        return tuple(systemd.read_on_calendar(line, zone) for line in lines)
    expressions = lines if rules.several_lines else ["\n".join(lines)]
    return tuple(_read_cron(text, zone, rules) for text in expressions)


def _read_cron(text: str, zone: ZoneInfo, rules: cron.Dialect) -> Recurrence:
    try:
        if prefixed := ZONE_PREFIX.fullmatch(text):
            zone, text = parse_zone(prefixed[1]), prefixed[2]
        elif rules is cron.CRON and (ended := ZONE_SUFFIX.fullmatch(text)) and is_zone(ended[2]):
            zone, text = parse_zone(ended[2]), ended[1]
    except ScheduleError as error:
        raise ScheduleError(str(error)) from None
    if "\n" in text:
        raise ScheduleError("A cron schedule is one line. Declare a task for each line.")
    return cron.read_cron(text, zone, rules)


def _period(seconds: float, source: str) -> float:
    if not 1 <= seconds <= MAX_PERIOD:
        raise ScheduleError("A period must be from 1 second to 10 years.", source)
    return float(seconds)


def _go_period(text: str) -> float:
    duration = text[len("@every") :].strip()
    if not duration or GO_DURATION_PART.sub("", duration):
        raise ScheduleError(
            f"{text!r} has no valid duration. Write it in h, m and s, as in '@every 1h30m'."
        )
    seconds = sum(float(n) * GO_UNITS[unit] for n, unit in GO_DURATION_PART.findall(duration))
    # Kubernetes drops fractions of a second.
    return _period(seconds // 1, "schedule")
