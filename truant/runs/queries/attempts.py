"""All the attempts of one run, a page at a time. A `Run` itself carries only a few of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Min, QuerySet

from truant.accounts.access import Access
from truant.catalog.models import Task
from truant.judge.facts import TaskKey
from truant.runs.models import Attempt
from truant.runs.queries.history import find_run
from truant.runs.queries.loading import read_attempts
from truant.runs.queries.run import Run, RunAttempt

_BATCH = 200


@dataclass(frozen=True, slots=True)
class AttemptList:
    """Slice it for a page, or iterate over it to read every attempt in batches."""

    run: Run
    now: datetime
    newest_first: bool = False

    def __getitem__(self, wanted: slice) -> Sequence[RunAttempt]:
        if self._all_are_carried():
            return self.run.attempts[:: -1 if self.newest_first else 1][wanted]
        return read_attempts(self.run, self._stored()[wanted], self.now)

    def __iter__(self) -> Iterator[RunAttempt]:
        batch = self[:_BATCH]
        yield from batch
        # Go on from the last number, because an offset costs more the deeper it is.
        beyond = "attempt__lt" if self.newest_first else "attempt__gt"
        while len(batch) == _BATCH:
            rest = self._stored().filter(**{beyond: batch[-1].attempt})
            batch = read_attempts(self.run, rest[:_BATCH], self.now)
            yield from batch

    def _all_are_carried(self) -> bool:
        return len(self.run.attempts) == self.run.attempt_count

    def _stored(self) -> QuerySet[Attempt]:
        run = self.run
        return Attempt.objects.filter(
            task=run.task_id, run_id=run.run_id, attempt__lte=run.last.attempt
        ).order_by("-attempt" if self.newest_first else "attempt")


def find_named_run(key: TaskKey, run_id: str, now: datetime, access: Access) -> Run | None:
    tasks = Task.objects.filter(
        service__name=key.service, service__environment=key.environment, name=key.name
    )
    attempts = Attempt.objects.filter(task__in=tasks, run_id=run_id)
    pk = attempts.order_by("attempt").values_list("id", flat=True).first()
    return None if pk is None else find_run(pk, now, access)


def first_attempt_ids(task_id: int, run_ids: Collection[str]) -> dict[str, int]:
    """The number in the address of each of these runs' pages, for those that are still stored."""
    attempts = Attempt.objects.filter(task=task_id, run_id__in=run_ids).order_by()
    return dict(attempts.values_list("run_id").annotate(Min("pk")))
