"""Paging through runs at a cost that ignores the size of the history."""

from contextlib import suppress
from datetime import datetime

from truant.accounts.access import Access
from truant.db.bulk import could_be_an_id
from truant.judge.times import EARLIEST, LATEST
from truant.runs.models import Attempt
from truant.runs.queries.history import RunFilter, count_runs
from truant.runs.queries.run import Cursor

# Counting costs a look-up for each run, and those are slow once the history outgrows the cache.
SMALL_HISTORY = 10_000
COUNTED = 1000


def history_is_large(access: Access) -> bool:
    return access.visible(Attempt.objects.values("id"))[SMALL_HISTORY:].exists()


def count_runs_cheaply(wanted: RunFilter, now: datetime, past: int) -> tuple[int, bool]:
    """How many runs match, and whether that is exact. If not, it is a lower bound over `past`."""
    most = max(COUNTED if history_is_large(wanted.access) else SMALL_HISTORY, past + 1)
    count = count_runs(wanted, now, most + 1)
    return min(count, most), count <= most


def cursor_text(cursor: Cursor) -> str:
    return f"{cursor.began!r}_{cursor.id}"


def parse_cursor(text: str) -> Cursor:
    began, _, pk = text.partition("_")
    with suppress(ValueError):
        if EARLIEST <= float(began) <= LATEST and could_be_an_id(int(pk)):
            return Cursor(float(began), int(pk))
    raise ValueError(f'"{text[:40]}" is not a place in the list of runs')
