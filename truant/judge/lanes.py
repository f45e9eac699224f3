"""Lanes: the hosts, partitions or schedules in which one task runs side by side.

This module names them, and tells lanes from pods and workers that merely take turns.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from truant.judge.facts import Place
from truant.judge.schedules.expectation import OFFSET_ERROR, Expectation
from truant.judge.schedules.schedule import Schedule
from truant.wording import joined_with_and

_NAMED_IN_A_SUMMARY = 5
_DATE = re.compile(r"(?<!\d)20\d\d(?:[-/_.](?:0[1-9]|1[0-2])(?!\d)|(?:0[1-9]|1[0-2])[0-3]\d)")


class LaneKind(StrEnum):
    HOST = "host"
    PARTITION = "partition"
    SCHEDULE = "schedule"


LaneId = tuple[LaneKind, str]


def lanes_named(places: Iterable[Place]) -> set[LaneId]:
    return {(LaneKind(kind), name) for place in places for kind, name in place.items()}


def place_of(host: str, partition: str, schedule: str) -> Place:
    names = {"host": host, "partition": partition, "schedule": schedule}
    return {kind: name for kind, name in names.items() if name}


def place_among(labels: Place, expected: Collection[LaneId]) -> Place:
    """Where a run with these labels has its metrics judged. Partitions differ in size whether or
    not they keep a schedule, so any is apart unless it is one day's.
    """
    return {
        kind: name
        for kind, name in labels.items()
        if (kind, name) in expected or (kind == LaneKind.PARTITION and not holds_a_date(name))
    }


def places_in_words(places: Sequence[Place]) -> str:
    """Such as "on host a, on host b and in partition eu". A long list ends with a count."""
    parts = [place_in_words(place) for place in places[:_NAMED_IN_A_SUMMARY]]
    if more := len(places) - len(parts):
        parts.append(f"in {more:,} more {'lane' if more == 1 else 'lanes'}")
    return joined_with_and(parts)


def place_in_words(place: Place) -> str:
    phrases = {"host": "on host {}", "partition": "in partition {}", "schedule": 'on schedule "{}"'}
    return " ".join(phrase.format(place[kind]) for kind, phrase in phrases.items() if kind in place)


def holds_a_date(name: str) -> bool:
    """A partition such as `eu/2027-03-01` is finished with one day, however regularly it ran."""
    return _DATE.search(name) is not None


class Start(NamedTuple):
    """The start of a scheduled run. A skip, a retry and an ad-hoc run are not starts."""

    began: float
    host: str
    partition: str
    scheduled_for: float | None = None
    ahead: float = 0
    """By how many seconds its host's clock was fast, and so started it early. Negative if slow."""


class Stretch(NamedTuple):
    """From one due time that a host or partition kept to the next, which it kept too."""

    start: float
    end: float
    name: str
    lateness: float = 0
    """Set for a partition that started this late both times, which is more than is allowed."""


def look_back(schedule: Schedule, moment: float, early_by: float | None) -> float:
    """The earliest start that could show a lane together with a start at `moment`."""
    if schedule.every is not None:
        return moment - 4 * schedule.every
    due = schedule.latest_at(moment)
    previous = due and schedule.latest_at(due - 1)
    # A host whose clock is fast may have started its run for `previous` up to a period early.
    previous = (previous and schedule.latest_at(previous - 1)) or previous
    return schedule.earliest_start(previous or due or moment, early_by)


def side_by_side(
    starts: Sequence[Start], expectation: Expectation, learned: Collection[LaneId]
) -> dict[LaneId, Stretch]:
    """The hosts and partitions that each kept two due times in a row beside another that did."""
    named = [(s.partition, s) for s in starts if s.partition and not holds_a_date(s.partition)]
    on_time = _stretches(named, expectation)
    partitions = _overlapping([*on_time, *_steadily_late(named, expectation, on_time)])
    # Workers that share out the partitions of a task are not lanes: the partitions are. So hosts
    # are compared within each such partition, and among the remaining runs.
    groups = defaultdict(list)
    for start in starts:
        if start.host:
            is_lane = (
                start.partition in partitions or (LaneKind.PARTITION, start.partition) in learned
            )
            group = start.partition if is_lane else ""
            groups[group].append((start.host, start))
    found = {(LaneKind.PARTITION, name): stretch for name, stretch in partitions.items()}
    for hosts in groups.values():
        for name, stretch in _overlapping(_stretches(hosts, expectation)).items():
            found.setdefault((LaneKind.HOST, name), stretch)
    return found


