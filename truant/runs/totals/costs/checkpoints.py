"""What a busy task has spent so far today, so that a new report need not cost a whole day's sum."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from truant.db.bulk import among
from truant.judge.times import DAY, day_of
from truant.runs.models import CostCheckpoint
from truant.runs.totals.costs.amounts import Charge, Series, Spent, add_up

# A checkpoint lies one or two of these behind the clock, so that few runs before it still change.
_STEP = 600
FEWEST_ATTEMPTS = 100


class Checkpoint(NamedTuple):
    """The charges of a task's stored attempts that began before `until`, on that same day."""

    until: float
    charges: Sequence[Charge] = ()


def next_checkpoint_at(now: float) -> float:
    return (now // _STEP - 1) * _STEP


def starting_points(changed_from: Mapping[int, float]) -> dict[int, Checkpoint]:
    """By task id, its checkpoint if that still holds, or else the start of the changed day."""
    starts = {pk: Checkpoint(at // DAY * DAY) for pk, at in changed_from.items()}
    for pk, until, rows in CostCheckpoint.objects.filter(among("pk", starts)).values_list():
        if starts[pk].until <= until <= changed_from[pk]:
            day = day_of(until)
            charges = [((Series(*key), day), Spent.read(n, amount)) for *key, n, amount in rows]
            starts[pk] = Checkpoint(until, charges)
    return starts


def worth_keeping(until: float, charges: Mapping[int, Sequence[Charge]]) -> list[CostCheckpoint]:
    """Unsaved rows for the busy tasks. `charges` is by task id, and all began before `until`."""
    rows = []
    for pk, own in charges.items():
        sums = add_up((series, spent) for (series, day), spent in own if day == until // DAY)
        if sum(spent.attempts for spent in sums.values()) >= FEWEST_ATTEMPTS:
            packed = [(*series, n, str(amount)) for series, (n, amount) in sums.items()]
            rows.append(CostCheckpoint(task_id=pk, until=until, charges=packed))
    return rows


def drop_checkpoints(task_ids: Collection[int]) -> None:
    CostCheckpoint.objects.filter(among("pk", task_ids)).delete()
