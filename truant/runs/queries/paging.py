"""Paging through runs at a cost that ignores the size of the history."""

from contextlib import suppress
from datetime import datetime

from truant.accounts.access import Access
from truant.db.bulk import could_be_an_id
from truant.judge.times import EARLIEST, LATEST
from truant.runs.models import Attempt
from truant.runs.queries.history import RunFilter, count_runs, list_runs
from truant.runs.queries.run import Cursor, Run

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


def page_of_runs(
    wanted: RunFilter, now: datetime, size: int, after: Cursor | None, offset: int = 0
) -> tuple[list[Run], str | None]:
    """The runs, and the text of the cursor that leads to older ones, if there are any."""
    found = list_runs(wanted, now, size + 1, after, offset)
    runs = found[:size]
    return runs, _cursor_text(runs[-1].cursor) if len(found) > size else None


def _cursor_text(cursor: Cursor) -> str:
    return f"{cursor.began!r}_{cursor.id}"


def parse_cursor(text: str) -> Cursor:
    began, _, pk = text.partition("_")
    with suppress(ValueError):
        if EARLIEST <= float(began) <= LATEST and could_be_an_id(int(pk)):
            return Cursor(float(began), int(pk))
    raise ValueError(f'"{text[:40]}" is not a place in the list of runs')
