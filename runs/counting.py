"""Counting runs no further than a caller needs, so that a page's cost ignores the history."""

from datetime import datetime
from itertools import islice

from runs.history import RunFilter, _lanes, iter_runs
from runs.models import State


def count_up_to(wanted: RunFilter, now: datetime, most: int) -> int:
    if wanted.outcome in (State.RUNNING, State.LOST):
        return sum(1 for _ in islice(iter_runs(wanted, now), most))
    count = 0
    for lane in _lanes(wanted):
        count += lane.values("id")[: most - count].count()
    return count
