"""A year's reliability report on 10,000 tasks, against a month's, and the cost of counting.

RECORD_TASKS sets another size.
"""

import os
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import requests

from benchmarks.harness.fleet import call_inside, seeded
from benchmarks.harness.report import QUICK, Row, alternate
from tests.support.instance import Instance

TASKS = int(os.environ.get("RECORD_TASKS", 100 if QUICK else 10_000))
_DAY = 86_400
# Rows as a year of counting leaves them. Each holds one due time, at midnight, that was on time.
_YEAR = """
    WITH RECURSIVE days(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 365)
    INSERT INTO runs_dayrecord
        (task_id, day, on_time, late, failed, missed, skipped, unknown, marks)
    SELECT t.id, {today} - 366 + n, n, 0, 0, 0, 0, 0, %s FROM catalog_task t CROSS JOIN days
"""


def run() -> list[Row]:
    with seeded(TASKS, 0) as truant:
        call_inside(truant, "record", "fill_year()")
        truant.run("scan")
        assert truant.json("reliability", "--task", "task-0")[0]["on_time"] == 365
        truant.serve(timer=False)
        with truant.sign_in() as session:
            token = truant.run("token", "create", "admin").stdout.strip()
            session.headers["Authorization"] = f"Bearer {token}"
            rows = _reports(truant, session)
        scan, *counts = map(float, call_inside(truant, "record", "time_counts()").split())
    works = ("Counting at midnight, with nothing due", "Counting when every task has been due")
    return rows + [
        Row(f"{work}: {TASKS:,} tasks", took, "A full pass", scan, at_most=most)
        for work, took, most in zip(works, counts, (0.2, 5), strict=True)
    ]


def _reports(truant: Instance, session: requests.Session) -> list[Row]:
    today = datetime.now(UTC).date()

    def get(path: str, first: str) -> None:
        session.get(f"{truant.url}{path}from={first}").raise_for_status()

    ways = {
        "/reliability/": partial(get, "/reliability/?"),
        "its CSV": partial(get, "/reliability/export.csv?"),
        "the API": partial(get, "/api/v1/reliability?limit=10000&"),
        "truant reliability": lambda first: truant.run("reliability", "--json", "--from", first),
    }
    rows = []
    for name, report in ways.items():
        periods = (partial(report, str(today - timedelta(days=days))) for days in (365, 30))
        year, month = alternate(*periods)
        work = f"A year of {TASKS:,} tasks through {name}"
        rows.append(Row(work, year, "One second", 1000, at_most=1))
        rows.append(Row(work, year, "A month", month, at_most=1.5))
    return rows


def fill_year() -> None:
    """Runs inside the instance. The tasks become daily, and are not due for half a day."""
    from django.db import connection, transaction

    from truant.catalog.models import Task
    from truant.runs.totals.counting import bring_up_to_date

    now = time.time()
    Task.objects.update(schedule=f"30 {(datetime.now(UTC).hour + 12) % 24} * * *")
    bring_up_to_date(now)  # The first count replaces all rows, so it must come before these.
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(_YEAR.format(today=int(now // _DAY)), [b"p\x91\x00"])


def time_counts() -> None:
    """Runs inside the instance. Prints milliseconds: a full pass, then the two counts."""
    from benchmarks.harness.report import milliseconds
    from scanner.jobs import JOBS, run_job
    from truant.runs.totals.counting import bring_up_to_date

    scan = milliseconds(lambda: run_job(JOBS["scan"], wait=True))
    midnight = (time.time() // _DAY + 1) * _DAY
    bring_up_to_date(midnight - 1)
    moments = (midnight + 1, midnight + _DAY)
    print(scan, *(milliseconds(partial(bring_up_to_date, moment)) for moment in moments))
