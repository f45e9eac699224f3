"""Truant itself, driven at simulated times. This is the only module that touches the product.

It calls what the server, the worker and the periodic jobs call, with no sockets or threads between
them. The clocks that it sets are this process's alone.
"""

import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from unittest import mock

import time_machine
from django.db import transaction
from django.utils import timezone

from issues.freshness import SCAN_JOB
from issues.retirement import retire_tasks
from notifications.jobs import route
from notifications.models import Channel, Delivery, DeliveryState
from scanner.agenda import Agenda
from scanner.clock_setback import mend_clock_setback
from scanner.jobs import JOBS, WORKER_LEASE
from scanner.lanes.forgetting import NoSuchLane, forget_lanes
from scanner.sources.reports.completion import ask_nothing
from scanner.worker import judge_batch
from tests.simulation import fleet
from tests.simulation.comparison import Told
from tests.simulation.world import HOUR, PERSON, PINGS, START, Deed, Protocol, offset_at
from truant.actors import TRUANT, Actor, Via
from truant.catalog.configuration import Origin, delete_rows
from truant.catalog.judgement_requests import SWEEP_JOB, JudgementRequest
from truant.catalog.models import Override, Task
from truant.catalog.operations import save_tasks, unretire_tasks
from truant.catalog.override_order import save_overrides
from truant.catalog.registry import ensure_tasks
from truant.catalog.schedules import declare_schedule
from truant.db.leases import take
from truant.judge.facts import TaskKey
from truant.runs import uptime
from truant.runs.ingest.storing import Submission, store
from truant.runs.ingest.writer import Writer
from truant.runs.models import Attempt
from truant.runs.protocols import native, pings

# The sweep is far rarer than in life, so that it hides no judgement that the worker has left out.
_SWEEP_EVERY = 6 * HOUR
_PING_SUFFIXES = {"started": "start", "succeeded": None, "failed": "fail"}
_RAISED = {
    Deed.RAISE_MISSED_AFTER: {"missed_after": 12 * HOUR},
    Deed.RAISE_FAILURE_THRESHOLD: {"failure_threshold": 1000},
}


@contextmanager
def installed(world, with_worker):
    """Needs an empty database. With no worker, a full pass judges at each tick."""
    with time_machine.travel(START, tick=False) as clock:
        installation = Installation(world, clock, with_worker)
        with (
            mock.patch("time.monotonic", installation.elapsed),
            mock.patch("truant.runs.ingest.beats.steady_time", installation.elapsed),
        ):
            installation.start(START)
            yield installation


