"""Reading a task's lanes and the runs that have changed, and saving what follows from them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from truant.db.bulk import among, id_list
from truant.db.writes import update_rows
from truant.runs.attempt_sql import ANY_OUTCOME_AND_KIND, IS_FIRST_ATTEMPT
from truant.runs.evidence.successes import TaskAndMoment
from truant.runs.models import Lane, LaneChange, Summary
from truant.runs.sql import over_rows, select
from truant.runs.totals.changes import note_changed_from

# Forgetting is a person's doing, and a judgement that was made meanwhile must not undo it.
_NOT_FOLLOWED = ("id", "task", "kind", "name", "forgotten_at", "forgotten_by")
FOLLOWED = [f.name for f in Lane._meta.concrete_fields if f.name not in _NOT_FOLLOWED]


class Change(NamedTuple):
    """A `LaneChange`, cheaper than a model."""

    id: int
    task_id: int
    began: float
    host: str
    partition: str
    declaration: str


class LaneRun(NamedTuple):
    task_id: int
    began: float
    finished_at: float
    """0 while it runs."""
    outcome: str
    host: str
    partition: str
    schedule: str
    """The name of the one that it declared. Blank unless its task has declared several."""
    scheduled_for: float | None
    ad_hoc: bool
    ahead: float
    """By how many seconds its host's clock was fast. Negative if it was slow."""
    is_retry: bool


_RUNS_SINCE = f"""
    SELECT a.task_id, a.began, COALESCE(a.finished_at, 0), a.outcome, a.host, a."partition",
        COALESCE(a.schedule_lane, ''), a.scheduled_for, a.ad_hoc, COALESCE(a.clock_offset, 0),
        NOT {IS_FIRST_ATTEMPT}
    FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND {ANY_OUTCOME_AND_KIND}
        AND a.began >= CAST(v.moment AS double precision)
"""


def read_changes(task_ids: Collection[int]) -> dict[int, list[Change]]:
    columns = ", ".join(f'"{name}"' for name in Change._fields)
    sql = f"SELECT {columns} FROM runs_lanechange WHERE task_id IN ({id_list(task_ids)})"
    by_task = defaultdict(list)
    for change in select(Change, sql):
        by_task[change.task_id].append(change)
    return by_task


def read_lanes(task_ids: Collection[int] | None) -> dict[int, list[Lane]]:
    by_task = defaultdict(list)
    for lane in Lane.objects.filter(among("task", task_ids)).order_by("kind", "name"):
        by_task[lane.task_id].append(lane)
    return by_task


def read_runs(since: Mapping[int, float]) -> dict[int, list[LaneRun]]:
    """The attempts that began at or after each task's moment."""
    by_task = defaultdict(list)
    for row in over_rows(_RUNS_SINCE, [TaskAndMoment(*pair) for pair in since.items()]):
        by_task[row[0]].append(LaneRun._make(row))
    return by_task


@dataclass(slots=True)
class LaneUpdate:
    """What must be written for one task."""

    task_id: int
    change_ids: list[int]
    """The changes that it has taken in."""
    changed: list[Lane] = field(default_factory=list)
    removed: list[Lane] = field(default_factory=list)
    watch_from: float | None = None
    """Set if the writer leaves no notes for the task yet, and from now on must."""
    retired: list[Lane] = field(default_factory=list)
    """Those that are forgotten because their task was retired."""
    learned_from: float | None = None
    """Set if a lane has just been learned: the earliest moment from which it is expected."""

    @property
    def has_changes(self) -> bool:
        return bool(self.change_ids or self.changed or self.removed or self.retired)


def save_updates(updates: Collection[LaneUpdate]) -> None:
    """Call it in a transaction.

    Evaluations run side by side. If another has taken in one of a task's changes meanwhile, its
    result may be newer, so this one is dropped. The changes that remain are taken in next time.
    """
    ids = [pk for update in updates for pk in update.change_ids]
    waiting = LaneChange.objects.filter(among("pk", ids)).select_for_update().order_by("pk")
    remaining = set(waiting.values_list("pk", flat=True))
    fresh = [update for update in updates if remaining.issuperset(update.change_ids)]
    LaneChange.objects.filter(among("pk", [pk for u in fresh for pk in u.change_ids])).delete()
    Lane.objects.filter(among("pk", [lane.pk for u in fresh for lane in u.removed])).delete()
    retired = [(lane.forgotten_at, "", lane.pk) for u in fresh for lane in u.retired]
    update_rows(Lane, ["forgotten_at", "forgotten_by"], retired)
    changed = [lane for update in fresh for lane in update.changed]
    for lane in changed:
        lane.pk = None  # The upsert finds the row by its task, kind and name.
    Lane.objects.bulk_create(
        changed,
        update_conflicts=True,
        unique_fields=["task", "kind", "name"],
        update_fields=FOLLOWED,
    )
    for task_id, since in sorted((u.task_id, u.learned_from) for u in fresh if u.learned_from):
        note_changed_from(Summary.objects.filter(pk=task_id), since)
    if watched := {u.task_id: u.watch_from for u in fresh if u.watch_from is not None}:
        Summary.objects.filter(among("pk", watched)).update(has_hosts=True)
        # The writer left no note of the runs that it stored while this was being worked out.
        LaneChange.objects.bulk_create(
            LaneChange(task_id=pk, began=since) for pk, since in watched.items()
        )
