"""The slots that are still to come, worked out one at a time."""

from collections.abc import Iterator

from scanner.upcoming.slots import Series, Slot, SlotState, TaskPlan
from scanner.upcoming.window import Window
from truant.judge.schedules.schedule import step_to


def first_due_from(series: Series, moment: float) -> float | None:
    """The first unfilled due time that is at or after the moment."""
    earliest = max(series.first, moment)
    if period := series.schedule.every:
        return step_to(earliest, series.first, period)
    return series.schedule.first_from(earliest)


def coming_slots(plan: TaskPlan, series: Series, window: Window, now: float) -> Iterator[Slot]:
    """An earlier due time whose allowance is over is the record's to tell of."""
    schedule, period = series.schedule, series.schedule.every
    earliest = max(now - series.allowance, window.start - (plan.usual_duration or 0))
    due = first_due_from(series, earliest)
    while due is not None and due < window.end:
        state = SlotState.EXPECTED if due >= now else SlotState.DUE
        slot = Slot(plan, state, due, plan.usual_end(due), series.host, estimated=bool(period))
        if slot.touches(window):
            yield slot
        due = schedule.next_after(due)
