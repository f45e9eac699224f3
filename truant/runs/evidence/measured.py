"""The latest successes of some tasks, with their metrics."""

from collections import defaultdict
from typing import NamedTuple

from truant.judge.lanes import place_of
from truant.judge.metrics.measured import MeasuredRun
from truant.judge.metrics.names import metrics_of
from truant.runs.sql import over_rows


class EndedBetween(NamedTuple):
    """When the wanted successes ended. Both ends are included."""

    task_id: int
    since: float
    until: float


_SINCE, _UNTIL = "CAST(v.since AS double precision)", "CAST(v.until AS double precision)"
_IN_PARTITION = f"""
    SELECT a.task_id, a.id, a.run_id, a.began, a.ad_hoc, a.host, a."partition", a.schedule_lane,
        a.started_at, a.finished_at, a.items_total, a.items_processed, a.items_failed,
        m.name, m.value
    FROM v {{join}} CROSS JOIN runs_attempt a LEFT JOIN runs_metric m ON m.attempt_id = a.id
    WHERE {{partition}} AND a.task_id = v.task_id AND a.outcome = 'succeeded'
        AND a.finished_at >= {_SINCE} AND a.finished_at <= {_UNTIL}
"""
# The index of endings is by partition, so each partition that has had a success is looked up.
_SUCCESSES = " UNION ALL ".join(
    [
        _IN_PARTITION.format(join="", partition="""a."partition" = ''"""),
        _IN_PARTITION.format(
            join="CROSS JOIN runs_partition p",
            partition=f"p.task_id = v.task_id AND p.last_success >= {_SINCE} "
            'AND a."partition" = p.name',
        ),
    ]
)


def read_successes(windows: list[EndedBetween]) -> dict[int, list[MeasuredRun]]:
    """By task id, the oldest first. They have their `labels`, but no `place` yet."""
    attempts, reported = {}, defaultdict[int, dict[str, float]](dict)
    for *columns, name, value in over_rows(_SUCCESSES, windows):
        attempts[columns[1]] = columns
        if name is not None:
            reported[columns[1]][name] = value
    found = defaultdict(list)
    for task_id, pk, run_id, began, ad_hoc, host, partition, schedule, *rest in attempts.values():
        metrics, labels = metrics_of(reported[pk], *rest), place_of(host, partition, schedule or "")
        found[task_id].append(
            MeasuredRun(
                run_id,
                began,
                rest[1],
                metrics,
                labels,
                has_all_metrics=True,
                is_ad_hoc=bool(ad_hoc),
            )
        )
    return {pk: sorted(runs, key=lambda r: (r.finished, r.run_id)) for pk, runs in found.items()}
