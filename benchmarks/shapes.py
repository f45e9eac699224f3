"""Fleets of 10,000 tasks in unusual shapes: what each slows most, beside an ordinary fleet.

On SQLite the figures are processor time. TEST_DATABASE=postgresql measures elapsed time there.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.harness.fleet import HANG, call_inside, seeded
from benchmarks.harness.report import Row
from tests.support.instance import Instance
from tests.support.servers import PostgreSQL

TASKS = 10_000
WORST = 3
_PATTERNS = ("job-{}:*", "*:job-{}", "*job-{}:*", "task*{}*job")


@dataclass(frozen=True)
class Shape:
    """By default an ordinary fleet: 100 services, 10 patterns and 100 open issues."""

    services: int = 100
    runs: int = 3 * TASKS
    patterns: int = 8
    troubled: str = "*00"
    """The tasks that have an open issue."""
    reshape: str = "SELECT 1"
    """SQL that is run on the seeded fleet."""
    comments: int = 0
    """On the issue of the first task."""


_LONG_NAMES = f"UPDATE catalog_task SET name = '{'long.' * 98}' || name"
_OWN_SCHEDULES = """
    UPDATE catalog_task SET schedule = (id % 60) || ' ' || (id / 60 % 24) || ' * * ' || (id / 1440)
"""
_MILLION_RUNS = """
    WITH RECURSIVE ago(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ago WHERE n < 1000000)
    INSERT INTO runs_attempt (task_id, service_id, run_id, first_at, started_at, succeeded_at)
    SELECT 1, 1, 'old-' || (1000000 + n), began + 2 * n, began + 2 * n, began + 2 * n + 1
    FROM ago, (SELECT MIN(first_at) - 2000010 AS began FROM runs_attempt) oldest
"""
_WITHOUT_RUNS = """
from truant.catalog.models import Service
Service.objects.bulk_create(Service(name=f"service-{n}", environment="dev") for n in range(12))
"""
_COMMENT = """
from issues.models import HistoryEntry
entry = HistoryEntry.objects.values("issue_id", "at", "episode").get(issue__kind="overrunning")
entry.update(action="commented", by="admin", note="Still looking. " * 5, announce=False)
HistoryEntry.objects.bulk_create(HistoryEntry(**entry, routed=True) for _ in range({}))
"""
ORDINARY = Shape()
# Each with the ordinary fleet of its size.
SHAPES = {
    "One service": (Shape(services=1), ORDINARY),
    "5,000 services": (Shape(services=5_000), ORDINARY),
    "1,000 patterns": (Shape(patterns=1_000), ORDINARY),
    "500-character names": (Shape(reshape=_LONG_NAMES), ORDINARY),
    "10,000 schedules": (Shape(reshape=_OWN_SCHEDULES), ORDINARY),
    "10,000 open issues": (Shape(troubled="*"), ORDINARY),
    "50,000 entries of history": (Shape(comments=50_000), ORDINARY),
    "A task with a million runs": (Shape(reshape=_MILLION_RUNS), Shape(runs=103 * TASKS)),
}


def run() -> list[Row]:
    with ExitStack() as stack:
        server = PostgreSQL() if os.environ.get("TEST_DATABASE") == "postgresql" else None
        if server:
            stack.callback(server.remove)
        # The largest come first, so that no core is left to finish one alone.
        shapes = list(dict.fromkeys(shape for pair in reversed(SHAPES.values()) for shape in pair))
        # Processor time leaves out waiting for a core, so on SQLite two are measured at once.
        with ThreadPoolExecutor(1 if server else 2) as pool:
            measured = pool.map(lambda shape: _measure(shape, server), shapes)
            costs = dict(zip(shapes, measured, strict=True))
        return [
            row
            for name, (shape, ordinary) in SHAPES.items()
            for row in _worst(name, costs[shape], costs[ordinary])
        ]


def _worst(shape: str, costs: dict[str, float], ordinary: dict[str, float]) -> list[Row]:
    """By the time added: the ratio of two short times is mostly noise."""
    names = sorted(costs, key=lambda name: ordinary[name] - costs[name])[:WORST]
    return [Row(f"{shape}: {name}", costs[name], "Ordinary", ordinary[name]) for name in names]


def _measure(shape: Shape, server: PostgreSQL | None) -> dict[str, float]:
    database = server.url(server.create_database()) if server else ""
    with seeded(TASKS, shape.runs, shape.services, DATABASE_URL=database) as truant:
        build(truant, shape)
        return json.loads(call_inside(truant, "harness.operations", "print_costs()"))


def build(truant: Instance, shape: Shape) -> None:
    sql = "from django.db import connection; run = connection.cursor().execute"
    truant.python(f"{HANG}{_WITHOUT_RUNS}{sql}; run({shape.reshape!r})")
    if truant.env["DATABASE_URL"]:
        truant.python(f"{sql}; run('ANALYZE')")
    override = '[[overrides]]\ntask = "{}"\n{}\n'.format
    patterns = (_PATTERNS[n % len(_PATTERNS)].format(n) for n in range(shape.patterns))
    truant.apply(
        # No task is missed, however long the measuring takes.
        '[defaults]\nmissed_after = "1d"\n'
        + "".join(override(pattern, "failure_threshold = 3") for pattern in patterns)
        + override(shape.troubled, 'min_duration = "1m"')
    )
    truant.run("scan")
    if shape.comments:
        truant.python(_COMMENT.format(shape.comments))
