"""Brings the moments in a summary, such as the task's last success, up to date from its attempts.

They can move backwards, as when a late event turns a success into a failure, so each is looked up
afresh, with one step into an index.
"""

from collections.abc import Collection
from functools import cache

from truant.runs.attempt_sql import IS_FIRST_ATTEMPT, last_began
from truant.runs.sql import greatest, least, over_rows


def recount(runs: Collection[tuple[int, str]], partitions: Collection[tuple[int, str]]) -> None:
    """`runs` are those that have changed, each as a task's id and a run id, which may be blank."""
    over_rows(_partition_statement(), list(partitions), "task_id, name")
    over_rows(_summary_statement(), list(runs), "task_id, run_id")


def _last_began(outcome: str, ad_hoc: str, condition: str = IS_FIRST_ATTEMPT) -> str:
    return last_began("old.task_id", outcome, ad_hoc, condition)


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
