"""Locking a task's summary, and bringing it up to date from its attempts.

A summary holds moments such as the task's last success. They can move backwards, as when a late
event turns a success into a failure, so each is looked up afresh, with one step into an index.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from django.db import connection

from truant.judge.facts import TaskKey
from truant.judge.times import DAY
from truant.runs.attempt_sql import IS_FIRST_ATTEMPT
from truant.runs.events import Event, Step
from truant.runs.sql import greatest, least, over_rows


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


def recount(runs: Collection[tuple[int, str]], partitions: Collection[tuple[int, str]]) -> None:
    """`runs` are those that have changed, each as a task's id and a run id, which may be blank."""
    over_rows(_partition_statement(), list(partitions), "task_id, name")
    over_rows(_summary_statement(), list(runs), "task_id, run_id")


def _last_began(outcome: str, ad_hoc: str, condition: str = IS_FIRST_ATTEMPT) -> str:
    return f"""COALESCE((SELECT a.began FROM runs_attempt a
        WHERE a.task_id = old.task_id AND a.outcome = '{outcome}' AND a.ad_hoc = {ad_hoc}
            AND {condition} ORDER BY a.began DESC LIMIT 1), 0)"""


def _last_ending(task: str, partition: str, outcome: str) -> str:
    return f"""COALESCE((SELECT MAX(a.finished_at) FROM runs_attempt a
        WHERE a.task_id = {task} AND a."partition" = {partition} AND a.outcome = '{outcome}'
            AND a.finished_at IS NOT NULL), 0)"""


def _success_began(task: str, partition: str) -> str:
    """The start of the last success to end or, if a failure overlaps that, the latest start."""

    # `+ 0` keeps the planner from walking the index by start, which holds every partition.
    def successes(alias: str) -> str:
        return f"""FROM runs_attempt {alias} WHERE {alias}.task_id = {task}
            AND {alias}."partition" = {partition} AND {alias}.outcome = 'succeeded'
            AND {alias}.finished_at IS NOT NULL"""

    return f"""COALESCE((SELECT
        CASE WHEN s.began >= {_last_ending(task, partition, "failed")} THEN s.began
            ELSE (SELECT MAX(b.began + 0) {successes("b")} AND b.finished_at >= s.began) END
        {successes("s")} ORDER BY s.finished_at DESC LIMIT 1), 0)"""


def _or_removed(column: str, found: str, horizon: str = "old.horizon") -> str:
    """Sets the column to `found`, but keeps a later stored moment whose run may be cleaned up."""
    remembered = f"CASE WHEN old.{column} < {horizon} THEN old.{column} ELSE 0 END"
    return f"{column} = {greatest(found, remembered)}"


def _only_if(flag: str, value: str) -> str:
    return f"CASE WHEN old.{flag} THEN {value} ELSE 0 END"


@cache
def _summary_statement() -> str:
    def last_start(ad_hoc: str) -> str:
        failed = _last_began("failed", ad_hoc)
        # Stop at the last failed start. For a job that only ever succeeds on a retry, the search
        # for a successful first attempt would otherwise read its whole history.
        succeeded = _last_began("succeeded", ad_hoc, f"a.began > {failed} AND {IS_FIRST_ATTEMPT}")
        return greatest(_last_began("running", ad_hoc), failed, succeeded)

    named = """COALESCE((SELECT MAX(p.last_success) FROM runs_partition p
        WHERE p.task_id = old.task_id), 0)"""
    found = {
        "last_start": last_start("FALSE"),
        "last_skip": _last_began("skipped", "FALSE"),
        "last_ad_hoc": _only_if("has_ad_hoc", last_start("TRUE")),
        "last_ad_hoc_success": _only_if("has_ad_hoc", _last_began("succeeded", "TRUE", "TRUE")),
        "last_success": _last_ending("old.task_id", "''", "succeeded"),
        "last_failure": _last_ending("old.task_id", "''", "failed"),
        "success_began": _only_if("has_starts", _success_began("old.task_id", "''")),
        "last_partition_success": _only_if("has_partitions", named),
    }
    changes = ", ".join(_or_removed(column, value) for column, value in found.items())
    # The same statement notes from when the totals must be counted again, so a ping needs no other.
    earliest = least("a.first_at", "a.began", "COALESCE(a.scheduled_for, a.began)")
    return f"""
        UPDATE runs_summary AS old SET {changes},
            changed_from = CASE WHEN old.changed_from IS NULL OR c.since < old.changed_from
                THEN c.since ELSE old.changed_from END
        FROM (SELECT v.task_id, MIN({earliest}) AS since
            FROM v LEFT JOIN runs_attempt a ON a.task_id = v.task_id AND a.run_id = v.run_id
            GROUP BY v.task_id) c
        WHERE old.task_id = c.task_id
    """


@cache
def _partition_statement() -> str:
    horizon = "(SELECT m.horizon FROM runs_summary m WHERE m.task_id = old.task_id)"
    return f"""
        INSERT INTO runs_partition AS old (task_id, name, last_success, last_failure, success_began)
        SELECT v.task_id, v.name, {_last_ending("v.task_id", "v.name", "succeeded")},
            {_last_ending("v.task_id", "v.name", "failed")}, {_success_began("v.task_id", "v.name")}
        FROM v WHERE TRUE
        ON CONFLICT (task_id, name) DO UPDATE SET last_failure = excluded.last_failure,
            {_or_removed("last_success", "excluded.last_success", horizon)},
            {_or_removed("success_began", "excluded.success_began", horizon)}
    """
