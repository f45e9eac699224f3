"""Fills an instance with a healthy fleet of reporting tasks and their history, quickly."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from tests.support.instance import Instance

UUID = "00000000-0000-4000-8000-%012d"
_RUNS = """
    WITH RECURSIVE ago(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ago WHERE n + 1 < {each})
    INSERT INTO runs_attempt
        (task_id, service_id, run_id, first_at, started_at, succeeded_at, failed_at, host)
    SELECT id, service_id, 'run-' || (1000000000 - n), began, began,
        CASE WHEN n % 50 <> 49 THEN began + 5 END, CASE WHEN n % 50 = 49 THEN began + 5 END,
        'worker'
    FROM (SELECT t.id, t.service_id, n, {now} - 10 - t.id % 600 - n * {step} AS began
        FROM catalog_task t CROSS JOIN ago WHERE t.id BETWEEN {first} AND {last}) runs
"""
# For `Instance.python`: leaves a run of the first task overrunning. It shows progress, or the
# task's later successes would make it a lost run.
HANG = """
import time
from truant.runs.models import Attempt
began = time.time() - 7200
times = {"first_at": began, "started_at": began, "progress_at": time.time()}
Attempt.objects.create(task_id=1, service_id=1, run_id="hung", **times)
"""


# A copied fleet is judged from now on, so its tasks were not missed while the copy waited.
_DECLARE_AFRESH = """
import time
from truant.catalog.models import Task
Task.objects.update(schedule_changed=time.time())
"""


@contextmanager
def filled(tasks: int, runs: int, services: int = 10, **settings: str) -> Iterator[Instance]:
    """A throwaway instance with an admin and such a fleet.

    If BENCH_SEEDS names a folder, each fleet on SQLite is made once and then copied from there.
    """
    seeds = None if settings.get("DATABASE_URL") else os.environ.get("BENCH_SEEDS")
    copy = Path(seeds, f"{tasks}-{runs}-{services}") if seeds else None
    with tempfile.TemporaryDirectory() as folder, closing(Instance(folder, **settings)) as truant:
        data = truant.env["TRUANT_DATA_DIR"]
        if copy and copy.exists():
            shutil.copytree(copy, data)
            truant.python(_DECLARE_AFRESH)
        else:
            truant.run("migrate")
            truant.create_admin()
            seed(truant, tasks, runs, services)
            if copy:
                # Renamed into place, so that no other process copies half of it.
                draft = shutil.copytree(data, tempfile.mkdtemp(dir=seeds), dirs_exist_ok=True)
                with suppress(OSError):  # Another process has made the same fleet meanwhile.
                    Path(draft).rename(copy)
        yield truant


def seeded(
    tasks: int, runs: int, services: int = 10, **settings: str
) -> AbstractContextManager[Instance]:
    """Like `filled`, for timing commands and pages: the instance's scan is never overdue."""
    return filled(tasks, runs, services, TRUANT_SCAN_INTERVAL="3600", **settings)


def seed(instance: Instance, tasks: int, runs: int, services: int = 10) -> None:
    """Tasks `task-N` of services `service-N`, counted from 0, share the runs evenly.

    They are declared hourly, and their UUIDs are `UUID % N`.
    One run in 50 failed, but no task's latest.
    """
    call_inside(instance, "harness.fleet", f"fill({tasks}, {runs}, {services})")


def call_inside(instance: Instance, module: str, call: str) -> str:
    """What a function of a module of the benchmarks prints when run in the instance's Django."""
    root = str(Path(__file__).parents[2])
    load = f"import sys; sys.path.append({root!r}); import benchmarks.{module}"
    return instance.python(f"{load}; benchmarks.{module}.{call}")


def fill(tasks: int, runs: int, services: int) -> None:
    """What `seed` runs inside the instance."""
    from django.db import connection, transaction

    from truant.catalog.configuration import Origin
    from truant.catalog.models import Service, Task
    from truant.runs.ingest.latest_moments import recount
    from truant.runs.models import Summary

    now, each = time.time(), runs // tasks
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA cache_size = -400000")
        owners = Service.objects.bulk_create(Service(name=f"service-{n}") for n in range(services))
        made = Task.objects.bulk_create(
            Task(
                service=owners[n % services],
                name=f"task-{n}",
                uuid=UUID % n,
                schedule=f"{n % 60} * * * *",
                schedule_origin=Origin.REPORT,
                schedule_changed=now,
            )
            for n in range(tasks)
        )
        Summary.objects.bulk_create(Summary(task=task, has_starts=True) for task in made)
        if each:
            # However many runs a task has, they fit in the 30 days for which runs are kept.
            step = min(3600, 29 * 86_400 / each)
            ids = {"first": made[0].pk, "last": made[-1].pk}
            cursor.execute(_RUNS.format(each=each, now=now, step=step, **ids))
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")
        recount([(task.pk, "") for task in made], ())
