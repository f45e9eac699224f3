"""Locking the summaries of a batch's tasks, and raising the watermarks that its events pass."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from django.db import connection

from truant.judge.facts import TaskKey
from truant.judge.times import DAY
from truant.runs.events import Event, Step
from truant.runs.sql import over_rows


class SummaryWatermarks(NamedTuple):
    """The columns of a summary that only ever grow, and so need no fresh look at the attempts."""

    last_scheduled_for: float
    last_declaration: float
    has_starts: bool
    has_ad_hoc: bool
    has_partitions: bool
    one_host: str
    has_hosts: bool
    has_schedules: bool
    has_metrics: bool

    @property
    def may_have_lanes(self) -> bool:
        """`_MAY_HAVE_LANES` in `evidence/summaries.py` says the same in SQL."""
        return self.has_hosts or self.has_partitions or self.has_schedules


class LockedTask(NamedTuple):
    """A task, as it was when its summary was locked."""

    id: int
    service_id: int
    is_healthy: bool
    is_retired: bool
    was_ever_retired: bool
    horizon: float
    clocks: str
    last_success: float
    marks: SummaryWatermarks


LockedTasks = Mapping[TaskKey, LockedTask]

_LOCK = f"""
    SELECT v.service, v.environment, v.name, v.is_queue, t.id, t.service_id,
        t.health = 'ok', t.retired_at IS NOT NULL,
        t.retired_at IS NOT NULL OR t.judged_from IS NOT NULL, m.horizon, m.clocks,
        CASE WHEN m.last_success > m.last_partition_success
            THEN m.last_success ELSE m.last_partition_success END,
        {", ".join(f"m.{name}" for name in SummaryWatermarks._fields)}
    FROM v CROSS JOIN catalog_service s CROSS JOIN catalog_task t CROSS JOIN runs_summary m
    WHERE s.name = v.service AND s.environment = v.environment AND t.service_id = s.id
        AND t.name = v.name AND t.is_queue = v.is_queue AND m.task_id = t.id
"""
_MARK_COLUMNS = ", ".join(["id", *SummaryWatermarks._fields])
_MARK = f"""
    UPDATE runs_summary SET {", ".join(f"{name} = v.{name}" for name in SummaryWatermarks._fields)}
    FROM v WHERE task_id = v.id
"""
_KNOWN_RUNS = """
    SELECT a.task_id, a.run_id, a."partition" FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND a.run_id = v.run_id
"""


def lock(keys: Collection[TaskKey]) -> dict[TaskKey, LockedTask]:
    """Lock these tasks' summaries until the commit. Tasks that never reported are left out."""
    # SQLite's transaction already locks the whole file. On PostgreSQL, every writer locks rows in
    # the same order, so that two of them cannot deadlock.
    locking = "" if connection.vendor == "sqlite" else " ORDER BY t.id FOR UPDATE OF m"
    rows = over_rows(_LOCK + locking, list(keys), "service, environment, name, is_queue")
    marks = len(SummaryWatermarks._fields)
    return {
        TaskKey(service, env, name, bool(queue)): LockedTask._make(
            (*columns[:-marks], SummaryWatermarks._make(columns[-marks:]))
        )
        for service, env, name, queue, *columns in rows
    }


def without_removed_runs(events: list[Event], tasks: LockedTasks) -> list[Event]:
    """Drop the events that would bring back a run that the cleanup has removed.

    The cleanup removes runs from before a task's horizon and keeps their cost. An older event may
    therefore only add to a run that is still stored, or its cost would be counted twice.
    Failed runs are never removed, so a failure is kept however old its sender's clock makes it.
    """
    old = {(tasks[e.task].id, e.run_id) for e in events if e.at < tasks[e.task].horizon}
    if not old:
        return events
    old -= {(pk, run) for pk, run, _ in over_rows(_KNOWN_RUNS, list(old), "task_id, run_id")}
    old -= {(tasks[e.task].id, e.run_id) for e in events if e.at >= tasks[e.task].horizon}
    failed, succeeded = (
        {(tasks[e.task].id, e.run_id) for e in events if e.step is step}
        for step in (Step.FAILED, Step.SUCCEEDED)
    )
    old -= failed - succeeded
    return [event for event in events if (tasks[event.task].id, event.run_id) not in old]


def partitions_of(events: Sequence[Event], tasks: LockedTasks) -> set[tuple[int, str]]:
    """The named partitions that these events will touch. Call it before merging them."""
    named = {(tasks[e.task].id, e.values["partition"]) for e in events if "partition" in e.values}
    runs = {(tasks[e.task].id, e.run_id) for e in events if tasks[e.task].marks.has_partitions}
    named |= {(pk, name) for pk, _, name in over_rows(_KNOWN_RUNS, list(runs), "task_id, run_id")}
    return {(pk, name) for pk, name in named if name}


def raise_marks(
    events: Sequence[Event], tasks: LockedTasks, with_schedules: Collection[int] = ()
) -> dict[int, SummaryWatermarks]:
    """Returns those that changed. `with_schedules` have just declared a second schedule."""
    raised: dict[int, SummaryWatermarks] = {}
    for event in events:
        task = tasks[event.task]
        is_first_start = event.step is Step.STARTED and not task.marks.has_starts
        if event.values or event.metrics or event.declaration or is_first_start:
            before = raised.get(task.id, task.marks)
            due = 0.0 if "ad_hoc" in event.values else event.values.get("scheduled_for", 0.0)
            host = event.values.get("host") or before.one_host
            after = SummaryWatermarks(
                # A due time far ahead is a mistake, and would hide every true one after it.
                max(before.last_scheduled_for, due if due <= event.at + DAY else 0.0),
                max(before.last_declaration, event.at if event.declaration else 0.0),
                before.has_starts or event.step is Step.STARTED,
                before.has_ad_hoc or "ad_hoc" in event.values,
                before.has_partitions or bool(event.values.get("partition")),
                max(before.one_host, host),
                before.has_hosts or before.one_host not in ("", host),
                before.has_schedules or task.id in with_schedules,
                before.has_metrics or event.has_metrics,
            )
            if after != before:
                raised[task.id] = after
    over_rows(_MARK, [(task_id, *marks) for task_id, marks in raised.items()], _MARK_COLUMNS)
    return raised
