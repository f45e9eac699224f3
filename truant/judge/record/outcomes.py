"""The six things that can become of a due time, their counts, and an objective's budget."""

import math
import re
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

_PERCENTAGE = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,6})?) ?%")


class Outcome(IntEnum):
    """The values are stored, and are the positions in `Counts`."""

    ON_TIME = 0
    LATE = 1
    FAILED = 2
    MISSED = 3
    SKIPPED = 4
    UNKNOWN = 5


Mark = tuple[int, Outcome]
"""A due time, in whole Unix seconds, and what became of it."""


class Counts(NamedTuple):
    on_time: int = 0
    late: int = 0
    failed: int = 0
    missed: int = 0
    skipped: int = 0
    unknown: int = 0

    @property
    def due(self) -> int:
        return sum(self)

    @property
    def owed(self) -> int:
        """The due times for which the job did not decline to run."""
        return self.due - self.skipped

    @property
    def share_on_time(self) -> float | None:
        return self.on_time / self.owed if self.owed else None


class Budget(NamedTuple):
    """How many due times an objective allows not to be on time, and how many were not."""

    objective: str
    allowed: float
    spent: int

    @classmethod
    def of(cls, objective: str, counts: Counts) -> "Budget":
        allowed = counts.owed * (100 - Fraction(objective.removesuffix("%"))) / 100
        return cls(objective, float(allowed), counts.owed - counts.on_time)

    @property
    def left(self) -> float:
        """In due times. Negative once the objective is broken."""
        return self.allowed - self.spent

    @property
    def share_left(self) -> float:
        return max(0.0, self.left / self.allowed) if self.allowed else float(not self.spent)


def parse_objective(value: object) -> str:
    """The stored form of an override's `objective`. Raises ValueError with the cause."""
    if isinstance(value, str) and not value.strip():
        return ""
    found = _PERCENTAGE.fullmatch(value.strip()) if isinstance(value, str) else None
    if not (found and 0 < float(found[1]) <= 100):
        raise ValueError('must be a percentage above 0 and at most 100, such as "99.5%"')
    return f"{found[1]}%"


def percentage(share: float | None) -> str:
    """Rounded down, so that only a perfect record reads 100%. Only none at all reads 0%."""
    if share is None:
        return "-"
    hundredths = math.floor(round(share * 10_000, 6))
    return "<0.01%" if share and not hundredths else f"{hundredths / 100:g}%"
