"""Turns a wall-clock pattern into due times, across clock changes and in both directions.

The cron libraries say which dates match. Their own iterators are not used: they know one
scheduler's rule for clock changes each, and can step back in UTC inside a repeated hour.
"""

from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from zoneinfo import ZoneInfo

from truant.judge.schedules.zones import offsets_around
from truant.judge.times import DAY, HOUR, date_of, day_number

# The years that systemd accepts. No search for a due time goes outside them.
YEARS = range(1970, 2200)
LAST_DAY = day_number(date(YEARS[-1], 12, 31))


class OnJump(Enum):
    """What a scheduler does about a due time that is skipped when the clocks go forward."""

    SKIP = auto()
    RUN_AT_JUMP = auto()
    RUN_SHIFTED = auto()


@dataclass(frozen=True, slots=True)
class TimesOfDay:
    """Every combination of these, as a sorted sequence of seconds since midnight."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]

    @classmethod
    def of(cls, *fields: Collection[int]) -> "TimesOfDay":
        return cls(*(tuple(sorted(values)) for values in fields))

    def __len__(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def __getitem__(self, index: int) -> int:
        rest, second = divmod(index, len(self.seconds))
        hour, minute = divmod(rest, len(self.minutes))
        return self.hours[hour] * HOUR + self.minutes[minute] * 60 + self.seconds[second]


@dataclass(frozen=True, slots=True)
class Recurrence:
    """The wall-clock times that one cron or systemd expression selects, whatever its syntax."""

    times: TimesOfDay
    on_day: Callable[[date], bool]
    day_words: str
    months: Collection[int]
    zone: ZoneInfo
    missing: OnJump
    repeats: bool
    """Whether a time that the clocks show twice is due twice."""
    years: Collection[int] = YEARS

    def after(self, t: int) -> int | None:
        """The first due time later than `t`."""
        return self._nearest(t, 1)

    def at_or_before(self, t: int) -> int | None:
        """The last due time no later than `t`."""
        return self._nearest(t, -1)

    def _nearest(self, t: int, step: int) -> int | None:
        today = min(max(t // DAY, 0), LAST_DAY)
        pick = min if step > 0 else max
        found: list[int] = []
        for day in self._days(min(max(today - 2 * step, 0), LAST_DAY), step):
            had_one = bool(found)
            for base, indexes in self._stretches(day):
                split = bisect_right(self.times, t - base, indexes.start, indexes.stop)
                index = split if step > 0 else split - 1
                if index in indexes:
                    found.append(base + self.times[index])
            # When the clocks change at midnight, the next date may hold a nearer due time than
            # this one. Only on such a day does the search go on for one more date.
            offsets = offsets_around(self.zone, day)
            if had_one or (found and offsets.before == offsets.after):
                break
        return pick(found, default=None)

    def _days(self, start: int, step: int) -> Iterator[int]:
        """Matching dates from `start` on, as days since 1970."""
        day = start
        while 0 <= day <= LAST_DAY:
            local = date_of(day)
            if local.year not in self.years:
                edge = date(local.year, 12, 31) if step > 0 else date(local.year, 1, 1)
                day = day_number(edge) + step
            elif local.month in self.months:
                if self.on_day(local):
                    yield day
                day += step
            elif step > 0:
                day += monthrange(local.year, local.month)[1] - local.day + 1
            else:
                day -= local.day

    def _stretches(self, day: int) -> list[tuple[int, range]]:
        """A date's due times, split into stretches that each have one UTC offset.

        A stretch `(base, indexes)` stands for `base + times[i]` for each `i` in `indexes`.
        """
        offsets, count = offsets_around(self.zone, day), len(self.times)
        old, new = day * DAY - offsets.before, day * DAY - offsets.after
        if old == new:
            return [(old, range(count))]
        old_end = bisect_left(self.times, offsets.at - old)
        new_start = bisect_left(self.times, offsets.at - new)
        if not self.repeats:
            new_start = max(new_start, old_end)
        stretches = [(old, range(old_end)), (new, range(new_start, count))]
        if old_end < new_start and self.missing is not OnJump.SKIP:
            base = old if self.missing is OnJump.RUN_SHIFTED else offsets.at - self.times[old_end]
            stretches.append((base, range(old_end, old_end + 1)))
        return stretches
