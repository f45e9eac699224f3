"""Merges events into attempts, so that neither order nor repetition changes the result.

Each column keeps the least, the greatest or the most recent of all the values reported for it.
The database does the comparing, in an upsert, so no attempt has to be read first.

Endings with no time of their own are the exception: of those, the last received counts.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from truant.judge.facts import TaskKey
from truant.judge.metrics.names import ITEM_COUNTS
from truant.runs.attempt_sql import SAME_RUN
from truant.runs.events import ENDINGS, Event, QueueReading, Step
from truant.runs.ingest.summaries import LockedTask, LockedTasks
from truant.runs.sql import over_rows, upsert

_KEY = ("task_id", "run_id", "attempt")
_LEAST = ("first_at", "started_at", "committed_at", "scheduled_for")
_LATEST = frozenset((*ITEM_COUNTS, "exit_code", "message", "error", "output", "meta"))
_PEAKS = {"items_processed": "processed_peak", "items_failed": "failed_peak"}
_BLANK = {
    **dict.fromkeys(("message", "error", "output", "meta"), ""),
    **dict.fromkeys(("component", "host", "cost_center", "partition"), ""),
    **dict.fromkeys(("ad_hoc", "intended"), False),
}
# Many jobs send times in whole seconds. These microseconds break the ties, so that the message of
# a failure replaces that of a start in the same second. Steps not listed get 3e-6.
_NUDGE = {Step.STARTED: 0.0, Step.PROGRESS: 1e-6, Step.COMMITTED: 2e-6, Step.FAILED: 4e-6}

_USAGE = """
    INSERT INTO runs_usage AS old (attempt_id, unit, amount)
    SELECT a.id, v.unit, v.amount FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND a.run_id = v.run_id AND a.attempt = v.attempt
    ON CONFLICT (attempt_id, unit) DO UPDATE SET amount = excluded.amount
    WHERE excluded.amount > old.amount
"""
# `ad_hoc` is copied only to later attempts: a scheduled run that someone retries by hand still
# counts as the run for its due time.
_SHARE = f"""
    UPDATE runs_attempt AS a SET "partition" = (SELECT MAX(b."partition") {SAME_RUN}),
        ad_hoc = EXISTS (SELECT 1 {SAME_RUN} AND b.attempt <= a.attempt AND b.ad_hoc)
    WHERE a.id IN (SELECT a.id FROM v CROSS JOIN runs_attempt a
        WHERE a.task_id = v.task_id AND a.run_id = v.run_id AND EXISTS (SELECT 1 {SAME_RUN}
            AND (b."partition" > a."partition"
                OR b.attempt < a.attempt AND b.ad_hoc AND NOT a.ad_hoc)))
"""
_QUEUE_COLUMNS = "task_id, reported_at, oldest_pending_seconds, depth, failed_total"
_REPLACE_READING = """
    (task_id) DO UPDATE SET
        reported_at = excluded.reported_at,
        oldest_pending_seconds = excluded.oldest_pending_seconds,
        depth = excluded.depth,
        failed_total = COALESCE(excluded.failed_total, old.failed_total),
        failed_grew_at = CASE WHEN excluded.failed_total > old.failed_total
            THEN excluded.reported_at ELSE old.failed_grew_at END
"""


def merge_events(events: Sequence[Event], tasks: LockedTasks) -> None:
    # PostgreSQL lets one statement change a row only once. So the events are sorted into rounds,
    # and a second event for the same attempt goes into the second round.
    repeats: dict[tuple[Any, ...], int] = {}
    rounds: dict[tuple[int, Step, bool], list[Event]] = defaultdict(list)
    used: dict[tuple[Any, ...], float] = {}
    for event in events:
        key = (tasks[event.task].id, event.run_id, event.attempt)
        repeats[key] = turn = repeats.get(key, 0) + 1
        rounds[turn, event.step, event.stamped].append(event)
        for unit, amount in event.usage.items():
            used[*key, unit] = max(amount, used.get((*key, unit), 0.0))
    for (_, step, stamped), alike in sorted(rounds.items()):
        names = tuple(sorted({name for event in alike for name in event.values}))
        rows = [_row(event, tasks[event.task], names) for event in alike]
        columns, on_conflict = _merge_rules(step, stamped, names)
        upsert("runs_attempt", columns, rows, on_conflict)
    amounts = [(*key, amount) for key, amount in used.items()]
    over_rows(_USAGE, amounts, "task_id, run_id, attempt, unit, amount")
    _share_among_attempts(events, tasks)


def _share_among_attempts(events: Sequence[Event], tasks: LockedTasks) -> None:
    """Copy `partition` and `ad_hoc` among a run's attempts, so a retry need not repeat them."""
    labelled = {t.id for t in tasks.values() if t.marks.has_partitions or t.marks.has_ad_hoc}
    labelled |= {
        tasks[e.task].id for e in events if "partition" in e.values or "ad_hoc" in e.values
    }
    runs = {(tasks[event.task].id, event.run_id) for event in events} if labelled else set()
    over_rows(_SHARE, [run for run in runs if run[0] in labelled], "task_id, run_id")


