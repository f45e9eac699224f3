import pytest
import time_machine

from issues import ledger
from issues.events import Triage
from issues.models import Issue
from notifications.models import Mention
from scanner.agenda import Agenda
from scanner.sources.reports.completion import ask_nothing
from scanner.worker import judge_batch
from tests.notifications.conftest import route
from tests.scanner.conftest import Story
from tests.support.timeline import at
from truant.actors import TRUANT
from truant.catalog.judgement_requests import JudgementRequest, request_judgement
from truant.catalog.models import Service, Task
from truant.catalog.operations import save_tasks
from truant.db.leases import hold
from truant.judge.times import as_datetime


class Pipeline(Story):
    """A story that is judged by full passes alone, or else by the worker alone."""

    def __init__(self, clock, has_worker):
        super().__init__(clock)
        self.has_worker, self.now, self._told = has_worker, at("00:00"), {}
        # A task that has yet to report a start would be allowed an hour.
        self.override("*", missed_after=300)

    def declare(self, name, schedule="", after=(), **columns):
        task = super().declare(schedule, name=name, **columns)
        self.link(name, *after)
        request_judgement([task.pk])
        return task

    def link(self, name, *after):
        task = self.task(name)
        task.after = list(after)
        save_tasks([task], as_datetime(self.now), TRUANT)

    def post(self, events, received, *args):
        if self.has_worker:
            self.look(received)
        super().post(events, received, *args)

    def look(self, when):
        """The open issues at that time, each as "kind task"."""
        end = max(self.now, at(when))
        if not self.has_worker:
            self.scan(end)
        while self.has_worker:
            self._work()
            if self.now >= end:
                break
            rows = [*Task.objects.values_list("judge_at"), *Service.objects.values_list("judge_at")]
            self.now = min([end, *(moment + 0.001 for (moment,) in rows if moment)])
        self.now = end
        rows = Issue.objects.filter(status="open").values_list("kind", "task__name")
        return sorted(f"{kind} {task or ''}".strip() for kind, task in rows)

    def _work(self):
        now, batch = self.at(self.now), True
        with hold("worker", limit=60) as lease:
            while batch or JudgementRequest.objects.exists():
                with Agenda().next_batch(self.now) as batch:
                    if batch:
                        judge_batch(batch, lease, now, ask_nothing)
        route()

    def triage(self, when, task, action, **fields):
        self.look(when)
        ids = Issue.objects.filter(task__name=task).values_list("pk", flat=True)
        ledger.triage(dict.fromkeys(ids), Triage(action, "ana", **fields), self.at(when))

    def heard(self, when, channel=None):
        """What the channel has been told since the last call, each as "news kind task"."""
        self.look(when)
        channel = channel or self.hook
        rows = Mention.objects.filter(delivery__channel=channel).order_by("pk")
        told = [f"{one.news} {one.issue.kind} {one.issue.task or ''}".strip() for one in rows]
        seen, self._told[channel.pk] = self._told.get(channel.pk, 0), len(told)
        return sorted(told[seen:])


@pytest.fixture(params=["scans", "worker"])
def p(db, request):
    with time_machine.travel(as_datetime(at("00:00")), tick=False) as clock:
        yield Pipeline(clock, has_worker=request.param == "worker")
