"""Storing marks by day, with the running sums that reports read."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from operator import sub
from typing import Any, NamedTuple

import msgspec

from truant.db.bulk import among
from truant.db.writes import insert_rows
from truant.judge.record.outcomes import Counts, Mark, Outcome
from truant.judge.times import DAY, LATEST, day_of
from truant.runs.models import DayRecord
from truant.runs.sql import over_rows

_OUTCOMES = list(Outcome)
_COLUMNS = ("task_id", "day", *Counts._fields, "marks")
# The rows from a day on, and the last one before it, whose sums they continue.
_FROM_DAY = f"""
    SELECT r.id, {", ".join(f"r.{name}" for name in _COLUMNS)} FROM v CROSS JOIN runs_dayrecord r
    WHERE r.task_id = v.task_id AND r.day >= COALESCE((SELECT MAX(b.day) FROM runs_dayrecord b
        WHERE b.task_id = v.task_id AND b.day < v.day), 0)
        AND r.day <= {{last_day:d}}
    ORDER BY r.task_id, r.day
"""


class Rewrite(NamedTuple):
    removed_ids: list[int]
    added: list[tuple[Any, ...]]


class StoredDays:
    """One task's rows from some day on, and the row before those."""

    def __init__(self, task_id: int, rows: Sequence[tuple[Any, ...]]) -> None:
        self._task_id = task_id
        self._ids: dict[tuple[Any, ...], int] = {
            (*row[1:-1], bytes(row[-1])): row[0] for row in rows
        }
        self._sums_before = [0] * len(Outcome)
        if rows:
            day, *sums, packed = next(iter(self._ids))[1:]
            # A row's sums include its own day, whose marks are counted again.
            for _, outcome in _unpack(day, packed):
                sums[outcome] -= 1
            self._sums_before = sums

    def marks(self) -> list[Mark]:
        """In order. They are unpacked on demand, since those of a whole batch take much memory."""
        return [mark for row in self._ids for mark in _unpack(row[1], row[-1])]

    def replaced_by(self, marks: Sequence[Mark]) -> Rewrite:
        """What to write, for these marks, which are in order, to replace the stored ones."""
        sums, rows = list(self._sums_before), []
        for day, of_day in groupby(marks, lambda mark: mark[0] // DAY):
            own = list(of_day)
            for _, outcome in own:
                sums[outcome] += 1
            rows.append((self._task_id, day, *sums, _pack(day, own)))
        gone = self._ids.keys() - rows
        return Rewrite([self._ids[row] for row in gone], [r for r in rows if r not in self._ids])


def read_days(since: Mapping[int, float]) -> dict[int, StoredDays]:
    """For each task id, the days from that of its moment on."""
    rows = _rows_between(since, LATEST)
    return {pk: StoredDays(pk, rows[pk]) for pk in since}


class MarkedDay(NamedTuple):
    """One task's day. Its counts are known without unpacking its marks."""

    start: int
    counts: Counts
    packed: bytes

    def marks(self) -> list[Mark]:
        return _unpack(self.start // DAY, self.packed)


def days_between(since: Mapping[int, float], until: float) -> dict[int, list[MarkedDay]]:
    """For each task id, the days that have marks, from that of its moment to that of `until`."""
    days = defaultdict(list)
    for pk, rows in _rows_between(since, until).items():
        before = Counts()
        for _, _, day, *sums, packed in rows:
            if day >= since[pk] // DAY:
                days[pk].append(
                    MarkedDay(day * DAY, Counts(*map(sub, sums, before)), bytes(packed))
                )
            before = Counts(*sums)
    return days


def _rows_between(since: Mapping[int, float], until: float) -> dict[int, list[Any]]:
    rows = defaultdict(list)
    days = [(pk, day_of(moment)) for pk, moment in since.items()]
    for row in over_rows(_FROM_DAY.format(last_day=day_of(until)), days, "task_id, day"):
        rows[row[1]].append(row)
    return rows


def write_days(rewrites: Collection[Rewrite]) -> None:
    if removed := [pk for one in rewrites for pk in one.removed_ids]:
        DayRecord.objects.filter(among("pk", removed)).delete()
    insert_rows(DayRecord, _COLUMNS, [row for one in rewrites for row in one.added])


def missed_among(task_id: int, dues: Sequence[float]) -> list[float]:
    """Those of these due times that the task's stored record counts as missed."""
    days = DayRecord.objects.filter(among("day", {day_of(due) for due in dues}), task=task_id)
    rows = days.values_list("day", "marks")
    marks = {mark for day, packed in rows for mark in _unpack(day, bytes(packed))}
    return [due for due in dues if (int(due), Outcome.MISSED) in marks]


def _pack(day: int, marks: Sequence[Mark]) -> bytes:
    """Each mark becomes one number, and is stored as its distance from the one before.

    Those distances repeat, so a day of a job that runs each minute takes a few dozen bytes.
    """
    numbers = [0, *((at - day * DAY) * len(_OUTCOMES) + outcome for at, outcome in marks)]
    plain = msgspec.msgpack.encode([later - earlier for earlier, later in pairwise(numbers)])
    return b"z" + zlib.compress(plain) if len(marks) > 8 else b"p" + plain


def _unpack(day: int, packed: bytes) -> list[Mark]:
    plain = zlib.decompress(packed[1:]) if packed.startswith(b"z") else packed[1:]
    pairs = (divmod(number, len(_OUTCOMES)) for number in accumulate(msgspec.msgpack.decode(plain)))
    return [(day * DAY + second, _OUTCOMES[outcome]) for second, outcome in pairs]
