"""Writes a judgement, unless the rows that it was made from have changed meanwhile.

The worker, the polls and `truant scan` judge side by side, without waiting for one another. Each
checks, under the row's lock, that a task is still as it read it. If not, someone with newer facts
has written first, so the stale result is dropped and the task is judged again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from issues import ledger
from issues.models import HistoryEntry
from scanner.evaluation.changes import Change
from scanner.evaluation.judging import Judgement
from scanner.sources.catalog import KnownTask
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Health, Service, Task
from truant.db.bulk import among
from truant.db.leases import HeldLease
from truant.db.writes import update_rows
from truant.runs.evidence.unjudged_failures import mark_judged, still_unjudged
from truant.runs.totals.record.pauses import note_pauses

# On SQLite, reports wait while a transaction is open. An issue costs about four rows' time.
_ROWS_PER_TRANSACTION = 2000
_ROWS_PER_ISSUE = 3


@dataclass(frozen=True, slots=True)
class Recorder:
    lease: HeldLease
    now: datetime
    pass_token: str
    """History with this token is not routed while the lease that has it is held."""

    def record(self, judgement: Judgement) -> list[HistoryEntry]:
        entries: list[HistoryEntry] = []
        stale_services: set[int] = set()
        for batch in _batches(judgement.services):
            with self.lease.transaction():
                stale = self._write(Service, batch, entries)
                stale_services |= stale
                # Whether a scheduler has stopped decides whether any of its tasks can be missed.
                if changed := stale | {change.known.id for change in batch if change.events}:
                    tasks = Task.objects.filter(among("service", changed))
                    request_judgement(tasks.values_list("pk", flat=True), urgent=False)
        changes = [
            change
            for change in judgement.tasks
            if isinstance(change.known, KnownTask) and change.known.service_id not in stale_services
        ]
        for batch in _batches(changes):
            with self.lease.transaction():
                request_judgement(self._write(Task, batch, entries))
        return entries

    def _write(
        self, model: Any, changes: Sequence[Change], entries: list[HistoryEntry]
    ) -> set[int]:
        """Adds to `entries`, and returns the ids of the changes that were stale."""
        columns, by_id = changes[0].observed._fields, {c.known.id: c for c in changes}
        rows = model.objects.filter(among("pk", by_id)).order_by("pk")
        fresh = []
        retirements: dict[datetime | None, list[int]] = defaultdict(list)
        locked = list(rows.select_for_update(no_key=True).values_list("pk", "retired_at", *columns))
        # Another evaluation may have recorded the same past failures, which changes no column.
        unjudged = still_unjudged(
            [pk for c in changes if c.past_episodes for pk in c.judged_failures]
        )
        for row in locked:
            change, retired_at, stored = by_id[row[0]], row[1], row[2:]
            same_retirement = (retired_at is None) == (change.known.retired is None)
            is_repeat = change.past_episodes and (
                stored != change.known.observed or not unjudged.issuperset(change.judged_failures)
            )
            is_as_read = same_retirement and stored in (change.known.observed, change.observed)
            if is_as_read and not is_repeat:
                fresh.append(by_id.pop(row[0]))
                if change.retired != (retired_at is not None):
                    retirements[self.now if change.retired else None].append(row[0])
        update_rows(model, columns, [(*change.observed, change.known.id) for change in fresh])
        for retired_at, ids in retirements.items():
            values: dict[str, Any] = {"retired_at": retired_at}
            if model is Task and retired_at:
                values |= {"retired_by": "", "judged_from": retired_at.timestamp()}
            model.objects.filter(among("pk", ids)).update(**values)
        if model is Task:
            _note_pauses(fresh, self.now.timestamp())
        mark_judged([pk for change in fresh for pk in change.judged_failures])
        events = [event for change in fresh for event in change.events]
        entries += ledger.record(events, self.now, self.pass_token)
        return set(by_id)


def _note_pauses(changes: Sequence[Change], now: float) -> None:
    disabled: list[int] = []
    enabled: list[int] = []
    for change in changes:
        before, after = change.known.observed.health, change.observed.health  # type: ignore[union-attr]
        if before != after and Health.DISABLED in (before, after):
            (disabled if after == Health.DISABLED else enabled).append(change.known.id)
    note_pauses(disabled, enabled, now)


def _batches(changes: Sequence[Change]) -> Iterator[list[Change]]:
    batch: list[Change] = []
    rows = 0
    for change in changes:
        batch.append(change)
        rows += 1 + _ROWS_PER_ISSUE * len(change.events)
        if rows >= _ROWS_PER_TRANSACTION:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch
