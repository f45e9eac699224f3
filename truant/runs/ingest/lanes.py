"""Leaves the judge a note of the runs that have changed, for tasks that may run in several lanes.

The judge learns and follows lanes from these notes (`scanner/sources/reports/lanes/`). So it reads
only the latest runs, and yet misses none that arrives late. Other tasks pay nothing.
"""

import json
from collections.abc import Mapping, Sequence

from truant.runs.attempt_sql import IS_FIRST_ATTEMPT
from truant.runs.events import Declaration, Event, Step
from truant.runs.ingest.summaries import LockedTasks, SummaryWatermarks
from truant.runs.lanes import schedule_name
from truant.runs.sql import over_rows, upsert

_COLUMNS = 'task_id, began, host, "partition", declaration'
_NOTE_RUNS = f"""
    INSERT INTO runs_lanechange ({_COLUMNS})
    SELECT a.task_id, MIN(a.began), '', '', '' FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND a.run_id = v.run_id GROUP BY a.task_id
"""
# A declaration is dated by the start of its run. Otherwise a run that ends after the schedule was
# changed would seem to declare the old one again.
_NOTE_DECLARATIONS = f"""
    INSERT INTO runs_lanechange ({_COLUMNS})
    SELECT DISTINCT a.task_id, a.began, a.host, a."partition", v.declaration
    FROM v CROSS JOIN runs_attempt a
    WHERE a.task_id = v.task_id AND a.run_id = v.run_id AND NOT a.ad_hoc AND {IS_FIRST_ATTEMPT}
"""
_NAME_SCHEDULES = """
    UPDATE runs_attempt SET schedule_lane = v.name FROM v
    WHERE runs_attempt.task_id = v.task_id AND runs_attempt.run_id = v.run_id
"""


def note_changes(
    events: Sequence[Event], tasks: LockedTasks, raised: Mapping[int, SummaryWatermarks]
) -> None:
    """Call it after the merge. `raised` holds the watermarks that these events have changed."""
    watched = {
        key: (task.id, marks.has_schedules)
        for key, task in tasks.items()
        if (marks := raised.get(task.id, task.marks)).may_have_lanes
    }
    runs, declarations = set(), set()
    for event in events if watched else ():
        if event.task in watched and (event.step is not Step.PROGRESS or event.declaration):
            task_id, has_schedules = watched[event.task]
            runs.add((task_id, event.run_id))
            if has_schedules and event.declaration:
                declarations.add((task_id, event.run_id, event.declaration))
    over_rows(_NOTE_RUNS, list(runs), "task_id, run_id")
    rows = [(*run, json.dumps(said), schedule_name(said)) for *run, said in declarations]
    for statement in (_NOTE_DECLARATIONS, _NAME_SCHEDULES):
        over_rows(statement, rows, "task_id, run_id, declaration, name")


def note_earlier_schedules(declared: Sequence[tuple[int, Declaration, float]]) -> None:
    """For tasks that declare a second schedule: when they declared the first, as far as known."""
    rows = [(task_id, at, "", "", json.dumps(schedule)) for task_id, schedule, at in declared]
    upsert("runs_lanechange", _COLUMNS, rows, "DO NOTHING")
