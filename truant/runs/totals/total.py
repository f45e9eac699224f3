"""What each kind of daily total provides, so that `truant.runs.totals.counting` keeps it true."""

from collections.abc import Callable, Collection, Mapping

from django.db.models import QuerySet

from truant.runs.models import Attempt

Save = Callable[[Collection[int]], None]
"""Writes what was counted, for the tasks with these ids alone. It is called in a transaction."""


class Total:
    """One kind of total. List it in `TOTALS`."""

    def recount(
        self, task_ids: Collection[int], changed_from: Mapping[int, float], now: float
    ) -> Save:
        """Read and compute, outside any transaction, and return the function that writes.

        A task in `task_ids` is counted because its runs have changed, or because a due time has
        passed. For the former, `changed_from` gives a moment before which no changed attempt began.
        It is 0 for a task that has never been counted. Replace all that is stored from that
        moment's day on, including any later day that no longer has a run: a step of the clock
        moves runs.
        """
        raise NotImplementedError

    def before_removal(self, attempts: QuerySet[Attempt]) -> None:
        """Keep what a later recount of their days will need of these attempts.

        They have been counted. The cleanup calls this in the transaction that deletes them.
        """
