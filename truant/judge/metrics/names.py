"""What a metric may be called, which ones every run can have, and how a value is put in words."""

import re
from collections.abc import Mapping

from truant.judge.durations import duration_in_words

MAX_NAME = 64
MAX_METRICS = 50
"""How many one attempt may have."""
NAME = re.compile(rf"[^\W\d][\w.-]{{0,{MAX_NAME - 1}}}")

DURATION = "duration"
FAILED_RATIO = "failed_ratio"
ITEMS_TOTAL, ITEMS_PROCESSED, ITEMS_FAILED = "items_total", "items_processed", "items_failed"
ITEM_COUNTS = (ITEMS_TOTAL, ITEMS_PROCESSED, ITEMS_FAILED)
BUILT_IN = (DURATION, *ITEM_COUNTS, FAILED_RATIO)


def metrics_of(
    reported: Mapping[str, float],
    started_at: float | None,
    finished_at: float | None,
    total: int | None,
    processed: int | None,
    failed: int | None,
) -> dict[str, float]:
    """All metrics of one attempt. A reported one replaces a built-in one of the same name.

    `_BUILT_IN` in `runs/totals/metrics.py` works out the built-in ones in SQL.
    """
    counts = {ITEMS_TOTAL: total, ITEMS_PROCESSED: processed, ITEMS_FAILED: failed}
    found: dict[str, float] = {name: count for name, count in counts.items() if count is not None}
    if started_at is not None and finished_at is not None and started_at <= finished_at:
        found[DURATION] = round(finished_at - started_at, 3)
    found |= reported
    if ITEMS_PROCESSED in found or ITEMS_FAILED in found:
        bad = found.get(ITEMS_FAILED, 0)
        tried = found.get(ITEMS_PROCESSED, 0) + bad
        found.setdefault(FAILED_RATIO, bad / tried if tried else 0)
    return found


def value_in_words(metric: str, value: float) -> str:
    """Such as "850,000", "0.012", or for the duration "30 minutes"."""
    if metric == DURATION:
        return duration_in_words(value) if value >= 10 or value == 1 else f"{value:.2g} seconds"
    if value % 1 == 0:
        return f"{value:,.0f}"
    return f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 1 else f"{value:.3g}"


def reading_in_words(metric: str, value: float) -> str:
    """Such as "3 rows", "Took 3 minutes" or "failed_ratio was 0.4"."""
    words = value_in_words(metric, value)
    if metric == DURATION:
        return f"Took {words}"
    if metric in (ITEMS_PROCESSED, ITEMS_FAILED):
        return f"{words} {metric.replace('_', ' ')}"
    is_plural = metric.isalpha() and metric.endswith("s") and not metric.endswith(("ss", "us"))
    return f"{words} {metric}" if is_plural else f"{metric} was {words}"
