"""How the worker confirms that the ledger is current, which otherwise only a full pass does.

The confirmation is written to the scan's lease row, where `issues.blindness` looks for it.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import transaction

from issues.freshness import SCAN_JOB, is_recent
from scanner.sources.polls import POLL_PREFIX
from truant.catalog.judgement_requests import SWEEP_JOB, request_sweep
from truant.db.models import Lease

SWEEP_EVERY = 900
# Not a job. Its row records when a timer last looked for jobs that are due.
_TIMER = "timer"


def vouch_for_ledger(now: datetime) -> bool:
    """For a worker that has caught up: record that the ledger is as current as a pass makes it.

    It is not, unless a timer is starting jobs, and every poll and the sweep have finished lately.
    """
    periods = {_TIMER: settings.SCAN_INTERVAL, SWEEP_JOB: SWEEP_EVERY}
    leases = {lease.name: lease for lease in Lease.objects.all()}
    periods |= {name: settings.SCAN_INTERVAL for name in leases if name.startswith(POLL_PREFIX)}
    for name, every in periods.items():
        if not is_recent(lease := leases.get(name, Lease()), every, now):
            if lease.error:
                _write(SCAN_JOB, error=lease.error)
            return False
    # The ledger is as old as the stalest of these, so a stopped one shows as soon as a scan would.
    frequent = [leases[name] for name in periods if name != SWEEP_JOB]
    as_of = min(now.timestamp(), *(lease.succeeded or 0 for lease in frequent))
    _write(SCAN_JOB, succeeded=as_of, took=max(lease.took for lease in frequent), error="")
    return True


def has_overdue_poll(as_of: float) -> bool:
    """Whether a poll that was due at that moment has neither finished nor failed since."""
    polls = Lease.objects.filter(name__startswith=POLL_PREFIX, error="")
    return polls.filter(succeeded__lt=as_of - settings.SCAN_INTERVAL).exists()


@transaction.atomic
def note_timer_and_polls(jobs: Iterable[str], leases: Iterable[str], now: datetime) -> None:
    """Record that a timer is alive, and give each poll among `jobs` a lease row to be missed by."""
    _write(_TIMER, succeeded=now.timestamp())
    planned, known = ({n for n in names if n.startswith(POLL_PREFIX)} for names in (jobs, leases))
    Lease.objects.bulk_create([Lease(name=name) for name in planned - known], ignore_conflicts=True)
    if dropped := known - planned:
        Lease.objects.filter(name__in=dropped).delete()
        request_sweep()  # It ends the blind spots that those polls leave behind.


def _write(name: str, **columns: Any) -> None:
    if not Lease.objects.filter(name=name).update(**columns):
        Lease.objects.bulk_create([Lease(name=name, **columns)], ignore_conflicts=True)
