"""What a count of due times needs to know of each task: which schedules applied, and when."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from truant.catalog.models import WITHOUT_METRICS, FormerSchedule, Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.policy import load_policy
from truant.db.bulk import among, id_list
from truant.judge.clocks.outages import Gap
from truant.judge.facts import TaskKey
from truant.judge.lanes import LaneKind
from truant.judge.policy import TaskPolicy
from truant.judge.record.from_runs import ExpectedLane
from truant.judge.record.matching import Era
from truant.judge.schedules.schedule import readable_schedule
from truant.judge.times import DAY
from truant.runs.lanes import expected_lanes
from truant.runs.models import Lane, Pause, RefusedReports
from truant.runs.sql import select

# One run from a clock that shows the year 2000 must not add decades of due times. So the record
# reaches back from a task's declaration by at most this long, and about this many due times.
_LONGEST_REACH = 3 * 366 * DAY
_MOST_DUE_TIMES_BACK = 600_000
_COLUMNS = """
    SELECT t.id, s.name, s.environment, t.name, t.schedule, t."every", t.timezone, t.dialect,
        t.schedule_changed, t.schedule_origin, t.sources, t.last_start, m.task_id IS NOT NULL,
        COALESCE(m.horizon, 0), m.has_starts, m.has_schedules,
        m.clocks <> '' OR m.last_scheduled_for > 0, c.open_from, c.first_run, c.schedule_changed
    FROM catalog_task t JOIN catalog_service s ON s.id = t.service_id
    LEFT JOIN runs_countingstate c ON c.task_id = t.id
    LEFT JOIN runs_summary m ON m.task_id = t.id
"""


class StoredTask(NamedTuple):
    """The columns of a task, of its summary, and of its `CountingState`."""

    id: int
    service: str
    environment: str
    name: str
    schedule: str
    every: float | None
    timezone: str
    dialect: str
    schedule_changed: float | None
    schedule_origin: str
    sources: str
    last_start: float | None
    has_reported: bool
    horizon: float
    has_starts: bool
    has_schedules: bool
    may_run_ahead: bool
    """A run may name its due time, or be started by a fast clock, long before that time."""
    open_from: float | None
    first_run: float | None
    counted_schedule_changed: float | None


@dataclass(slots=True)
class CountedTask:
    stored: StoredTask
    policy: TaskPolicy
    eras: list[Era] = field(default_factory=list)
    """The earliest first."""
    lanes: list[ExpectedLane] = field(default_factory=list)
    pauses: list[Gap] = field(default_factory=list)
    refusals: list[Gap] = field(default_factory=list)
    knows_first_schedule: bool = True
    """If so, the first era reaches back to the first run."""
    superseded: list[int] = field(default_factory=list)
    """The ids of former schedules that were only its several schedules taking turns."""

    @property
    def is_counted_from_reports(self) -> bool:
        """Reports say more than metrics, but only of a task that has a schedule."""
        is_polled = self.stored.sources not in WITHOUT_METRICS
        return bool(self.eras) and (self.stored.has_reported or not is_polled)

    @property
    def has_period(self) -> bool:
        return any(era.schedule.every for era in self.eras)

    @property
    def earliest_first_run(self) -> float:
        schedule, since = self.eras[0][:2]
        upcoming = schedule.between(since, math.inf, 2)
        gap = upcoming[1] - upcoming[0] if len(upcoming) == 2 else math.inf
        return since - min(_LONGEST_REACH, _MOST_DUE_TIMES_BACK * gap)

    def first_run(self, starts: Iterable[float]) -> float | None:
        """When its first scheduled run began: the one counted so far, or an earlier of these."""
        known = self.stored.first_run or math.inf
        if earlier := [began for began in starts if began < known]:
            floor = self.earliest_first_run
            known = min((began for began in earlier if began >= floor), default=known)
        return known if known < math.inf else None

    def eras_from(self, first_run: float | None) -> list[Era]:
        first, *later = self.eras
        if first_run and self.knows_first_schedule:
            first = first._replace(since=min(first.since, first_run))
        return [first, *later]


def read_tasks(task_ids: Collection[int]) -> dict[int, CountedTask]:
    policy, of_tasks = load_policy(), among("task", task_ids)
    rows = Task.objects.filter(among("pk", task_ids))
    # Few tasks need any of these, which are slow to convert.
    unusual = rows.exclude(
        own_thresholds__isnull=True, retired_at=None, schedule_changed__isnull=False
    ).exclude(schedule="", every=None, schedule_changed=None)
    rare: dict[int, Any] = {
        pk: rest
        for pk, *rest in unusual.values_list("pk", "own_thresholds", "retired_at", "created_at")
    }
    former = _by_task(FormerSchedule.objects.filter(of_tasks).order_by("since", "pk"))
    lanes, pauses = (_by_task(m.objects.filter(of_tasks).order_by("pk")) for m in (Lane, Pause))
    refusals = {(one.service, one.task): one for one in RefusedReports.objects.exclude(task="")}
    tasks = {}
    for stored in select(StoredTask, f"{_COLUMNS} WHERE t.id IN ({id_list(task_ids)})"):
        own, retired_at, created_at = rare.get(pk := stored.id, (None, None, None))
        task = tasks[pk] = CountedTask(stored, policy.for_task(TaskKey(*stored[1:4]), own))
        since = stored.schedule_changed or (created_at.timestamp() if created_at else 0)
        until = retired_at.timestamp() if retired_at else math.inf
        task.eras = [*(era for one in former[pk] for era in _era_of(one, one.since, one.until))]
        task.eras += _era_of(stored, since, until)
        task.knows_first_schedule = bool(former[pk]) or not stored.has_schedules
        task.pauses = _pauses(task, pauses[pk])
        if refused := refusals.get((stored.service, stored.name)):
            task.refusals = [Gap(refused.first_at, refused.last_at)]
        if lanes[pk]:
            _add_lanes(task, lanes[pk], former[pk], until)
    return tasks


def _by_task(rows: Iterable[Any]) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for row in rows:
        found[row.task_id].append(row)
    return found


def _era_of(row: Any, since: float, until: float) -> Iterator[Era]:
    return _era([getattr(row, name) for name in SCHEDULE_FIELDS], since, until)


def _era(declared: Sequence[Any], since: float, until: float, lane: str = "") -> Iterator[Era]:
    """It yields nothing if no schedule was declared, or if it can no longer be read."""
    if schedule := readable_schedule(*declared):
        yield Era(schedule, since, until, lane)


def _pauses(task: CountedTask, stored: Sequence[Pause]) -> list[Gap]:
    pauses = [Gap(pause.since, pause.until or math.inf) for pause in stored]
    if not task.policy.enabled and all(pause.until for pause in stored):
        # No evaluation has noted when it was disabled, so nothing is owed since it was last known.
        known = task.stored
        if since := known.open_from or known.last_start:
            pauses.append(Gap(since + 1, math.inf))
    return pauses


def _add_lanes(
    task: CountedTask, lanes: Sequence[Lane], former: Sequence[FormerSchedule], until: float
) -> None:
    expected = expected_lanes(lanes, task.policy, task.stored.schedule_origin)
    keys = {lane.key for lane in expected}
    standing: list[Era] = []
    for lane in lanes:
        if lane.kind == LaneKind.SCHEDULE:
            if lane.key in keys:
                since = min(lane.declared, default=lane.expected_since)
                standing += _era(lane.declaration, since, until, lane.name)
        elif lane.key in keys:
            is_listed = lane.kind == LaneKind.HOST and task.policy.listed_hosts
            since = max(lane.listed_at if is_listed else lane.expected_since, lane.forgotten_at)
            task.lanes.append(ExpectedLane(lane.kind, lane.name, since, math.inf, lane.lateness))
        elif 0 < lane.expected_since < lane.forgotten_at:
            stretch = (lane.expected_since, lane.forgotten_at)
            task.lanes.append(ExpectedLane(lane.kind, lane.name, *stretch, lane.lateness))
    if standing:
        since = min(era.since for era in standing)
        before = [era._replace(until=min(era.until, since)) for era in task.eras]
        task.eras = [era for era in before if era.since < since]
        task.eras += sorted(standing, key=lambda era: era.since)
        task.superseded = [one.pk for one in former if one.since > since]
