"""Learns what is usual for one metric from its daily lows and highs.

A drop and a rise are not treated alike. Healthy jobs often have a sudden burst of work, at a
month's end or after a pause, and seldom a sudden collapse. So a drop is measured against the
metric's own noise, while a rise must dwarf everything that was seen.

Days are taken in order, and a value that was unusual on its day teaches nothing.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from truant.judge.metrics.names import DURATION, FAILED_RATIO, ITEMS_FAILED
from truant.judge.metrics.noise import Noise
from truant.judge.times import date_of

LEAST_RUNS, LEAST_DAYS = 10, 14
DAYS_REMEMBERED = 120
"""Days on which the task ran. That takes in a quarter's end."""
ACCEPTED_FOR = 400
"""Days. That takes in the next time for something that happens once a year."""

_RECENT_DAYS = 35
# A longer gap between two runs adds nothing to a task's age. It may only be a leap of the clock.
_LONGEST_GAP = 120
# With this many days to learn from, a day's own earlier successes count towards `LEAST_RUNS`.
_NEARLY_ENOUGH_DAYS = 7
_SAME_LEVEL = 1.25
_ACCEPTED_LEVEL = 4.0
# A holiday is taken to have at least this share of a working day's work.
_QUIETEST_HOLIDAY = 1 / 6
# How many times its highest a value must be. A young task may not have had its first burst yet.
_RISE, _RISE_WHILE_YOUNG, _YOUNG_FOR = 20.0, 50.0, 90
_SLOWDOWN, _SLOWDOWN_AT_MONTH_END = 8.0, 25.0
# Smaller differences than these are never unusual, whatever their ratio.
_LEAST_SPEEDUP, _LEAST_SLOWDOWN = 20.0, 300.0
_LEAST_RISE_OF_A_COUNT = 1000
_LEAST_FAILED_RATIO = 0.5
_NOT_A_QUANTITY = re.compile(
    r"(?i:(^|[_.-])(id|pid|uid|at|ts|timestamp|epoch|date|day|hour|code|status|version|seed|port"
    r"|offset|cursor|checksum|hash|crc|shard))$|[a-z](Id|ID|At)$"
)


class Day(NamedTuple):
    """One metric of the successes that began on one day."""

    day: int
    """Days since 1970, in UTC."""
    low: float
    high: float
    runs: int = 1
    low_was_unusual: bool = False
    high_was_unusual: bool = False


class Accepted(NamedTuple):
    """A value that was unusual, and that a person has said is fine."""

    day: int
    value: float
    by: str = ""


class Band(NamedTuple):
    low: float
    high: float
    accepted_by: str | None = None

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True, slots=True)
class UsualRange:
    """What a metric may be on one day."""

    low: float
    high: float
    """These two span its recent values, and are what people are shown."""
    low_on_such_days: float
    """Without the quiet days of a weekly pattern, if this is a busy one."""
    floor: float | None
    ceiling: float | None
    allowed: tuple[Band, ...] = ()
    """Beyond those limits, but fine: the level of its quiet days, and those that were accepted."""

    @property
    def rounded(self) -> tuple[float, float]:
        """`low` and `high`, to as many digits as are worth reading."""
        if self.low == self.high:
            return self.low, self.high
        return _rounded(self.low, math.floor), _rounded(self.high, math.ceil)

    def is_unusual(self, value: float) -> bool:
        is_low = self.floor is not None and value < self.floor
        is_high = self.ceiling is not None and value > self.ceiling
        return (is_low or is_high) and not any(band.holds(value) for band in self.allowed)


def is_learned(metric: str) -> bool:
    """Ids and times have no usual size. Failed items are judged by their ratio."""
    return metric != ITEMS_FAILED and not _NOT_A_QUANTITY.search(metric)


