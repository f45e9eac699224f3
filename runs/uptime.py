"""The record of when Truant could commit reports, and the gaps in it."""

from dataclasses import dataclass

from django.db import transaction

from judge.outages import Gap, Outages
from runs.models import Uptime

BEAT = 1.0
STALL = 5.0
"""A server that commits nothing for this long has outlasted its senders' patience."""


class Recorder:
    """Keeps one server's current stretch up to date."""

    def __init__(self) -> None:
        self._id: int | None = None
        self._until = 0.0

    def beat(self, now: float) -> None:
        unbroken = self._id is not None and 0 <= now - self._until <= STALL
        if not (unbroken and Uptime.objects.filter(pk=self._id).update(until=now)):
            self._id = Uptime.objects.create(began=now, until=now).pk
        self._until = now

    def interrupt(self) -> None:
        """A report was turned away, so the next beat begins a new stretch."""
        self._id = None


@dataclass(frozen=True, slots=True)
class Record:
    outages: Outages
    unnoticed: list[Gap]
    """Gaps that have ended and have not been announced."""
    stretches_to_mark: list[int]


def read_record(now: float) -> Record:
    """A gap is a time that no server's stretch covers, from the first server's start on."""
    rows = Uptime.objects.order_by("began", "id").values_list("id", "began", "until", "noticed")
    gaps, unnoticed, to_mark = [], [], []
    first = covered = None
    for pk, began, until, noticed in rows:
        if covered is None:
            first, covered = began, until
        elif covered < began <= now:
            gaps.append(Gap(covered, began))
            if not noticed:
                unnoticed.append(gaps[-1])
                to_mark.append(pk)
        covered = max(covered, until)
    as_of = now
    if covered is not None and now - covered > STALL:
        gaps.append(Gap(covered, now))
    elif covered is not None:
        # The next beat will tell whether the moments since this one were a gap.
        as_of = min(now, covered)
    return Record(Outages(as_of, tuple(gaps), first), unnoticed, to_mark)


@transaction.atomic
def mark_noticed(stretches: list[int]) -> None:
    Uptime.objects.filter(pk__in=stretches).update(noticed=True)
