"""A Truant that runs as it is deployed, with default settings, and is driven from outside."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from benchmarks.harness.fleet import UUID, filled
from benchmarks.harness.latency import Probe
from benchmarks.harness.ping_load import ping
from benchmarks.harness.usage import wait_until_quiet
from tests.support.instance import Instance
from tests.support.servers import PostgreSQL, Redis

# Nothing runs the fleet's tasks, and they must not be missed while a benchmark lasts.
_PATIENCE = '[[overrides]]\ntask = "task-*"\nmissed_after = "1h"\n'
_PERIOD, _GRACE = 2, 1
_SHORT_GRACE = f'[[overrides]]\ntask = "*"\nservice = "probes"\nmissed_after = {_GRACE}\n'
_PROBE = '[[tasks]]\nservice = "probes"\nname = "{}"\nuuid = "{}"\n'
_TEAM = """
[[channels]]
name = "{name}"
kind = "webhook"
url = "{url}/{name}"
notices = false

[[rules]]
name = "{name}"
task = "{name}:*"
channels = ["{name}"]
"""


class Truant:
    """A `latency.Monitor`."""

    countdown: float = _PERIOD + _GRACE

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.pids = [process.popen.pid for process in instance.processes]

    def ping_urls(self, count: int) -> list[str]:
        """Those of the fleet's first tasks."""
        return [f"{self.instance.url}/ping/{UUID % number}" for number in range(count)]

    @contextmanager
    def watching(self, probes: Sequence[Probe], webhook_url: str) -> Iterator[None]:
        self._key = self.instance.run("key", "create", "probes").stdout.strip()
        tasks = (_PROBE.format(probe.name, uuid5(NAMESPACE_URL, probe.name)) for probe in probes)
        teams = (_TEAM.format(name=name, url=webhook_url) for name in {p.channel for p in probes})
        self.instance.apply("".join([_SHORT_GRACE, *tasks, *teams]))
        yield

    def report_failure(self, task: str) -> None:
        ping(f"{self.instance.url}/ping/{uuid5(NAMESPACE_URL, task)}/fail")

    def start_countdown(self, task: str) -> None:
        """A run succeeds and declares a period. No next run comes."""
        event = {"task": task, "run_id": "last", "state": "succeeded", "every": _PERIOD}
        self.instance.post(f"/events/{self._key}", json=event).raise_for_status()


@contextmanager
def running(
    tasks: int, runs_each: int = 2, config: str = "", postgresql: bool = False, celery: bool = False
) -> Iterator[Truant]:
    """A server with a healthy fleet that has been judged once. `celery` adds beat and a worker."""
    with ExitStack() as stack:
        settings = {}
        if postgresql:
            database = PostgreSQL(durable=True)
            stack.callback(database.remove)
            settings["DATABASE_URL"] = database.url(database.create_database())
        if celery:
            redis = Redis(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(redis.stop)
            settings["REDIS_URL"] = redis.url
        instance = stack.enter_context(filled(tasks, tasks * runs_each, **settings))
        if runs_each:
            instance.run("scan")
        instance.apply(_PATIENCE + config)
        instance.serve()
        for role in ("worker", "beat") if celery else ():
            instance.start("celery", "-A", "dashboard.celery", role)
        truant = Truant(instance)
        wait_until_quiet(truant.pids)
        yield truant
