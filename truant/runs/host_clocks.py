"""The clocks of a task's hosts, as its summary stores them.

The column is blank until a report has been corrected, so a task whose clocks have always been
right costs nothing. From then on it holds a JSON list, which may be empty again.
"""

import msgspec

from truant.judge.clocks.host_clocks import HostClock
from truant.judge.clocks.steps import ClockSteps, skipped_since
from truant.judge.times import DAY
from truant.runs.models import Summary
from truant.runs.sql import over_rows

ClocksByTask = dict[int, dict[str, HostClock]]
"""By the id of a task, and then by host."""

_MOST_HOSTS = 20
_DECODER = msgspec.json.Decoder(tuple[HostClock, ...])
_SAVE = "UPDATE runs_summary SET clocks = v.clocks FROM v WHERE task_id = v.id"


def decode_clocks(stored: str | None) -> tuple[HostClock, ...]:
    return _DECODER.decode(stored) if stored else ()


def clocks_of(task_id: int) -> tuple[HostClock, ...]:
    stored = Summary.objects.filter(task=task_id).values_list("clocks", flat=True)
    return decode_clocks(stored.first())


def encode_clocks(clocks: list[HostClock], now: float, steps: ClockSteps = ()) -> str:
    """Leaves out the hosts that have not been heard for a day, as pods that are gone."""

    def age(clock: HostClock) -> float:
        heard = max(clock.measured_at, clock.late_start, clock.start)
        # A fast clock's run may have filled a due time that is still to come.
        needed_until = max(heard, clock.start + clock.start_offset)
        return now - needed_until - skipped_since(steps, heard)

    recent = [clock for clock in clocks if age(clock) < DAY]
    # A clock that is right is kept only so that an older report from a spool does not name it.
    if not any(clock.offset or clock.start or clock.late_start for clock in recent):
        recent = []
    recent.sort(key=lambda clock: (bool(clock.offset), clock.measured_at))
    return msgspec.json.encode(recent[-_MOST_HOSTS:]).decode()


def save_clocks(encoded_by_task: dict[int, str]) -> None:
    over_rows(_SAVE, list(encoded_by_task.items()), "id, clocks")
