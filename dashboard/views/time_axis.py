"""Where the ticks of an axis of time go."""

import math
from datetime import datetime, tzinfo

from truant.judge.times import DAY


def round_moments(start: float, end: float, step: int, zone: tzinfo) -> list[int]:
    """When the zone's clocks show a multiple of `step` seconds. A repeated hour counts twice."""

    def offset_at(moment: float) -> int:
        offset = datetime.fromtimestamp(moment, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    first, stop = math.ceil(start), math.ceil(end)
    return sorted(
        moment
        for offset in {offset_at(moment) for moment in (*range(first, stop, int(DAY)), end)}
        for moment in range(first + -(first + offset) % step, stop, step)
        if offset_at(moment) == offset
    )
