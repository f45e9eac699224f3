"""The order in which a full spool gives up its events.

Runs go whole, because a start without its ending looks like a hang. Successes go before failures,
except the few without which Truant would raise a false alarm.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from typing import Any

_ENDINGS = ("succeeded", "failed", "skipped")
# Truant may judge each value of these apart. The first two name the task.
_LANE_FIELDS = ("task", "environment", "partition", "host", "schedule", "scheduled")
# Where every run has a new name, every run is a task's last. Those must not crowd out failures.
_MOST_ROOM_FOR_NEEDED = 0.25


class _Worth(IntEnum):
    """The least comes first."""

    ROUTINE = auto()
    ENDS_A_STREAK = auto()
    """The first success after a failure, or in the spool. Without it two streaks look like one."""
    LAST_OF_ITS_LANE = auto()
    EARLIER_TROUBLE = auto()
    LAST_TROUBLE = auto()
    NEEDED = auto()
    """Without it a task would look missed, hung or still failing."""


class _Run:
    def __init__(self, events: dict[str, dict[str, Any]], size: int) -> None:
        """`events` are by path, oldest first."""
        # Starts are removed first, in case this process is killed halfway.
        self.paths = sorted(events, key=lambda path: events[path].get("state") in _ENDINGS)
        self.size = size
        self.newest = max(events)
        self.worth = _Worth.ROUTINE
        own = list(events.values())
        self.lane = tuple(str(own[-1].get(name)) for name in _LANE_FIELDS)
        self.is_ad_hoc = own[-1].get("scheduled") is False
        started = {event.get("attempt") for event in own if event.get("state") == "started"}
        endings = [event for event in own if event.get("state") in _ENDINGS]
        self.has_failure = any(map(_is_failure, endings))
        self.is_unfinished = bool(started - {event.get("attempt") for event in endings})
        self.succeeded = any(e["state"] == "succeeded" and not _is_failure(e) for e in endings)
        # An ending has `usage` only if there was a start. A lone completion record is awaited too.
        self.is_awaited = not (started or endings) or any(
            "usage" in event and event.get("attempt") not in started for event in endings
        )


def in_order_of_giving_up(
    lines: Mapping[str, bytes], most_events: int, most_bytes: int
) -> list[list[str]]:
    """Groups of paths that go together. `lines` holds each path's event, oldest first."""
    unreadable, progress = [], defaultdict(list)
    by_run: dict[tuple[str, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
    for path, line in lines.items():
        try:
            event = dict(json.loads(line))
        except (ValueError, TypeError):
            unreadable.append(path)
            continue
        key = tuple(str(event.get(name)) for name in ("task", "environment", "run_id"))
        if event.get("state") == "progress":
            progress[key].append((path, event))
        else:
            by_run[key][path] = event
    for key, reports in progress.items():
        # An ending repeats the counts. Until there is one, the last shows that the run is moving.
        if not any(event.get("state") in _ENDINGS for event in by_run[key].values()):
            by_run[key].update([reports.pop()])
    runs = [_Run(own, sum(len(lines[path]) for path in own)) for own in by_run.values()]
    runs.sort(key=lambda run: run.newest)
    _weigh(runs)
    _limit_needed(runs, most_events, most_bytes)
    singly = unreadable + sorted(path for reports in progress.values() for path, _ in reports)
    return [[path] for path in singly] + [run.paths for run in sorted(runs, key=lambda r: r.worth)]


def _is_failure(ending: dict[str, Any]) -> bool:
    every_item_failed = ending.get("items_failed") and not ending.get("items_processed")
    return bool(ending["state"] == "failed" or every_item_failed)


def _weigh(runs: list[_Run]) -> None:
    lanes, last_of_task = defaultdict(list), {}
    for run in runs:
        lanes[run.lane].append(run)
        last_of_task[run.lane[:2], run.is_ad_hoc, run.succeeded] = run
    for lane in lanes.values():
        _weigh_lane(lane)
    _raise_to(_Worth.NEEDED, (run for run in runs if run.is_awaited))
    _raise_to(_Worth.NEEDED, last_of_task.values())


def _weigh_lane(runs: list[_Run]) -> None:
    trouble = [run for run in runs if run.has_failure or run.is_unfinished]
    successes = [run for run in runs if run.succeeded]
    after_others = (run for i, run in enumerate(runs) if not (i and runs[i - 1].succeeded))
    _raise_to(_Worth.ENDS_A_STREAK, (run for run in after_others if run.succeeded))
    _raise_to(_Worth.LAST_OF_ITS_LANE, runs[-1:] + successes[-1:])
    _raise_to(_Worth.EARLIER_TROUBLE, trouble)
    _raise_to(_Worth.LAST_TROUBLE, [run for run in trouble if run.has_failure][-1:] + trouble[-1:])
    if trouble:
        _raise_to(_Worth.NEEDED, successes[-1:])


def _raise_to(worth: _Worth, runs: Iterable[_Run]) -> None:
    for run in runs:
        run.worth = max(run.worth, worth)


def _limit_needed(runs: list[_Run], most_events: int, most_bytes: int) -> None:
    """Keeps the room for those of tasks that have failed, and then for the newest."""
    failed_tasks = {run.lane[:2] for run in runs if run.has_failure}
    needed = [run for run in runs if run.worth is _Worth.NEEDED]
    needed.sort(key=lambda run: run.lane[:2] in failed_tasks)
    room = _MOST_ROOM_FOR_NEEDED
    for run in reversed(needed):
        room -= max(len(run.paths) / most_events, run.size / most_bytes)
        if room < 0:
            is_trouble = run.has_failure or run.is_unfinished
            run.worth = _Worth.LAST_TROUBLE if is_trouble else _Worth.LAST_OF_ITS_LANE
