"""Facts that only run and queue reports can tell."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RunFacts:
    pass
