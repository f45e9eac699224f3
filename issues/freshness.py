"""Whether the ledger has been judged lately enough to be believed."""

from datetime import datetime

from django.conf import settings

from issues.spots import Spot
from truant.db.models import Lease
from truant.judge.durations import duration_in_words
from truant.judge.times import as_datetime

SCAN_JOB = "scan"


def is_recent(job: Lease, every: float, now: datetime) -> bool:
    """Whether a job that should take a turn `every` so many seconds has finished one lately."""
    allowed = max(10, 3 * every) + 2 * job.took
    return job.succeeded is not None and abs(now.timestamp() - job.succeeded) <= allowed


def scan_overdue(now: datetime, with_cause: bool = True) -> Spot | None:
    """Set while every task's health is stale: no pass has finished lately, and the worker has
    not vouched for the ledger in its place.
    """
    scan = Lease.objects.filter(name=SCAN_JOB).first() or Lease()
    cause = f" The last attempt failed: {scan.error}" if scan.error and with_cause else ""
    if scan.succeeded is None:
        return Spot("scan", f"No scan has finished yet.{cause}")
    if is_recent(scan, settings.SCAN_INTERVAL, now):
        return None
    age = now.timestamp() - scan.succeeded
    when = f"{duration_in_words(age)} ago" if age > 0 else "before the clock was set back"
    text = f"The scan is overdue: the last one finished {when}.{cause}"
    return Spot("scan", text, as_datetime(scan.succeeded))


def judged_until(now: datetime) -> datetime | None:
    """While the scan is overdue, when the last one finished. No problem has been seen since."""
    overdue = scan_overdue(now)
    return overdue.since if overdue and overdue.since and overdue.since < now else None
