"""How long problems waited to be acknowledged and to recover, from the issues' history."""

from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from django.db import connection

from issues.models import TRUANT, Action
from truant.db.bulk import id_list
from truant.judge.endings import Reason
from truant.judge.times import DAY

# With more tasks than this, reading every episode of the period is quicker than looking each up.
_FEW_TASKS = 500
_OPENS = f"h.action IN ('{Action.OPENED}', '{Action.REOPENED}')"
# An episode seen in hindsight opens and ends at once, which says nothing of how long it lasted.
# History from before reasons were stored has none.
_RECOVERS = f"""h.action = '{Action.RESOLVED}' AND NOT h.in_hindsight
    AND (h.reason = '' AND h."by" = '{TRUANT}' AND h.announce
        OR h.reason IN ('{Reason.RECOVERED}', '{Reason.STARTED}'))"""
_BY_TASK = f"""
    SELECT task_id, COUNT(*), COUNT(acknowledged), COALESCE(SUM({{to_acknowledge}}), 0),
        COUNT(recovered), COALESCE(SUM({{to_recover}}), 0)
    FROM (SELECT i.task_id, MIN(CASE WHEN {_OPENS} THEN h.at END) AS opened,
            MIN(CASE WHEN h.action = '{Action.ACKNOWLEDGED}' THEN h.at END) AS acknowledged,
            MIN(CASE WHEN {_RECOVERS} THEN h.at END) AS recovered
        FROM issues_issue i JOIN issues_historyentry h ON h.issue_id = i.id AND h.undo = ''
        WHERE {{tasks}} GROUP BY i.id, i.task_id, h.episode) episodes
    WHERE opened >= %s AND opened <= %s GROUP BY task_id
"""


class ResponseTimes(NamedTuple):
    """Of the episodes that opened in a period. The seconds are sums."""

    episodes: int = 0
    acknowledged: int = 0
    seconds_to_acknowledge: float = 0
    recovered: int = 0
    seconds_to_recover: float = 0

    @classmethod
    def sum_of(cls, times: Iterable["ResponseTimes"]) -> "ResponseTimes":
        return cls(*map(sum, zip(*times, strict=True)))

    @property
    def mean_to_acknowledge(self) -> float | None:
        return self.seconds_to_acknowledge / self.acknowledged if self.acknowledged else None

    @property
    def mean_to_recover(self) -> float | None:
        return self.seconds_to_recover / self.recovered if self.recovered else None


def response_times(task_ids: Collection[int], first: date, last: date) -> dict[int, ResponseTimes]:
    """By task id, for those of these tasks that had an episode open in these UTC days."""
    is_few, wanted = len(task_ids) <= _FEW_TASKS, set(task_ids)
    sql = _BY_TASK.format(
        tasks=f"i.task_id IN ({id_list(task_ids)})" if is_few else "i.task_id IS NOT NULL",
        to_acknowledge=_seconds_until("acknowledged"),
        to_recover=_seconds_until("recovered"),
    )
    period = datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
    with connection.cursor() as cursor:
        cursor.execute(sql, [connection.ops.adapt_datetimefield_value(one) for one in period])
        return {pk: ResponseTimes(*rest) for pk, *rest in cursor.fetchall() if pk in wanted}


def _seconds_until(column: str) -> str:
    if connection.vendor == "sqlite":
        return f"ROUND((julianday({column}) - julianday(opened)) * {DAY}, 3)"
    return f"CAST(EXTRACT(EPOCH FROM {column} - opened) AS double precision)"