def merge_queue_readings(readings: Sequence[QueueReading], tasks: LockedTasks) -> None:
    repeats: Counter[TaskKey] = Counter()
    rounds = defaultdict(list)
    for reading in readings:
        repeats[reading.task] += 1
        rounds[repeats[reading.task]].append((tasks[reading.task].id, *reading[1:]))
    for rows in rounds.values():
        upsert("runs_queue", _QUEUE_COLUMNS, rows, _REPLACE_READING)


def _row(event: Event, task: LockedTask, names: tuple[str, ...]) -> list[Any]:
    """The values of the columns that `_merge_rules` lists, in the same order."""
    row = [task.id, event.run_id, event.attempt, task.service_id, event.at, event.at]
    # A start with no time of its own may arrive after the end. Dating its values at 0 keeps them
    # from replacing what later steps reported.
    at = event.at if event.stamped or event.step is not Step.STARTED else 0.0
    for name in names:
        value = event.values.get(name)
        row.append(_BLANK.get(name) if value is None else value)
        if name in _LATEST:
            nudge = 0.0 if name in ITEM_COUNTS else _NUDGE.get(event.step, 3e-6)
            row.append(None if value is None else at + nudge)
            if name in _PEAKS:
                row += row[-2:]
    return row


@lru_cache(maxsize=512)
def _merge_rules(step: Step, stamped: bool, names: tuple[str, ...]) -> tuple[str, str]:
    """The columns to insert, and the ON CONFLICT clause that merges them into a stored attempt.

    Only the columns that were reported (`names`) appear, so that a bare event stays cheap.
    """
    moment = f"{step}_at"
    merged = {"first_at": _extreme("first_at"), moment: _extreme(moment)}
    if not stamped and step is not Step.PROGRESS:
        merged[moment] = _undated(step, f"excluded.{moment}")
    for name in names:
        if name in _LATEST:
            merged |= _latest(name, step, stamped)
        else:
            merged[name] = _extreme(name)
        if name in _PEAKS:
            merged |= _peak(_PEAKS[name])
    columns = ", ".join(f'"{name}"' for name in (*_KEY, "service_id", *merged))
    if "progress_at" in merged:
        # A run that was given up for lost is alive after all, and must be judged again.
        merged |= {"abandoned": "FALSE", "settled": "(old.settled AND NOT old.abandoned)"}
    changes = ", ".join(f'"{name}" = {value}' for name, value in merged.items())
    return columns, f"({', '.join(_KEY)}) DO UPDATE SET {changes}"


def _undated(step: Step, received: str) -> str:
    """The time for an event that gives none. A repeat keeps the time that it first got.

    An ending that contradicts the attempt's last one is no repeat, and is dated after that one.
    """
    if step not in ENDINGS:
        return f"COALESCE(old.{step}_at, {received})"
    just_after = "old.finished_at + 1e-5"  # More than any value of `_NUDGE`.
    others = (f"COALESCE(old.{other}_at, 0)" for other in ENDINGS if other is not step)
    is_repeat = " AND ".join(f"old.{step}_at > {other}" for other in others)
    return (
        f"CASE WHEN {is_repeat} THEN old.{step}_at "
        f"WHEN {just_after} > {received} THEN {just_after} ELSE {received} END"
    )


def _extreme(name: str) -> str:
    old, new, beats = f'old."{name}"', f'excluded."{name}"', "<" if name in _LEAST else ">"
    return f"CASE WHEN {old} IS NULL OR {new} {beats} {old} THEN {new} ELSE {old} END"


def _latest(name: str, step: Step, stamped: bool) -> dict[str, str]:
    at = f"excluded.{name}_at"
    # An event with no time of its own is dated on arrival. Delayed progress, or an event that is
    # sent again, would then look newer than the ending, so it takes a stored time instead.
    if not stamped and step is Step.PROGRESS:
        at = f"COALESCE(old.finished_at - 0.001, {at})"
    elif not stamped and step is not Step.STARTED:
        at = _undated(step, at)
    wins = (
        f"excluded.{name}_at IS NOT NULL AND (old.{name}_at IS NULL OR {at} > old.{name}_at "
        f"OR ({at} = old.{name}_at AND excluded.{name} > old.{name}))"
    )
    return _value_and_time(name, wins, at)


def _peak(name: str) -> dict[str, str]:
    """Keeps the highest count, and the earliest time at which it was reported."""
    wins = (
        f"old.{name} IS NULL OR excluded.{name} > old.{name} "
        f"OR (excluded.{name} = old.{name} AND excluded.{name}_at < old.{name}_at)"
    )
    return _value_and_time(name, wins, f"excluded.{name}_at")


def _value_and_time(name: str, wins: str, at: str) -> dict[str, str]:
    return {
        name: f"CASE WHEN {wins} THEN excluded.{name} ELSE old.{name} END",
        f"{name}_at": f"CASE WHEN {wins} THEN {at} ELSE old.{name}_at END",
    }
