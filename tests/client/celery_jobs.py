"""The Celery app that the tests run under a real worker and beat."""

import os
import signal
import time

import truant_client
from celery import Celery
from celery.schedules import crontab
from truant_client.celery import monitor

app = Celery("jobs", broker=os.environ["BROKER"])
app.conf.timezone = "Europe/Berlin"
app.conf.beat_schedule = {
    "often": {"task": "ticking", "schedule": 1},
    "eu": {"task": "export", "schedule": crontab("*/15", "22-2", "sunday", "1-7", "2")},
    "us": {"task": "export", "schedule": crontab(30, 4, month_of_year=2, day_of_month=29)},
}
monitor(app, exclude=["private*"])


@app.task(name="flaky", bind=True)
def flaky(self, password):
    if not self.request.retries:
        raise self.retry(exc=ConnectionError("not yet"), countdown=0)
    truant_client.current().progress(3)


@app.task(name="ticking", autoretry_for=[ValueError], max_retries=1, default_retry_delay=0)
def ticking():
    raise ValueError("never works")


@app.task(name="killed")
def killed():
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="slow", time_limit=0.5)
def slow():
    time.sleep(60)


@app.task(name="stale")
def stale():
    pass


@app.task(name="private-matter")
def private():
    pass
