"""The periodic job that counts what has changed, so that readers of totals find little to do."""

from datetime import datetime

from truant.db.leases import HeldLease, is_due
from truant.db.models import Lease
from truant.judge.times import HOUR
from truant.runs.totals.counting import bring_up_to_date, has_stale_totals

TOTALS_JOB = "totals"
COUNT_EVERY = 60.0
# On a busy instance, turns start at least this many times their own length apart.
_PAUSE_FACTOR = 20
_LONGEST_PAUSE = HOUR
_REST_AFTER_WRITING = 2.0


def count_totals(lease: HeldLease, now: datetime) -> None:
    bring_up_to_date(now.timestamp(), rest=_REST_AFTER_WRITING)


def has_totals_to_count(now: datetime) -> bool:
    last = Lease.objects.filter(name=TOTALS_JOB).first()
    pause = min(_PAUSE_FACTOR * (last.took or 0), _LONGEST_PAUSE) if last else 0
    return is_due(last, pause, now.timestamp()) and has_stale_totals(now.timestamp())
