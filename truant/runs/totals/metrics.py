"""Each metric's daily low, high and number of runs, from which usual ranges are learned."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from django.db import connection

from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.db.bulk import among
from truant.judge.lanes import LaneId, place_among, place_in_words, place_of
from truant.judge.metrics import names
from truant.judge.metrics.ranges import Day
from truant.judge.times import DAY, day_of
from truant.runs.lanes import expected_lanes
from truant.runs.models import Lane, Summary
from truant.runs.sql import greatest, least, over_rows, upsert
from truant.runs.totals.total import Save, Total

POLLED = "(polled)"
"""The lane of the durations that polls found. They have no stored runs to be counted from."""
# Partitions or metrics that are named anew for each run would otherwise add a row for each.
_MOST_SERIES_A_DAY = 500


class MetricSeries(NamedTuple):
    task_id: int
    lane: str
    name: str


class Period(NamedTuple):
    """From the start of one day to the start of another."""

    task_id: int
    first_day: int
    end_day: int = 10**6


_TRIED = "COALESCE(a.items_processed, 0) + COALESCE(a.items_failed, 0)"
# These agree with `names.metrics_of`, but for `items_failed`, of which no range is learned.
_BUILT_IN = {
    names.DURATION: "CASE WHEN a.started_at <= a.finished_at THEN a.finished_at - a.started_at END",
    names.ITEMS_TOTAL: "a.items_total",
    names.ITEMS_PROCESSED: "a.items_processed",
    names.FAILED_RATIO: f"""CASE WHEN {_TRIED} > 0
        THEN CAST(COALESCE(a.items_failed, 0) AS double precision) / ({_TRIED})
        WHEN COALESCE(a.items_processed, a.items_failed) = 0 THEN 0 END""",
}
_SUCCESSES = f"""a.task_id = v.task_id AND a.outcome = 'succeeded' AND a.ad_hoc = FALSE
    AND a.began >= v.first_day * CAST({DAY} AS double precision)
    AND a.began < v.end_day * CAST({DAY} AS double precision)"""
_DELETE = f"""
    DELETE FROM runs_dailymetric WHERE id IN (
        SELECT d.id FROM v CROSS JOIN runs_dailymetric d CROSS JOIN runs_summary m
        WHERE d.task_id = v.task_id AND d.day >= v.first_day AND d.lane <> '{POLLED}'
            AND m.task_id = v.task_id AND d.day > m.horizon / {DAY})
"""


class MetricTotals(Total):
    def recount(
        self, task_ids: Collection[int], changed_from: Mapping[int, float], now: float
    ) -> Save:
        measured = Summary.objects.filter(among("pk", changed_from))
        measured = measured.exclude(has_starts=False, has_metrics=False)
        ids = list(measured.values_list("pk", flat=True))
        periods = [Period(pk, day_of(changed_from[pk])) for pk in ids]
        return partial(_save, periods, count_days(periods, stored_lanes(ids)))


def stored_lanes(task_ids: list[int]) -> dict[int, set[LaneId]]:
    """By task id, the expected lanes of those tasks that have any."""
    stored = defaultdict(list)
    for row in Lane.objects.filter(among("task", task_ids)):
        stored[row.task_id].append(row)
    if not stored:
        return {}
    policy, found = load_policy(), {}
    for task in Task.objects.filter(among("pk", stored)).select_related("service"):
        lanes = expected_lanes(stored[task.pk], policy.for_task(task.key), task.schedule_origin)
        found[task.pk] = {lane.key for lane in lanes}
    return found


def count_days(
    periods: list[Period], lanes: Mapping[int, Collection[LaneId]]
) -> dict[MetricSeries, dict[int, Day]]:
    """From the stored runs, by series and day. `lanes` are each task's expected ones."""
    day = (
        f"CAST(a.began / {DAY} AS integer)"
        if connection.vendor == "sqlite"
        else f"FLOOR(a.began / {DAY})"
    )
    group = f'a.task_id, {day}, a.host, a."partition", a.schedule_lane'
    totals = ", ".join(f"MIN({sql}), MAX({sql}), COUNT({sql})" for sql in _BUILT_IN.values())
    built_in = f"""SELECT {group}, {totals} FROM v CROSS JOIN runs_attempt a WHERE {_SUCCESSES}
        GROUP BY 1, 2, 3, 4, 5"""
    reported = f"""SELECT {group}, m.name, MIN(m.value), MAX(m.value), COUNT(*)
        FROM v CROSS JOIN runs_attempt a CROSS JOIN runs_metric m
        WHERE {_SUCCESSES} AND m.attempt_id = a.id GROUP BY 1, 2, 3, 4, 5, 6"""
    groups: dict[tuple[Any, ...], Any] = {
        (*row[:5], name): row[5 + 3 * index : 8 + 3 * index]
        for row in over_rows(built_in, periods)
        for index, name in enumerate(_BUILT_IN)
    }
    groups |= {row[:6]: row[6:] for row in over_rows(reported, periods)}
    found: dict[MetricSeries, dict[int, Day]] = defaultdict(dict)
    for (pk, number, host, partition, schedule, name), (low, high, runs) in groups.items():
        if runs:
            place = place_among(place_of(host, partition, schedule or ""), lanes.get(pk, ()))
            days = found[MetricSeries(pk, place_in_words(place), name)]
            same = days.get(int(number), Day(int(number), low, high, 0))
            bounds = float(min(low, same.low)), float(max(high, same.high))
            days[same.day] = Day(same.day, *bounds, same.runs + runs)
    return found


def add_polled_durations(durations: list[tuple[int, float, float]]) -> None:
    """Each is a task's id, and the start and the length of a success that a poll has timed."""
    rows = [(pk, POLLED, names.DURATION, day_of(at), took, took, 1) for pk, at, took in durations]
    _widen(rows, "old.runs + 1")


def _save(
    periods: list[Period], found: Mapping[MetricSeries, Mapping[int, Day]], ids: Collection[int]
) -> None:
    """Days from which the cleanup may have removed runs are not replaced, but can still widen."""
    over_rows(_DELETE, [period for period in periods if period.task_id in ids])
    rows: dict[tuple[int, int], list[tuple[object, ...]]] = defaultdict(list)
    for series in sorted(series for series in found if series.task_id in ids):
        for day in found[series].values():
            rows[series.task_id, day.day].append((*series, *day[:4]))
    kept = [row for of_day in rows.values() for row in of_day[:_MOST_SERIES_A_DAY]]
    _widen(kept, greatest("old.runs", "excluded.runs"))


def _widen(rows: Sequence[tuple[object, ...]], runs: str) -> None:
    low, high = least("old.low", "excluded.low"), greatest("old.high", "excluded.high")
    merge = f"(task_id, lane, name, day) DO UPDATE SET low = {low}, high = {high}, runs = {runs}"
    upsert("runs_dailymetric", "task_id, lane, name, day, low, high, runs", rows, merge)
