"""Reads what the usual ranges of some metrics are learned from, and stores what was unusual."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from truant.db.bulk import among
from truant.judge.lanes import LaneId
from truant.judge.metrics.ranges import DAYS_REMEMBERED, Accepted, Day, Learner, UsualRange
from truant.judge.times import DAY
from truant.runs.models import AcceptedLevel
from truant.runs.sql import over_rows
from truant.runs.totals.metrics import POLLED, MetricSeries, Period, count_days


class SeriesOnDay(NamedTuple):
    series: MetricSeries
    day: int


def _earlier_days(table: str) -> str:
    """Days on which every value was unusual are left out, so they never crowd out the good ones."""
    return f"""{table}.task_id = v.task_id AND {table}.lane = v.lane AND {table}.name = v.name
        AND {table}.day < v.day AND NOT ({table}.low_was_unusual AND {table}.high_was_unusual)"""


_DAYS = f"""
    SELECT v.task_id, v.lane, v.name, v.day, {", ".join(f"d.{name}" for name in Day._fields)}
    FROM v CROSS JOIN runs_dailymetric d
    WHERE {_earlier_days("d")} AND d.day >= COALESCE((
        SELECT e.day FROM runs_dailymetric e WHERE {_earlier_days("e")}
        ORDER BY e.day DESC LIMIT 1 OFFSET {DAYS_REMEMBERED - 1}), 0)
"""
_UNCOUNTED = """
    SELECT m.task_id, m.horizon, s.task_id IS NULL, m.changed_from, s.changed_from
    FROM v CROSS JOIN runs_summary m LEFT JOIN runs_countingstate s ON s.task_id = m.task_id
    WHERE m.task_id = v.task_id
"""
_MARK = """
    UPDATE runs_dailymetric AS d SET low_was_unusual = v.low, high_was_unusual = v.high FROM v
    WHERE d.task_id = v.task_id AND d.lane = v.lane AND d.name = v.name AND d.day = v.day
"""


class UsualRanges:
    """It takes at most seven statements, and none if nothing is wanted."""

    def __init__(
        self, wanted: Collection[SeriesOnDay], lanes: Mapping[int, Collection[LaneId]]
    ) -> None:
        """`lanes` are each task's expected ones."""
        self._ranges: dict[SeriesOnDay, UsualRange | None] = {}
        self.changed_days: dict[tuple[MetricSeries, int], Day] = {}
        if not wanted:
            return
        # This is read first. A count that is saved meanwhile then leaves no day out of both.
        uncounted = _count_what_has_changed(wanted, lanes)
        stored: dict[SeriesOnDay, dict[int, Day]] = defaultdict(dict)
        rows = [(*series, day) for series, day in wanted]
        for row in over_rows(_DAYS, rows, "task_id, lane, name, day"):
            day = Day._make(row[4:])
            stored[SeriesOnDay(MetricSeries(*row[:3]), row[3])][day.day] = day
        accepted = _accepted({series.task_id for series, _ in wanted})
        nearly_ready: dict[SeriesOnDay, Learner] = {}
        for one in wanted:
            days = stored[one] | uncounted.get(one.series, {})
            earlier = sorted(day for day in days.values() if day.day < one.day)
            learner = Learner(one.series.name, earlier, accepted[one.series])
            self._ranges[one] = learner.range_on(one.day)
            if learner.is_nearly_ready:
                nearly_ready[one] = learner
            for day in learner.changed_days:
                if day.day in stored[one]:
                    self.changed_days[one.series, day.day] = day
        periods = {Period(series.task_id, day, day + 1) for series, day in nearly_ready}
        own_days = count_days(sorted(periods), lanes)
        for one, learner in nearly_ready.items():
            if own := own_days.get(one.series, {}).get(one.day):
                self._ranges[one] = learner.range_on(one.day, own.runs)

    def get(self, wanted: SeriesOnDay) -> UsualRange | None:
        return self._ranges.get(wanted)

    def save(self) -> None:
        rows = [
            (*series, number, day.low_was_unusual, day.high_was_unusual)
            for (series, number), day in sorted(self.changed_days.items())
        ]
        over_rows(_MARK, rows, "task_id, lane, name, day, low, high")


def _count_what_has_changed(
    wanted: Collection[SeriesOnDay], lanes: Mapping[int, Collection[LaneId]]
) -> dict[MetricSeries, dict[int, Day]]:
    """The days whose totals are not up to date, which is seldom any before today.

    They are counted here and not saved. Bringing all of a task's totals up to date would hold up
    the alerts that wait behind it.
    """
    end_days: dict[int, int] = {}
    for series, day in wanted:
        if series.lane != POLLED:
            end_days[series.task_id] = max(day, end_days.get(series.task_id, 0))
    periods = []
    for pk, horizon, is_new, *changes in over_rows(
        _UNCOUNTED, [(pk,) for pk in end_days], "task_id"
    ):
        since = 0 if is_new else min((at for at in changes if at is not None), default=None)
        if since is not None and since // DAY < end_days[pk]:
            # The cleanup has counted the days from which it removed runs.
            first_day = since // DAY if is_new else max(since // DAY, horizon // DAY + 1)
            periods.append(Period(pk, int(first_day), end_days[pk]))
    return count_days(periods, lanes)


def _accepted(task_ids: Collection[int]) -> dict[MetricSeries, list[Accepted]]:
    found = defaultdict(list)
    rows = AcceptedLevel.objects.filter(among("task", task_ids)).order_by("id")
    for row in rows.values_list("task", "lane", "name", *Accepted._fields):
        found[MetricSeries(*row[:3])].append(Accepted(*row[3:]))
    return found
