"""The runs that an event may belong to, and whether one is too old for that.

A run that was killed stays open. Taking a later run's finish for its end would show one very long
success, and leave the later run's due time unfilled.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.judge.clocks.steps import ClockSteps, skipped_within
from truant.judge.policy import Policy
from truant.judge.schedules.schedule import readable_schedule
from truant.judge.thresholds import Thresholds
from truant.judge.times import DAY
from truant.runs.events import Event
from truant.runs.models import MAX_RUN_ID
from truant.runs.sql import over_rows
from truant.runs.state import is_lost
from truant.runs.uptime import read_uptime

GENERATED_ID_PREFIX = "auto-"
_LOOK_BACK = 30 * DAY
# A finish that gives its duration implies a start, which is late by the time it took to arrive.
_DELIVERY_TIME = 30.0
# It looks further back by the time that Truant's clock has skipped, which never passed.
_OPEN = """
    SELECT a.task_id, a.run_id, a.attempt, a.began, COALESCE(a.progress_at, 0), a.flagged_at,
        m.last_start, t.schedule, t.timezone, t.dialect, t."every"
    FROM v CROSS JOIN runs_attempt a CROSS JOIN runs_summary m CROSS JOIN catalog_task t
    WHERE a.task_id = v.task_id AND a.outcome = 'running' AND a.ad_hoc = FALSE
        AND a.began > CAST(v.since AS double precision) - (
            SELECT COALESCE(SUM(u.clock_step), 0) FROM runs_uptime u
            WHERE u.clock_step > 0 AND u.began > CAST(v.since AS double precision))
        AND NOT a.abandoned AND m.task_id = a.task_id AND t.id = a.task_id
    ORDER BY a.began, a.id
"""
_RENAME = """
    UPDATE runs_attempt SET run_id = v.new_id FROM v
    WHERE runs_attempt.task_id = v.task_id AND runs_attempt.run_id = v.old_id
"""


class StoredRun(NamedTuple):
    task_id: int
    run_id: str
    began: float


def give_up_ids(runs: Iterable[StoredRun]) -> list[tuple[int, str]]:
    """Frees their ids for new runs, by adding each one's start. Returns the task and new ids."""
    names = {(pk, old): f"{old[: MAX_RUN_ID - 20]}-{began:.6f}" for pk, old, began in runs}
    over_rows(_RENAME, [(*run, new) for run, new in names.items()], "task_id, old_id, new_id")
    return [(task_id, new) for (task_id, _), new in names.items()]


class OpenRun(NamedTuple):
    """The columns of an attempt, then those of its task."""

    task_id: int
    run_id: str
    attempt: int
    began: float
    progress_at: float
    flagged_at: float | None
    last_start: float
    schedule: str
    timezone: str
    dialect: str
    every: float | None

    def next_due(self, early_by: float | None) -> float | None:
        """From when a run counts for the due time after the one that this was started for."""
        schedule = readable_schedule(self.schedule, self.every, self.timezone, self.dialect)
        if schedule is None:
            return None
        due = schedule.next_after(max(self.began, schedule.credit(self.began, early_by) or 0))
        return due and schedule.earliest_start(due, early_by)


OpenRuns = dict[tuple[str, int], OpenRun | None]
"""One task's, by run id and attempt, oldest first. None for one that is not stored yet."""


def read_open_runs(now_by_task: Mapping[int, float]) -> dict[int, OpenRuns]:
    found: dict[int, OpenRuns] = defaultdict(dict)
    wanted = [(task_id, now - _LOOK_BACK) for task_id, now in now_by_task.items()]
    for run in map(OpenRun._make, over_rows(_OPEN, wanted, "task_id, since")):
        found[run.task_id][run.run_id, run.attempt] = run
    return found


class StaleRuns:
    """Serves one batch. Thresholds are read only for a run that looks old, which few do."""

    def __init__(self) -> None:
        self._thresholds: dict[int, Thresholds] = {}

    def cannot_end_with(self, run: OpenRun, ending: Event) -> bool:
        """Whether an ending with no id is that of a later run, whose start was not reported.

        A run that is merely slow keeps its ending while nothing suggests that another has begun.
        """
        if (implied_start := ending.values.get("started_at")) is not None:
            return bool(implied_start > run.began + _DELIVERY_TIME)
        # A job that named its start would probably have named its end.
        if run.last_start > run.began or not run.run_id.startswith(GENERATED_ID_PREFIX):
            return self.is_overdue(run, ending)
        was_due_again = ending.at >= (run.next_due(early_by=0) or run.began + DAY)
        if not ((was_due_again or run.flagged_at) and self.is_overdue(run, ending)):
            return False
        limits = self._limits(run, ending)
        due = run.next_due(limits.early_by)
        lost = is_lost(run.began, run.progress_at, False, limits, ending.at)
        return lost or (due is not None and ending.at >= due)

    def is_overdue(self, run: OpenRun, event: Event) -> bool:
        """Whether, when the event came, the run had been silent for as long as a run may take."""
        heard, allowed = max(run.began, run.progress_at), self._limits(run, event).overrun_after
        late_by = event.at - heard - allowed
        return late_by > 0 and late_by > skipped_within(self._steps, heard, allowed)

    def _limits(self, run: OpenRun, event: Event) -> Thresholds:
        if run.task_id not in self._thresholds:
            own = Task.objects.values_list("own_thresholds", flat=True).get(pk=run.task_id)
            self._thresholds[run.task_id] = self._policy.for_task(event.task, own).thresholds
        return self._thresholds[run.task_id]

    @cached_property
    def _steps(self) -> ClockSteps:
        return read_uptime(math.inf).outages.steps

    @cached_property
    def _policy(self) -> Policy:
        return load_policy()
