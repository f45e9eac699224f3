"""Notices that Truant's clock was set back, and mends every stored moment that now lies ahead.

The writer calls this when it starts and when its clock steps, before it stores another report.
Each full pass does too, for an instance whose server is not running.
"""

import logging
from datetime import timedelta

import msgspec
from django.db import transaction
from django.db.models import F, Q

from issues.models import BlindSpot, Issue, NoticedFault
from notifications.models import ChannelIssueState, Flap, MaintenanceWindow
from scanner.models import Connection, SourceState
from scanner.sources.frame.services import ServiceMemory
from scanner.sources.reports.tasks import SOURCE
from truant.catalog.authors import SettingAuthor
from truant.catalog.configuration import Origin
from truant.catalog.judgement_requests import request_judgement, request_sweep
from truant.catalog.models import FormerSchedule, Service, Task
from truant.judge.durations import duration_in_words
from truant.judge.times import as_datetime
from truant.runs.ingest.clocks.setback import (
    Move,
    has_runs_after,
    lower_horizons,
    move_out_of_future,
    move_runs,
    move_uptime,
    move_with_clock,
    pull_back,
    uptime_reached,
    wait_for_turn,
)

# Other processes and machines may store a moment that is a little ahead of the `now` of a pass.
_TOLERANCE_OF_A_PASS = 30.0
# An import puts `schedule_changed` in the future on purpose, until the task first reports.
_IMPORTED = Q(schedule_origin=Origin.IMPORT, summary=None)
logger = logging.getLogger(__name__)


def mend_clock_setback(now: float, tolerance: float = _TOLERANCE_OF_A_PASS) -> None:
    """Does nothing unless something is dated more than `tolerance` seconds ahead."""
    if uptime_reached() <= now + tolerance and not _is_anything_after(now + tolerance):
        return
    # One transaction, because moving by the step twice would be wrong.
    with transaction.atomic():
        wait_for_turn()
        step = reached - now if (reached := uptime_reached()) > now + tolerance else 0.0
        by = f" by {duration_in_words(step)}" if step else ""
        logger.warning("The clock was set back%s. What was dated ahead of it is moved back.", by)
        _shorten_waits(now, step)
        if step:
            move = move_with_clock(now, step)
            _apply(move, now)
            move_uptime(move, now, step)
        _apply(move_out_of_future(now), now)
        lower_horizons(now)
        _mend_scrapes(now)
        # Judging anew also replaces every deadline.
        request_judgement()
        request_sweep()


def _is_anything_after(moment: float) -> bool:
    later = as_datetime(moment)
    tasks = Task.objects.filter(
        Q(schedule_changed__gt=moment) & ~_IMPORTED | Q(retired_at__gt=later)
    )
    return (
        has_runs_after(moment)
        or tasks.exists()
        or Issue.objects.filter(changed_at__gt=later).exists()
    )


def _apply(move: Move, now: float) -> None:
    """To every moment of the past that a verdict compares with a run's, or with the present."""
    move_runs(move, now)
    tasks, issues = Task.objects.all(), Issue.objects.all()
    move.apply(Service.objects.all(), ["last_tick", "retired_at"], task="")
    moments = ["last_start", "last_success", "judged_from", "retired_at", "created_at"]
    move.apply(tasks, moments, task="pk")
    move.apply(tasks.exclude(_IMPORTED), ["schedule_changed"], task="pk")
    move.apply(FormerSchedule.objects.all(), ["since", "until"])
    move.apply(SettingAuthor.objects.all(), ["at"], task="")
    move.apply(issues, ["since", "changed_at", "cleared_at", "seen_until", "dismissed_at"])
    # A metric source's anchors are by the clock of its store, which may be right.
    anchored = issues.filter(**{f"anchors__{SOURCE}__gt": move.since})
    move.apply(anchored, ["anchors"], key=SOURCE)
    move.apply(issues.filter(holds=True, occurrences__has_key=SOURCE), ["occurrences"], key=SOURCE)
    # These three are compared with each other and not with runs, so they move by the same map.
    move.apply(tasks, ["unknown_since"], task="")
    move.apply(BlindSpot.objects.all(), ["since"], task="")
    move.apply(NoticedFault.objects.all(), ["since", "noticed_at"], task="")


def _mend_scrapes(now: float) -> None:
    """Truant dates the samples that it scrapes, and judges a service only after its newest."""
    scraped = set(
        Connection.objects.filter(kind=Connection.Kind.SCRAPE).values_list("pk", flat=True)
    )
    for state in SourceState.objects.filter(task=None).exclude(memory="") if scraped else ():
        memory = msgspec.json.decode(state.memory, type=ServiceMemory)
        if ahead := [pk for pk, at in memory.samples.items() if pk in scraped and at > now]:
            memory.samples |= dict.fromkeys(ahead, now)
            state.memory = msgspec.json.encode(memory).decode()
            state.save(update_fields=["memory"])


def _shorten_waits(now: float, step: float) -> None:
    """Whatever defers a verdict or news must not do so for longer by the size of the step."""
    pull_back(Service.objects.all(), ["judge_at"], now)
    waiting = Task.objects.filter(_IMPORTED, schedule_changed__gt=now + step)
    waiting.update(schedule_changed=F("schedule_changed") - step)
    snoozed = Issue.objects.filter(changed_at__gt=as_datetime(now), snoozed_until__isnull=False)
    snoozed.update(snoozed_until=F("snoozed_until") - timedelta(seconds=step))
    pull_back(ChannelIssueState.objects.all(), ["told_at", "due_at"], now)
    Flap.objects.filter(until__gt=now).update(since=F("since") - step, until=F("until") - step)
    # A window with no name was opened for some length of time, from that moment.
    reached, back = as_datetime(now + step), timedelta(seconds=step)
    windows = MaintenanceWindow.objects.filter(name="", start__range=(as_datetime(now), reached))
    windows.exclude(opened_by="").update(start=F("start") - back, end=F("end") - back)
