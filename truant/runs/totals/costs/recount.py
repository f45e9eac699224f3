"""Counts the costs of a batch of tasks again, from the first day that may have changed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from django.db.models import QuerySet

from truant.db.bulk import among
from truant.judge.times import day_of
from truant.runs.models import STORED_STATES, Attempt, CostCheckpoint
from truant.runs.totals.costs import checkpoints
from truant.runs.totals.costs.amounts import add_up
from truant.runs.totals.costs.charges import charges_of
from truant.runs.totals.costs.removed import keep_costs, removed_since
from truant.runs.totals.costs.running_sums import accumulate, replace_sums
from truant.runs.totals.total import Save, Total


class Costs(Total):
    def recount(
        self, task_ids: Collection[int], changed_from: Mapping[int, float], now: float
    ) -> Save:
        if not changed_from:
            return lambda valid: None
        first_days = {pk: day_of(at) for pk, at in changed_from.items()}
        starts, until = (
            checkpoints.starting_points(changed_from),
            checkpoints.next_checkpoint_at(now),
        )
        charges = [*removed_since(first_days), *(c for one in starts.values() for c in one.charges)]
        earlier = {pk: list(one.charges) for pk, one in starts.items() if one.until <= until}
        for attempts in _attempts_from(starts):
            for charge, is_earlier in charges_of(attempts, until):
                charges.append(charge)
                if is_earlier:
                    earlier[charge[0][0].task_id].append(charge)
        # The series with a blank partition is for all of them together.
        charges += [
            ((series._replace(partition=""), day), spent)
            for (series, day), spent in charges
            if series.partition
        ]
        sums = accumulate(list(add_up(charges).items()), first_days)
        kept = checkpoints.worth_keeping(until, earlier)

        def save(valid: Collection[int]) -> None:
            days = {pk: day for pk, day in first_days.items() if pk in valid}
            replace_sums(days, [one for one in sums if one[0][0].task_id in days])
            checkpoints.drop_checkpoints(days)
            CostCheckpoint.objects.bulk_create(row for row in kept if row.task_id in days)

        return save

    def before_removal(self, attempts: QuerySet[Attempt]) -> None:
        keep_costs(attempts)
        checkpoints.drop_checkpoints(set(attempts.values_list("task", flat=True)))


def _attempts_from(starts: Mapping[int, checkpoints.Checkpoint]) -> Iterator[QuerySet[Attempt]]:
    """One query for all the tasks that start at the same moment."""
    task_ids = defaultdict(list)
    for pk, start in starts.items():
        task_ids[start.until].append(pk)
    for since, ids in task_ids.items():
        # Naming every outcome, and both values of `ad_hoc`, lets the index find the period.
        yield Attempt.objects.filter(
            among("task", ids),
            outcome__in=STORED_STATES,
            ad_hoc__in=[False, True],
            began__gte=since,
        )
