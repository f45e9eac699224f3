"""A benchmark's results, and how they are timed and printed."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# Tries a benchmark at a small size, to see that it works. Its figures then mean little.
QUICK = bool(os.environ.get("BENCH_QUICK"))


@dataclass(frozen=True)
class Row:
    """A figure beside the one that it is compared with, and the bound on `value / baseline`."""

    work: str
    value: float
    against: str
    baseline: float
    unit: str = "ms"
    at_most: float | None = None
    at_least: float | None = None

    def cells(self) -> list[str]:
        ratio = self.value / self.baseline
        target = ""
        if self.at_most is not None:
            target = f"≤ {self.at_most:g}: {'met' if ratio <= self.at_most else 'NOT MET'}"
        if self.at_least is not None:
            target = f"≥ {self.at_least:g}: {'met' if ratio >= self.at_least else 'NOT MET'}"
        value, baseline = (
            f"{figure:,.{0 if figure >= 100 else 1 if figure >= 1 else 2}f} {self.unit}"
            for figure in (self.value, self.baseline)
        )
        return [self.work, value, self.against, baseline, f"{ratio:.3g}", target]


def table(rows: list[Row]) -> str:
    lines = [["Work", "Truant", "Against", "Its figure", "Ratio", "Target"], ["---"] * 6]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines + [row.cells() for row in rows])


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def alternate(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median milliseconds of each, taking turns so that all meet the same noise."""
    timings = [[milliseconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*timings, strict=True)]
