"""Plays the story into the demo's ledger: its past at once, and the rest as its time comes.

Reports go through the real ingest, and the real judge opens and resolves each issue, at the time
at which it would have. Only the record of Truant's own uptime is written directly.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any

from django.core.management import call_command

from issues import ledger
from issues.events import Triage
from issues.freshness import SCAN_JOB
from issues.models import Action, Issue, Status
from provisioning.config.applying import Options, apply_file
from provisioning.config.caller import INSTANCE_ADMIN, Caller
from provisioning.config.file_format.reading import load_document
from provisioning.config.files import fill_variables
from provisioning.demo import story
from scanner.scan import run_pass
from truant.actors import Actor, Via
from truant.catalog.models import Task
from truant.db.leases import wait_for
from truant.judge.times import DAY, as_datetime
from truant.runs.ingest.storing import Submission, store
from truant.runs.models import Uptime
from truant.runs.protocols.native import parse_events

_Report = tuple[float, Submission]
_Step = tuple[float, Callable[[], object]]
# Just past `missed_after` in seeded.toml, and past the time that the judge waits for an upstream.
_MISSED_AFTER, _INPUT_JUDGED_AFTER = 301, 15


def main() -> None:
    """Create the ledger, seed it, print the tasks' ids, and go on reporting until it is stopped."""
    call_command("migrate", verbosity=0, skip_checks=True)
    now = time.time()
    seed_past(now)
    ids = dict(Task.objects.values_list("name", "pk"))
    print(f"Seeded: {json.dumps(ids)}", flush=True)
    for at, report in reports_after(now):
        time.sleep(max(0, at - time.time()))
        _store([report])


def seed_past(now: float) -> None:
    day_zero = story.start_of_day_zero(now)
    began = day_zero + story.FIRST_DAY * DAY
    _declare_tasks(began)
    went_down, came_back = (day_zero + seconds for seconds in story.OUTAGE)
    Uptime.objects.create(began=began, until=went_down)
    Uptime.objects.create(began=came_back, until=now, noticed=True)

    runs = [run for day in range(story.FIRST_DAY, 2) for run in story.runs_of_day(day, day_zero)]
    reports, stored_until = _reports(runs), began
    steps = [step for step in _responses(runs) if step[0] < now]
    steps.append((now, partial(_judge, now)))
    for at, act in sorted(steps, key=itemgetter(0)):
        _store([report for sent, report in reports if stored_until < sent <= at])
        stored_until = at
        act()


def reports_after(now: float) -> Iterator[_Report]:
    """What `seed_past` left out, in order and without end. Otherwise the tasks would be missed."""
    for day in count():
        reports = _reports(story.runs_of_day(day, story.start_of_day_zero(now)))
        yield from (report for report in reports if report[0] > now)


def _declare_tasks(at: float) -> None:
    file = fill_variables(story.CONFIG.name, load_document(story.CONFIG), {})
    by = Actor("the demo", Via.FILE, story.CONFIG.name)
    apply_file(file, Caller(INSTANCE_ADMIN, by, as_datetime(at)), Options())


def _reports(runs: Iterable[story.DueRun]) -> list[_Report]:
    def received(event: dict[str, Any], service: str) -> _Report:
        at = event["occurred_at"]
        return at, Submission(parse_events(json.dumps(event).encode(), service, at))

    reports = (received(event, run.service) for run in runs for event in run.events())
    return sorted(reports, key=itemgetter(0))


def _store(reports: list[Submission]) -> None:
    for refusal in filter(None, store(reports)):
        raise refusal


def _responses(runs: Iterable[story.DueRun]) -> Iterator[_Step]:
    """When Truant and its users act. To save time, it judges only where a verdict can change."""
    troubled = set()
    for one in runs:
        moments = {one.end + 1} if one.run.is_trouble or one.task in troubled else set()
        troubled.discard(one.task)
        if one.run.is_trouble:
            troubled.add(one.task)
            is_overdue = one.run.state is None or one.run.delay > _MISSED_AFTER
            moments.add(one.due + (_MISSED_AFTER if is_overdue else _INPUT_JUDGED_AFTER))
        yield from ((at, partial(_judge, at)) for at in moments)
        if one.run.acknowledged_after:
            at = one.due + one.run.acknowledged_after
            yield at, partial(_acknowledge, one.task, at)


def _judge(at: float) -> None:
    with wait_for(SCAN_JOB, limit=60) as lease:
        run_pass(lease, as_datetime(at))


def _acknowledge(task: str, at: float) -> None:
    ids = Issue.objects.filter(task__name=task, status=Status.OPEN).values_list("pk", flat=True)
    ledger.triage(dict.fromkeys(ids), Triage(Action.ACKNOWLEDGED, "admin"), as_datetime(at))
