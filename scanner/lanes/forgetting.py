"""Forgetting a lane that is gone for good."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from django.db import transaction

from scanner.lanes.shown import ShownLane, lanes_of
from truant.actors import Actor
from truant.catalog.audit.recording import Edit, record
from truant.catalog.configuration import Origin
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Task
from truant.catalog.operations import save_tasks
from truant.catalog.schedules import schedule_of, set_schedule
from truant.judge.lanes import LaneKind
from truant.runs.models import Lane, Summary
from truant.wording import did_you_mean


class CannotForget(Exception):
    """The message says why."""


class NoSuchLane(CannotForget):
    pass


@transaction.atomic
def forget_lanes(
    task: Task, wanted: Iterable[tuple[LaneKind | None, str]], now: datetime, by: Actor
) -> list[ShownLane]:
    """Forgets all of these lanes, or none if it raises CannotForget. A kind of None fits any.

    The runs that a lane has had so far stop counting. It can be learned again from later ones.
    """
    # The writer locks this row before it changes a task's schedule, as this may.
    list(Summary.objects.filter(task=task).select_for_update().values_list("pk"))
    shown = lanes_of([task.pk])[task.pk]
    chosen = {(lane.kind, lane.name): lane for lane in (_find(shown, *one) for one in wanted)}
    rows = [
        Lane(task=task, kind=kind, name=name, forgotten_at=now.timestamp(), forgotten_by=str(by))
        for kind, name in sorted(chosen)
    ]
    Lane.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["task", "kind", "name"],
        update_fields=["forgotten_at", "forgotten_by"],
    )
    forgotten = {"forgotten_lanes": [str(lane) for lane in chosen.values()]}
    record([Edit(task, {"forgotten_lanes": []}, forgotten)], now, by)
    if any(kind is LaneKind.SCHEDULE for kind, _ in chosen):
        _keep_remaining_schedules(task, now, by)
    request_judgement([task.pk])
    return list(chosen.values())


def _find(lanes: Sequence[ShownLane], kind: LaneKind | None, name: str) -> ShownLane:
    of_kind = [lane for lane in lanes if kind in (None, lane.kind)]
    # A schedule's zone need not be typed, unless two schedules differ only in that.
    found = [lane for lane in of_kind if lane.name == name] or [
        lane
        for lane in of_kind
        if lane.kind is LaneKind.SCHEDULE and lane.name.startswith(f"{name} (")
    ]
    if not found:
        hint = did_you_mean(name[:200], [lane.name for lane in of_kind])
        raise NoSuchLane(f'The task has no {kind or "lane"} "{name[:200]}".{hint}')
    if len(found) > 1:
        choices = " and the ".join(map(str, found))
        raise CannotForget(f"That fits the {choices}. Give its kind and its whole name.")
    if found[0].listed:
        raise CannotForget(f"An override lists the {found[0]} in its hosts. Remove it there.")
    return found[0]


def _keep_remaining_schedules(task: Task, now: datetime, by: Actor) -> None:
    """The task's own schedule is the one that it declared last, which may now be forgotten."""
    schedules = list(
        Lane.objects.filter(task=task, kind=LaneKind.SCHEDULE).order_by("-last_run", "id")
    )
    standing = [lane for lane in schedules if lane.is_learned]
    task = Task.objects.select_for_update(no_key=True).get(pk=task.pk)
    if standing and schedule_of(task) not in [tuple(lane.declaration) for lane in standing]:
        gone = [tuple(lane.declaration) for lane in schedules if lane.forgotten_by]
        if schedule_of(task) in gone:
            set_schedule(task, standing[0].declaration, Origin.REPORT, standing[0].last_run)
            save_tasks([task], now, by)
    if len(standing) == 1 and schedule_of(task) == tuple(standing[0].declaration):
        # Alone, it is an ordinary schedule again, which the next change replaces.
        Lane.objects.filter(pk=standing[0].pk).update(expected_since=0, declared=[])