def _stretches(named: Iterable[tuple[str, Start]], expectation: Expectation) -> list[Stretch]:
    by_name = defaultdict(list)
    for name, start in named:
        by_name[name].append(start)
    keep = _kept_due_times if expectation.schedule.every is None else _kept_periods
    return [
        Stretch(start, end, name)
        for name, starts in by_name.items()
        if len(starts) > 1
        for start, end in keep(starts, expectation)
    ]


def _steadily_late(
    named: Iterable[tuple[str, Start]], expectation: Expectation, on_time: Iterable[Stretch]
) -> Iterator[Stretch]:
    """Partitions that run one after another: the first is on time, and each of the others is
    about as late as it was the time before.
    """
    schedule, kept = expectation.schedule, {stretch.start: stretch.end for stretch in on_time}
    lateness: dict[tuple[str, float], float] = {}
    for name, start in named if kept and schedule.every is None else ():
        began = start.began + start.ahead
        if due := schedule.credit(start.scheduled_for or began, expectation.early_by):
            lateness[name, due] = min(began - due, lateness.get((name, due), math.inf))
    for (name, due), first in lateness.items():
        second = lateness.get((name, kept[due])) if due in kept else None
        if second and abs(first - second) <= expectation.allowance(due) < min(first, second):
            yield Stretch(due, kept[due], name, max(first, second))


def _kept_due_times(starts: list[Start], expectation: Expectation) -> Iterator[tuple[float, float]]:
    schedule, kept = expectation.schedule, set()
    for start in starts:
        fast, slow = max(0.0, start.ahead), max(0.0, -start.ahead)
        due = schedule.credit(start.scheduled_for or start.began + fast, expectation.early_by)
        own = schedule.credit(start.began - slow, expectation.early_by) if slow else None
        is_on_its_own_time = own and start.began - slow <= own + expectation.allowance(own)
        # One that starts later than this, as the last of a long loop does, would be missed daily.
        if due and (start.began <= due + expectation.allowance(due) or is_on_its_own_time):
            # Hosts are compared by Truant's clock. By their own, workers in turn would seem to run
            # side by side if one's clock were a period fast.
            moved = fast and schedule.next_after(due - fast - OFFSET_ERROR)
            kept.add(moved or due)
    for due in kept:
        if (following := schedule.next_after(due)) is not None and following in kept:
            yield due, following


def _kept_periods(starts: list[Start], expectation: Expectation) -> Iterator[tuple[float, float]]:
    """Two workers in turn each start every second period, which `missed_after` may well allow.

    So here a start may be late by less than half a period. And starts that follow each other
    within half a period are for one due time.
    """
    half = (period := expectation.schedule.every or 0) / 2
    moments = sorted(start.began for start in starts)
    first = previous = moments[0]
    for moment in moments[1:]:
        late = moment - previous - period
        if late >= half or late > expectation.allowance(moment):
            first = moment
        elif moment - first >= half:
            yield first, moment
            first = moment
        previous = moment


def _overlapping(stretches: list[Stretch]) -> dict[str, Stretch]:
    """For each name, its first stretch that overlaps one of another name."""
    found: dict[str, Stretch] = {}
    under_way: list[tuple[float, Stretch]] = []
    for stretch in sorted(stretches):
        while under_way and under_way[0][0] <= stretch.start:
            heapq.heappop(under_way)
        # One name's stretches never overlap. If several are under way, they are found already.
        if under_way:
            found.setdefault(under_way[0][1].name, under_way[0][1])
            found.setdefault(stretch.name, stretch)
        heapq.heappush(under_way, (stretch.end, stretch))
    return found


def took_turns_since(one: Collection[float], other: Collection[float]) -> float | None:
    """If each of two schedules was declared again after the other: when the second first was.

    That takes four turns. A schedule that was changed and changed back has had only three.
    """
    declarations = sorted([*((at, 0) for at in one), *((at, 1) for at in other)])
    turns = [next(turn)[0] for _, turn in groupby(declarations, key=lambda said: said[1])]
    return turns[1] if len(turns) >= 4 else None