class Installation:
    def __init__(self, world, clock, with_worker):
        self.now = START
        """True time."""
        self.told, self.notices = [], []
        self._clock, self._steps = clock, world.calendar.clock_steps
        self._with_worker = with_worker
        Channel.objects.create(name="hook", kind="webhook", url="http://127.0.0.1/never-called")
        self._configure(world.jobs)

    def elapsed(self):
        return self.now - START

    def start(self, at):
        self._set_time(at)
        self._lease, self._writer = take(WORKER_LEASE, force=True), Writer(mend_clock_setback)
        self._beat()

    @transaction.atomic
    def receive(self, requests, until):
        """Stays up until that moment, and stores these requests in one transaction."""
        submissions = [Submission(self._parse(request)) for request in requests]
        while self.now < until:
            self._set_time(min(until, self.now + uptime.STALL))
            self._beat()
        assert not any(store(submissions))

    def judge(self):
        if self._with_worker:
            # Within a tick urgency changes nothing, and one batch costs less than two.
            JudgementRequest.objects.update(urgent=True)
            while self._work_off_agenda():
                pass
            self._run_job(SWEEP_JOB, _SWEEP_EVERY)
        else:
            self._run_job(SCAN_JOB)
        route(self._lease, timezone.now())
        self._read_deliveries()

    def clean_up(self):
        self._run_job("cleanup")

    def act(self, job, action):
        now, tasks = timezone.now(), Task.objects.filter(name=job.name)
        if action.deed is Deed.RETIRE:
            retire_tasks(tasks, now, Actor(PERSON, Via.ADMIN))
        elif action.deed is Deed.UNRETIRE:
            unretire_tasks(tasks, now, TRUANT)
        elif action.deed is Deed.FORGET_LANE:
            # A lane that Truant never learned shows as a violation: its miss went untold.
            with suppress(NoSuchLane):
                forget_lanes(tasks.get(), [(None, action.lane.name)], now, Actor(PERSON, Via.ADMIN))
        elif action.deed is Deed.RESTORE_THRESHOLDS:
            delete_rows(list(Override.objects.filter(task=job.name)), now, Actor(PERSON, Via.ADMIN))
        else:
            override = Override(task=job.name, thresholds=_RAISED[action.deed])
            save_overrides([override], now, Actor(PERSON, Via.ADMIN))

    def tasks_shown_as_ok(self):
        return set(Task.objects.filter(health="ok").values_list("name", flat=True))

    def stored_outputs(self):
        """By task name and run id. One attempt's output stands for its run's."""
        outputs = defaultdict(dict)
        for task, run_id, output in Attempt.objects.values_list("task__name", "run_id", "output"):
            outputs[task][run_id] = outputs[task].get(run_id) or output
        return outputs

    def _configure(self, jobs):
        now = timezone.now()
        thresholds = {
            fleet.TOLERANT: {"failure_threshold": fleet.TOLERANT_THRESHOLD},
            fleet.SHORT_HISTORY: {"keep_successful": fleet.SHORT_KEEP},
            fleet.NEEDS_COUNTS: {"no_work_threshold": 2},
        }
        overrides = [Override(task=f"*{end}", thresholds=one) for end, one in thresholds.items()]
        save_overrides(overrides, now, TRUANT)
        # A ping cannot declare its schedule, so a person has.
        pinging = {_key(job): job.lanes[0].fields for job in jobs if job.protocol in PINGS}
        ids = ensure_tasks(pinging)
        tasks = Task.objects.in_bulk(ids.values())
        for key, fields in pinging.items():
            declare_schedule(tasks[ids[key]], **fields, by=Origin.PERSON, now=START)
        save_tasks(list(tasks.values()), now, TRUANT)

    def _set_time(self, now):
        self.now = now
        self._clock.move_to(self._shown_at(now))

    def _beat(self):
        """What the writer's thread does at each turn, before it stores anything."""
        self._writer._watch_clock()
        self._writer._record_beat()

    def _shown_at(self, moment):
        # A step comes just after its tick, so that the tick is still judged by the old clock.
        return moment + offset_at(self._steps, moment - 1e-3)

    def _parse(self, request):
        job, received = request.job, self._shown_at(request.arrives)
        if job.protocol not in PINGS:
            return native.parse_events(request.body(), job.service, received)
        (report,) = request.reports
        rid = report.attempt.run_id if job.protocol is Protocol.PING_WITH_ID else ""
        meaning = pings.Meaning(_PING_SUFFIXES[report.state])
        return [pings._report(_key(job), meaning, rid, b"", received)]

    def _work_off_agenda(self):
        """Returns whether there was work. Each call is a worker that has just been started."""
        agenda, judged = Agenda(), False
        while True:
            with agenda.next_batch(time.time()) as batch:
                if not batch:
                    return judged
                judge_batch(batch, self._lease, timezone.now(), ask_nothing)
                judged = True

    def _run_job(self, name, every=0):
        if lease := take(name, every):
            JOBS[name].run(lease, timezone.now())
            lease.release()

    def _read_deliveries(self):
        pending = Delivery.objects.filter(state=DeliveryState.PENDING)
        messages = list(pending.order_by("pk").values_list("message", flat=True))
        for message in messages:
            self.told += (self._as_told(event) for event in message["events"])
            if not message["events"]:
                self.notices.append(f"{message['title']}. {message['lead']}")
        if messages:
            pending.update(state=DeliveryState.SENT, finished_at=timezone.now())

    def _as_told(self, event):
        issue, closes = event["issue"], event["action"] == "resolved"
        subject, opens = issue["task"] or issue["service"], event["in_hindsight"] or not closes
        text = "; ".join(filter(None, [issue["summary"], event["note"]]))
        return Told(self.now, subject, issue["kind"], opens, closes, event["reason"], text)


def _key(job):
    return TaskKey(job.service, "production", job.name)