def is_much_the_same(metric: str, one: float, other: float) -> bool:
    """If so, and `one` was usual, then nobody need work out the range to judge `other`."""
    low, high = sorted((one, other))
    second = _units_in_a_second(metric)
    return high <= 1.5 * low or high == low or bool(second and high < _LEAST_SPEEDUP * second)


class Learner:
    """One metric's history."""

    def __init__(self, metric: str, days: Iterable[Day], accepted: Sequence[Accepted] = ()) -> None:
        """`days` are the oldest first."""
        self._metric, self._second, self._accepted = metric, _units_in_a_second(metric), accepted
        self._last_day: int | None = None
        self._age_on_last_day = 0
        self._runs = 0
        self._lows: list[float] = []
        self._days_of_lows: list[int] = []
        self._highs: list[float] = []
        self._noise = Noise()
        self._is_a_count = not self._second and metric != FAILED_RATIO
        self._has_negatives = False
        self.changed_days: list[Day] = []
        """Those whose `low_was_unusual` or `high_was_unusual` should be stored anew."""
        for day in days:
            self._take_in(day)

    @property
    def is_nearly_ready(self) -> bool:
        """If so, whether it has a range depends on how many successes the day itself has had."""
        return self._runs < LEAST_RUNS and len(self._lows) >= _NEARLY_ENOUGH_DAYS

    def range_on(self, day: int, runs: int = 1) -> UsualRange | None:
        """For a day after those that it was given. None while there is too little to go by.

        `runs` is the number of successes on that day, including the one that is to be judged.
        """
        if not self._is_ready(day, runs):
            return None
        lows, floor = self._lows[-_RECENT_DAYS:], self._floor(day)
        high = max(self._highs[-_RECENT_DAYS:])
        allowed = self._accepted_bands(day) + (self._quiet_bands(day, floor) if floor else [])
        busy = min((low for low in lows if floor is None or low >= floor), default=min(lows))
        return UsualRange(min(lows), high, busy, floor, self._ceiling(day), tuple(allowed))

    def _is_ready(self, day: int, runs: int) -> bool:
        earlier_runs = self._runs + (runs - 1 if self.is_nearly_ready else 0)
        has_enough = earlier_runs >= LEAST_RUNS and bool(self._lows and self._highs)
        return has_enough and self._age(day) >= LEAST_DAYS and not self._has_negatives

    def _age(self, day: int) -> int:
        gap = 0 if self._last_day is None else day - self._last_day
        return self._age_on_last_day + (gap if gap <= _LONGEST_GAP else 0)

    def _take_in(self, day: Day) -> None:
        # The first days of the window have nothing before them to be judged by, so the verdicts
        # that were stored for them, when they were the latest, stand.
        unusual = (day.low_was_unusual, day.high_was_unusual)
        if self._is_ready(day.day, day.runs):
            usual = None if self._is_plainly_usual(day) else self.range_on(day.day, day.runs)
            found = (
                (usual.is_unusual(day.low), usual.is_unusual(day.high)) if usual else (False,) * 2
            )
            if found != unusual:
                self.changed_days.append(Day(*day[:4], *found))
            unusual = (found[0], found[1])
        if not all(unusual):
            self._age_on_last_day, self._last_day = self._age(day.day), day.day
            self._runs += day.runs
        if not unusual[0]:
            self._lows.append(day.low)
            self._days_of_lows.append(day.day)
            is_accepted = any(band.holds(day.low) for band in self._accepted_bands(day.day))
            self._noise.add(day.day, day.low, may_be_a_step=is_accepted)
            self._has_negatives |= day.low < 0
            self._is_a_count &= day.low % 1 == 0
        if not unusual[1]:
            self._highs.append(day.high)

    def _is_plainly_usual(self, day: Day) -> bool:
        """A short cut for most days, which saves working out their range."""
        return 2 * day.low >= max(self._lows[-7:]) and day.high <= 2 * max(self._highs[-7:])

    def _floor(self, day: int) -> float | None:
        if self._metric == FAILED_RATIO or (found := self._noise.floor_on(day)) is None:
            return None
        floor, expected = found
        floor = min(floor, expected - self._least_drop(expected))
        return floor if floor > 0 and (floor >= 1 or not self._is_a_count) else None

    def _least_drop(self, level: float) -> float:
        # A count of independent events varies by about its square root, by chance alone.
        return 4 * math.sqrt(abs(level)) if self._is_a_count else _LEAST_SPEEDUP * self._second

    def _ceiling(self, day: int) -> float | None:
        highest = max(self._highs)
        if self._metric == FAILED_RATIO:
            return max(_LEAST_FAILED_RATIO, 5 * highest)
        worked = [high for high in self._highs if high > 0]
        if len(worked) < min(len(self._highs), LEAST_RUNS):
            return None  # It is mostly idle, so little is known of how much work it can get.
        is_young = self._age(day) < _YOUNG_FOR
        if self._second:
            times = _SLOWDOWN_AT_MONTH_END if is_young and _is_month_end(day) else _SLOWDOWN
            least = _LEAST_SLOWDOWN * self._second
        else:
            times = _RISE_WHILE_YOUNG if is_young else _RISE
            least = _LEAST_RISE_OF_A_COUNT if self._is_a_count else 0
        burstiness = math.sqrt(highest / median(worked))
        return max(highest * times * burstiness, highest + least)

    def _quiet_bands(self, day: int, floor: float) -> list[Band]:
        """The levels under the floor that the metric has had lately.

        A holiday looks like a weekend, on whichever weekday it falls. But where weekends have a
        tenth of the work, so does a broken run. So they excuse only what a holiday is likely to be.
        """
        weekends: list[float] = []
        others: list[float] = []
        recent = slice(-_RECENT_DAYS, None)
        for its_day, low in zip(self._days_of_lows[recent], self._lows[recent], strict=True):
            if low < floor:
                is_weekend = low > 0 and self._noise.is_quieter(its_day, than=day)
                (weekends if is_weekend else others).append(low)
        least = _QUIETEST_HOLIDAY * self._noise.expected_on(day) if weekends else 0
        holidays = [Band(max(band.low, least), band.high) for band in _bands_around(weekends)]
        return _bands_around(others) + [band for band in holidays if band.low <= band.high]

    def _accepted_bands(self, day: int) -> list[Band]:
        bands = []
        for since, value, by in self._accepted:
            if since <= day <= since + ACCEPTED_FOR:
                slack = self._least_drop(value + 1)
                edges = (
                    value / _ACCEPTED_LEVEL,
                    value * _ACCEPTED_LEVEL,
                    value - slack,
                    value + slack,
                )
                bands.append(Band(min(edges), max(edges), by))
        return bands


def _bands_around(values: list[float]) -> list[Band]:
    """One for the values above zero, and one for zero: nothing is known of what lies between."""
    bands = [Band(0, 0)] * (0 in values)
    if positive := [value for value in values if value > 0]:
        # A lowest value that is already well under the others needs no margin below it.
        edge = max(min(positive) / _SAME_LEVEL, median(positive) / _SAME_LEVEL**2)
        bands.append(Band(min(edge, *positive), max(positive) * _SAME_LEVEL))
    return bands


def _units_in_a_second(metric: str) -> float:
    """Going by its name. 0 if it is not a length of time."""
    if metric.endswith(("_ms", "_millis", "_milliseconds")):
        return 1000
    return 1 if metric.endswith((DURATION, "seconds", "_secs", "_s", "elapsed", "_time")) else 0


def _is_month_end(day: int) -> bool:
    """Within three days of it, since month-end work moves to a weekday."""
    return date_of(day + 3).day <= 6


def _rounded(value: float, direction: Callable[[float], int]) -> float:
    """To three significant digits."""
    if value <= 0:
        return value
    digits = 2 - math.floor(math.log10(value))
    return round(direction(round(value * 10.0**digits, 6)) / 10.0**digits, digits)
