"""The periodic jobs: which are due, and running one. The supervisor, Celery and `tick` share it."""

import math
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from django.conf import settings
from django.db import Error
from django.utils import timezone

from issues.freshness import SCAN_JOB
from issues.models import BlindSpot
from notifications import jobs as notifications
from scanner import scan
from scanner.clock_setback import mend_clock_setback
from scanner.heartbeat import ping_outside
from scanner.sources.polls import plan_polls
from scanner.vouching import SWEEP_EVERY, note_timer_and_polls
from truant.accounts.submissions import prune_submissions, wipe_old_answers
from truant.catalog.judgement_requests import SWEEP_JOB
from truant.db.leases import HeldLease, held_leases, hold, is_due, is_held, wait_for
from truant.db.models import Lease
from truant.db.wakeups import wake_worker
from truant.runs.retention.job import clean_up
from truant.runs.totals.job import COUNT_EVERY, TOTALS_JOB, count_totals, has_totals_to_count

WORKER_LEASE = "worker"
TIMER_BEAT = settings.SCAN_INTERVAL / math.ceil(settings.SCAN_INTERVAL / 10)
"""Seconds between a timer's calls of `due_jobs`: at most 10, and a divisor of the interval."""
_SCAN_LIMIT = 600


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    every: float
    limit: float
    """Seconds after which a turn counts as hung."""
    run: Callable[[HeldLease, datetime], Any]
    has_work: Callable[[datetime], bool] = lambda now: True
    with_worker: bool | None = None
    """True to run only beside a live worker, False to run only in its absence."""
    makes_news: bool = True
    """What it leaves to be routed or sent goes out when it ends."""
    follows_a_scan: bool = False
    """Also run after `truant scan`, which may be all that runs, with no timer to start this job."""
    afterwards: Callable[[], None] = lambda: None
    """Called after a turn, once its messages have been sent."""

    @property
    def least_pause(self) -> float:
        """A timer's call that comes a little late must not make the next one look too early."""
        return self.every - min(self.every, TIMER_BEAT) / 2


def _scan(lease: HeldLease, now: datetime) -> scan.ScanResult:
    """A full pass does the work of every poll, so none may run beside it."""
    wipe_old_answers(now)
    with ExitStack() as polls:
        for poll in plan_polls():
            polls.enter_context(wait_for(poll.name, _SCAN_LIMIT))
        mend_clock_setback(timezone.now().timestamp())
        return scan.run_pass(lease, timezone.now())


def _sweep(lease: HeldLease, now: datetime) -> None:
    wipe_old_answers(now)
    mend_clock_setback(now.timestamp())
    scan.run_sweep(lease, timezone.now())


def _sweep_is_due(now: datetime) -> bool:
    """A blind spot that only a sweep can end, such as unreadable reports, brings it on."""
    last = Lease.objects.filter(name=SWEEP_JOB).first()
    failed = last is not None and bool(last.error)
    blind = BlindSpot.objects.filter(owner=scan.FULL_PASS)
    return failed or is_due(last, SWEEP_EVERY, now.timestamp()) or blind.exists()


def _ping_and_wait() -> None:
    if ping := ping_outside():
        futures.wait([ping], timeout=10)


def _clean_up(lease: HeldLease, now: datetime) -> int:
    notifications.prune(lease, now)
    with lease.transaction():
        prune_submissions(now)
    return clean_up(lease, now)


_INTERVAL = settings.SCAN_INTERVAL
JOBS = {
    job.name: job
    for job in (
        Job(SCAN_JOB, _INTERVAL, _SCAN_LIMIT, _scan, with_worker=False, afterwards=_ping_and_wait),
        Job("deliver", 1, 300, notifications.route, notifications.has_work, with_worker=False),
        Job(SWEEP_JOB, TIMER_BEAT, _SCAN_LIMIT, _sweep, _sweep_is_due, with_worker=True),
        Job("digest", 20, 300, notifications.queue_digest, notifications.digest_is_due),
        Job(
            "alertmanager",
            min(_INTERVAL, 60),
            300,
            notifications.refresh_alerts,
            notifications.has_alerts,
            makes_news=False,
            follows_a_scan=True,
        ),
        Job(TOTALS_JOB, COUNT_EVERY, 4 * 3600, count_totals, has_totals_to_count, makes_news=False),
        Job("cleanup", 86_400, 4 * 3600, _clean_up, makes_news=False),
    )
}


def all_jobs() -> dict[str, Job]:
    """The fixed jobs, and one for each poll of metrics."""
    polls = (
        Job(poll.name, _INTERVAL, _SCAN_LIMIT, partial(scan.run_poll, poll), with_worker=True)
        for poll in plan_polls()
    )
    return JOBS | {job.name: job for job in polls}


def due_jobs(now: datetime) -> list[Job]:
    """It also records that a timer is alive, and which polls the worker should expect."""
    jobs = all_jobs()
    leases = {lease.name: lease for lease in Lease.objects.all()}
    busy = {name for name, lease in leases.items() if is_held(lease, time.time())}
    note_timer_and_polls(jobs, leases, now)
    return [
        job
        for job in jobs.values()
        if job.name not in busy
        and job.with_worker in (None, WORKER_LEASE in busy)
        and is_due(leases.get(job.name), job.least_pause, now.timestamp())
        and _has_work(job, now)
    ]


def run_job(job: Job, wait: bool = False) -> Any:
    """Take a turn, if one is due and none is under way; returns its result, or None.

    With `wait`, take one whether it is due or not, after any that is under way, and send its
    messages before returning.
    """
    if not wait and not _has_work(job, timezone.now()):
        return None
    result = _take_turn(job, wait, job.least_pause)
    if job.makes_news:
        if wait or not held_leases().filter(name=WORKER_LEASE).exists():
            # If someone else is routing, the next turn takes it up: turns must not queue.
            _take_turn(JOBS["deliver"], wait, least_pause=0)
            # Outside any job's lease, so that a slow channel holds up no other turn.
            notifications.send_due(wait)
        if wait:
            for follower in JOBS.values():
                if follower.follows_a_scan:
                    run_job(follower)
        wake_worker()
    if result is not None:
        job.afterwards()
    return result


def _take_turn(job: Job, wait: bool, least_pause: float) -> Any:
    with wait_for(job.name, job.limit) if wait else hold(job.name, job.limit, least_pause) as lease:
        return job.run(lease, timezone.now()) if lease else None


def _has_work(job: Job, now: datetime) -> bool:
    try:
        return job.has_work(now)
    except Error:
        raise
    except Exception:
        # Its turn will fail and say why. One job's fault must not keep the others from starting.
        return True
