"""The periodic jobs on Celery: `celery -A dashboard.celery worker`, and one `beat`."""

import os

import django
from celery import Celery
from django.conf import settings

os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
django.setup()

from scanner.default_connection import follow_setting  # noqa: E402
from scanner.jobs import JOBS, run_job  # noqa: E402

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
    # One process for each job, and as many again for those that are sending to a slow channel.
    worker_concurrency=2 * len(JOBS),
    beat_schedule_filename=str(settings.DATA_DIR / "beat-schedule"),
    beat_schedule={
        job.name: {
            "task": "truant.run_job",
            # Whether a job is due is kept in the database, so restarts of beat delay nothing.
            "schedule": min(job.every, 60),
            "args": [job.name],
            "options": {"expires": 60, "time_limit": job.limit},
        }
        for job in JOBS.values()
    },
)


@app.task(name="truant.run_job")
def run_periodic_job(name: str) -> None:
    follow_setting()
    run_job(JOBS[name])
