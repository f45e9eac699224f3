"""A quiet pass through each metrics adapter, beside the native gauge pass over as many tasks."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks.gauge_pass import ORIGIN, QUIET_UNTIL, Fleet
from benchmarks.harness.report import QUICK, Row, milliseconds
from tests.support.instance import Instance
from tests.support.listener import Listener
from tests.support.prometheus import Prometheus

Series = Iterator[tuple[str, str, Callable[[int], int]]]
MINUTES = range(QUIET_UNTIL)
WORK = {
    "kubernetes": "CronJobs, each with three finished Jobs",
    "timestamps": "timestamp gauges",
    "scrape": "gauge tasks at a metrics URL",
}


class Backfill:
    """As in the fleet of gauge tasks, one task in five runs each minute."""

    def __init__(self, series: Series) -> None:
        self._series = series

    def write(self, path: Path) -> None:
        with path.open("w") as file:
            for name, labels, value in self._series:
                file.writelines(
                    f"{name}{{{labels}}} {value(m)} {ORIGIN + 60 * m + 20}\n" for m in MINUTES
                )
            file.write("# EOF\n")


def _last_run(number: int, plus: int = 0) -> Callable[[int], int]:
    return lambda minute: ORIGIN + 60 * minute * (number % 5 == 0) + plus


def _cronjob(number: int) -> Series:
    place, name = f'namespace="service-{number % 10}"', f"task-{number}"
    own = f'{place},cronjob="{name}"'
    schedule, period = ("* * * * *", 60) if number % 5 == 0 else ("0 * * * *", 3600)
    yield "kube_cronjob_info", f'{own},schedule="{schedule}",timezone="UTC"', lambda m: 1
    yield "kube_cronjob_spec_suspend", own, lambda m: 0
    yield "kube_cronjob_status_active", own, lambda m: 0
    yield "kube_cronjob_next_schedule_time", own, _last_run(number, period)
    yield "kube_cronjob_status_last_schedule_time", own, _last_run(number)
    yield "kube_cronjob_status_last_successful_time", own, _last_run(number, 5)
    for age in range(3):
        job = f'{place},job_name="{name}-{age}"'
        yield "kube_job_owner", f'{job},owner_kind="CronJob",owner_name="{name}"', lambda m: 1
        yield "kube_job_status_start_time", job, _last_run(number, -age * period)
        yield "kube_job_status_completion_time", job, _last_run(number, 5 - age * period)
        yield "kube_job_complete", f'{job},condition="true"', lambda m: 1


def _page(fleet: Fleet, minute: int) -> bytes:
    lines = (f"schedule_{n}{{{labels}}} {value(minute)}\n" for n, labels, value in fleet._series())
    return "".join(lines).encode()


def set_up(adapter: str, url: str, size: int) -> None:
    """Runs inside an instance."""
    from scanner.models import Connection, Timestamp

    fields = {"kubernetes": {"profile": "kubernetes"}, "scrape": {"kind": "scrape"}}
    store = Connection.objects.create(name="bench", url=url, timeout=120, **fields.get(adapter, {}))
    Timestamp.objects.bulk_create(
        Timestamp(
            service=f"service-{number % 10}",
            name=f"task-{number}",
            connection=store,
            metric=f'last_success_seconds{{job="task-{number}"}}',
            schedule="* * * * *" if number % 5 == 0 else "0 * * * *",
            declared=ORIGIN,
        )
        for number in range(size * (adapter == "timestamps"))
    )


def time_pass(minute: int, size: int) -> None:
    """Runs inside an instance. Each pass has a new process, so no cache helps it."""
    from scanner.scan import run_pass
    from truant.db.leases import hold
    from truant.judge.times import as_datetime

    def one_pass() -> None:
        with hold("scan", limit=600) as lease:
            result = run_pass(lease, as_datetime(ORIGIN + 60 * minute + 30))
        assert (result.tasks, result.opened, result.errors) == (size, 0, []), result

    json.dump(milliseconds(one_pass), sys.stdout)


def measure(size: int) -> dict[str, float]:
    fleet = Fleet(size, "", QUIET_UNTIL)
    histories = {
        "gauges": fleet,
        "kubernetes": Backfill(series for number in range(size) for series in _cronjob(number)),
        "timestamps": Backfill(
            ("last_success_seconds", f'job="task-{n}"', _last_run(n, 5)) for n in range(size)
        ),
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        page = [b""]
        servers = {"scrape": Listener(lambda request: (200, {}, page[0]))}
        stack.callback(servers["scrape"].stop)
        for adapter, history in histories.items():
            servers[adapter] = Prometheus(folder / f"{adapter}-store", history)
            stack.callback(servers[adapter].stop)

        instances, module = {}, "from benchmarks.adapters_pass import *"
        for adapter, server in servers.items():
            (folder / adapter).mkdir()
            truant = instances[adapter] = stack.enter_context(closing(Instance(folder / adapter)))
            truant.env["PYTHONPATH"] = str(Path(__file__).parent.parent)
            truant.run("migrate")
            truant.python(f"{module}; set_up({adapter!r}, {server.url!r}, {size})")

        timings: dict[str, list[float]] = {adapter: [] for adapter in instances}
        for minute in MINUTES:
            page[0] = _page(fleet, minute)
            for adapter, truant in instances.items():
                timings[adapter].append(
                    float(truant.python(f"{module}; time_pass({minute}, {size})"))
                )
    return {adapter: median(took[1:]) for adapter, took in timings.items()}


def run() -> list[Row]:
    size = 1000 if QUICK else 10_000
    took = measure(size)
    native = ("Gauge tasks in Prometheus", took["gauges"])
    return [
        Row(f"Quiet pass, {size:,} {work}", took[adapter], *native, at_most=2)
        for adapter, work in WORK.items()
    ]
