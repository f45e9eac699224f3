"""The series that a scheduler publishes, and the forms in which a store hands them over."""

from collections.abc import Collection, Sequence
from math import nan
from typing import NamedTuple, Protocol

from scanner.matchers import Labels
from scanner.models import Connection
from scanner.sources.frame.services import StoreWithSampleTimes
from scanner.sources.frame.snapshot import MOST_AHEAD, Snapshot
from truant.judge.durations import LONGEST
from truant.judge.facts import DEFAULT_ENVIRONMENT, ServiceKey, TaskKey

TICK = "schedule_run_last_seen_seconds"
DUE = "schedule_task_previous_due_seconds"
LISTED = "schedule_task_listed_seconds"
INTERVAL = "schedule_task_interval_seconds"
STARTED = "schedule_task_last_seen_seconds"
RUNNING = "schedule_task_running_since_seconds"
SUCCEEDED = "schedule_task_last_succeeded_seconds"
SKIPPED = "schedule_tasks_skipped_total"
FAILED = "schedule_tasks_failed_total"
FAILED_IN_BACKGROUND = "schedule_background_tasks_failed_total"
EXIT_CODE_LABEL = "schedule_task_exit_code"

MOMENTS = frozenset([TICK, DUE, LISTED, STARTED, RUNNING, SUCCEEDED])
GAUGES = (TICK, DUE, LISTED, INTERVAL, STARTED, RUNNING, SUCCEEDED, SKIPPED)
FAILURES = (FAILED, FAILED_IN_BACKGROUND)

Gauges = dict[str, float]
"""A task's values by series name. NaN stands for a value that makes no sense."""


def makes_sense(name: str, value: float, now: float) -> bool:
    """Rejects absurd values. A time far in the future, once remembered, would hide real ones."""
    most = now + MOST_AHEAD if name in MOMENTS else LONGEST if name == INTERVAL else 1e15
    return 0 <= value <= most


def keep_highest(gauges: Gauges, name: str, value: float, now: float) -> None:
    if not makes_sense(name, value, now):
        gauges.setdefault(name, nan)
    elif not gauges.get(name, -1) >= value:
        gauges[name] = value


def task_of(connection: Connection, labels: Labels) -> TaskKey:
    name = "" if labels.get("__name__") == TICK else labels.get(connection.task_label, "")
    return TaskKey(*service_of(connection, labels), name)


def host_of(connection: Connection, labels: Labels) -> str:
    not_of_host = ("__name__", connection.task_label, EXIT_CODE_LABEL)
    values = (value for name, value in sorted(labels.items()) if name not in not_of_host)
    return f"{connection.pk}:{','.join(values)}"


def service_of(connection: Connection, labels: Labels) -> ServiceKey:
    return ServiceKey(
        labels.get(connection.service_label) or labels.get("job") or connection.name,
        labels.get(connection.environment_label) or DEFAULT_ENVIRONMENT,
    )


class Trace(NamedTuple):
    """The raw samples of one series, oldest first."""

    name: str
    host: str
    samples: list[tuple[float, float]]


Traces = dict[TaskKey, list[Trace]]
"""A service's scheduler ticks are filed under `ticks_of(service)`, a key with no task name."""


def ticks_of(service: ServiceKey) -> TaskKey:
    return TaskKey(service.name, service.environment, "")


class GaugeStore(StoreWithSampleTimes, Protocol):
    """Where gauges and their history come from. Any method may raise `ConnectionFailure`."""

    queries: int

    def snapshot(self, window: float) -> Snapshot[Gauges]:
        """Each gauge is the maximum across hosts. FAILED is the sum of every failure counter."""

    def list_services(self) -> Collection[ServiceKey]: ...

    def latest(self, tasks: Collection[TaskKey], since: float) -> dict[TaskKey, Gauges]:
        """The last start and success since then, on hosts that have dropped out too."""

    def traces(self, names: Sequence[str], tasks: Collection[TaskKey], since: float) -> Traces: ...

    def sample_counts(self, tasks: Collection[TaskKey], since: float) -> dict[ServiceKey, float]:
        """How many samples one series of each task's service has since then."""
