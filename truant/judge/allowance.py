"""The limit to suggest for a task whose present one is too tight."""

import math
from collections.abc import Sequence

from truant.judge.times import DAY, HOUR

HEADROOM = 1.5
_ROUND = [60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90)]


def suggest_allowance(allowed: float, past: Sequence[float], present: float) -> float:
    """Half as much again as the longest seen, rounded up to a value that a person would type.

    `present` is how long the current problem has lasted. If that is far beyond every past value,
    the run has probably hung, and it is left out so as not to inflate the suggestion.
    """
    longest = max([allowed, *past])
    wanted = HEADROOM * (max(longest, present) if present <= 3 * longest else longest)
    unit = HOUR if wanted <= 2 * DAY else DAY
    return next((step for step in _ROUND if step >= wanted), math.ceil(wanted / unit) * unit)
