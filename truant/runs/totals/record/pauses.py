"""Noting when tasks are disabled and enabled again, because no run is due in between."""

from collections.abc import Collection

from truant.db.bulk import among
from truant.db.writes import insert_rows
from truant.runs.models import Pause


def note_pauses(disabled: Collection[int], enabled: Collection[int], now: float) -> None:
    """Each holds the ids of tasks that have just become so."""
    if disabled or enabled:
        Pause.objects.filter(among("task", [*disabled, *enabled]), until=None).update(until=now)
        insert_rows(Pause, ["task_id", "since"], [(pk, now) for pk in disabled])
