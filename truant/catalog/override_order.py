"""Saving and moving overrides, whose order decides which applies to a task."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from django.db import transaction
from django.db.models import QuerySet

from truant.actors import Actor
from truant.catalog.configuration import place_new_rows_last, save_order, save_rows
from truant.catalog.models import Override


def save_overrides(overrides: Sequence[Override], now: datetime, by: Actor) -> None:
    """New overrides are listed last, so that they take no task from an existing pattern."""
    place_new_rows_last(Override, overrides)
    save_rows(overrides, now, by)


class Move(StrEnum):
    TOP = "top"
    UP = "up"
    DOWN = "down"


@transaction.atomic
def move_override(
    override: Override,
    move: Move,
    now: datetime,
    by: Actor,
    among_rows: QuerySet[Override] | None = None,
) -> None:
    """With `among_rows`, only those trade places, and every other override keeps its own."""
    every = list(Override.objects.select_for_update())
    movable = set(every if among_rows is None else among_rows)
    rows = [row for row in every if row in movable]
    if override in rows:
        index = rows.index(override)
        target = {Move.TOP: 0, Move.UP: max(0, index - 1), Move.DOWN: index + 1}[move]
        rows.insert(target, rows.pop(index))
        moved = iter(rows)
        order = [next(moved) if row in movable else row for row in every]
        save_order(order, now, by, moved=override)
