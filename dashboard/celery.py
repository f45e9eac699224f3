"""The periodic jobs on Celery: `celery -A dashboard.celery worker`, and one `beat`."""

import logging
import os
from typing import Any

import django
from celery import Celery, signals
from django.conf import settings
from django.utils import timezone
from kombu.exceptions import OperationalError
from redis import RedisError

os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.server.settings"
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
django.setup()

from dashboard.server.logs.outages import OutageFilter  # noqa: E402
from scanner.default_connection import follow_setting  # noqa: E402
from scanner.jobs import all_jobs, due_jobs, run_job  # noqa: E402
from scanner.supervisor import Supervisor  # noqa: E402
from truant.db.leases import surviving_the_database  # noqa: E402

if not settings.REDIS_URL:
    raise SystemExit("Set REDIS_URL to run the periodic jobs on Celery.")


app = Celery("truant", broker=settings.REDIS_URL)
app.conf.update(
    task_default_queue="truant",
    task_ignore_result=True,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    # A worker that holds a message behind a long job would delay it for nothing.
    worker_prefetch_multiplier=1,
    # A poll keeps a process for as long as its connection takes to answer.
    worker_concurrency=8,
    # It concerns only tasks that are acknowledged late. Unset, each lost connection logs an essay.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    broker_transport_options={"socket_connect_timeout": 5, "socket_timeout": 10},
    # Truant's own handler is the one that hides keys.
    worker_hijack_root_logger=False,
    beat_scheduler="dashboard.server.beat:Beat",
)


# Not sooner: Celery sets Django up once more, which replaces the log's handlers.
@signals.worker_init.connect
@signals.beat_init.connect
def _summarise_outages_of_redis(**kwargs: Any) -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(OutageFilter((OperationalError, RedisError)))


@signals.worker_init.connect
def _start_resident_worker(**kwargs: Any) -> None:
    """Reports and deadlines are judged by a process of its own, which needs no Redis."""
    supervisor = Supervisor(starts_jobs=False)
    signals.worker_shutdown.connect(lambda **_: supervisor.stop(), weak=False)


@app.task(name="truant.start_due_jobs")
def start_due_jobs() -> None:
    with surviving_the_database():
        follow_setting()
        for job in due_jobs(timezone.now()):
            run_periodic_job.apply_async((job.name,), expires=60, time_limit=int(job.limit))


@app.task(name="truant.run_job")
def run_periodic_job(name: str) -> None:
    with surviving_the_database():
        # A poll may have been planned away since this was sent.
        if job := all_jobs().get(name):
            run_job(job)
