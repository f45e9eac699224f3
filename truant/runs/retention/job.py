"""The periodic job that keeps the history small."""

from datetime import datetime

from truant.db.leases import HeldLease
from truant.runs.retention.cleanup import remove_old_runs
from truant.runs.retention.expired import remove_expired_sessions, remove_old_audit_entries


def clean_up(lease: HeldLease, now: datetime) -> int:
    """Returns how many runs it removed."""
    remove_expired_sessions(lease, now)
    remove_old_audit_entries(lease, now)
    return remove_old_runs(lease, now)
