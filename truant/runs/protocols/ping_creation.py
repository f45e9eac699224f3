"""The task that a ping with `?create=1` makes, if its slug leads to none."""

from django.db import transaction

from truant.actors import TRUANT
from truant.catalog.configuration import Origin
from truant.catalog.keys import service_of
from truant.catalog.models import Task
from truant.catalog.operations import save_tasks
from truant.catalog.schedules import declare_schedule
from truant.judge.facts import DEFAULT_ENVIRONMENT, TaskKey
from truant.judge.times import DAY, HOUR, as_datetime
from truant.runs.events import Event, Step
from truant.runs.ingest import registration
from truant.runs.protocols.ping_targets import Target


def grace_thresholds(grace: float) -> dict[str, float]:
    """Healthchecks' grace time is both how late a job may be and how long it may run."""
    return {"missed_after": grace, "overrun_after": grace}


@transaction.atomic
def create(key_digest: str, slug: str, now: float) -> list[Target]:
    """Create a task with Healthchecks' defaults. Empty if the key is revoked or at its quota."""
    if (service := service_of(key_digest)) is None:
        return []
    key = TaskKey(service, DEFAULT_ENVIRONMENT, slug)
    if registration.TaskQuota([key]).take([Event(key, "", Step.STARTED, now)]):
        return []
    registration.register([key])
    task = Task.objects.select_for_update(of=["self"]).get(
        service__name=service, service__environment=key.environment, name=slug, is_queue=False
    )
    # A concurrent request may have created and configured it already.
    if not task.slug and task.schedule_changed is None:
        task.slug, task.own_thresholds = slug, grace_thresholds(HOUR)
        declare_schedule(task, every=DAY, by=Origin.REPORT, now=now)
        save_tasks([task], as_datetime(now), TRUANT)
    return [Target(key)]
