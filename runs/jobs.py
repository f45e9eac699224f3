"""The periodic job that keeps the history small."""

from datetime import datetime

from runs.cleanup import remove_expired_sessions, remove_old_runs
from store.leases import Holder


def clean_up(holder: Holder, now: datetime) -> int:
    """Returns how many runs it removed."""
    remove_expired_sessions(holder, now)
    return remove_old_runs(holder, now)
