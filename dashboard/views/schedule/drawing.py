"""Where the timeline's bars and ticks go, and what each says. Places are percentages."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from dashboard.templatetags.formats import duration
from dashboard.views.schedule.rows import Row
from dashboard.views.time_axis import round_moments
from scanner.upcoming.overlaps import MOST_NAMED
from scanner.upcoming.slots import Slot, SlotState, TaskPlan
from scanner.upcoming.window import Window
from truant.catalog.references import reference_to

_NARROWEST = 0.4
_MOST_TICKS = 12
_MINUTES_BETWEEN_TICKS = (1, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760)
# Later ones are drawn over earlier ones, so that one failure shows among a thousand successes.
_LAYERS = (
    *("skipped", "succeeded", "expected", "due", "running", "overlap"),
    *("unknown", "lost", "missed", "failed"),
)
_BAR = '<rect class="{}" x="{}%" width="{}%" y="{}" height="{}" rx="2"><title>{}</title></rect>'
# Height tells them apart as well as colour.
_HEIGHTS = {"failed": 22, "missed": 22, "lost": 22, "overlap": 18, "skipped": 4, "unknown": 8}
_USUAL_HEIGHT, _ROW_HEIGHT = 12, 28


class Tick(NamedTuple):
    x: float
    label: str
    is_midnight: bool


@dataclass(slots=True)
class _Bar:
    """One slot, or several alike that are too close to tell apart."""

    first: Slot
    last: Slot
    left: float
    right: float
    count: int = 1


@dataclass(frozen=True, slots=True)
class Scale:
    window: Window
    zone: tzinfo

    def x(self, moment: float) -> float:
        share = (moment - self.window.start) / self.window.length
        return round(100 * min(max(share, 0), 1), 3)

    def clock(self, moment: float) -> str:
        local = datetime.fromtimestamp(moment, self.zone)
        return f"{local:%a} {local.day} {local:%b %H:%M}"

    def ticks(self) -> Iterator[Tick]:
        """At round times of the viewer's clock."""
        start, end = self.window
        minutes = next(m for m in _MINUTES_BETWEEN_TICKS if 60 * m * _MOST_TICKS >= end - start)
        for moment in round_moments(start, end, 60 * minutes, self.zone):
            local = datetime.fromtimestamp(moment, self.zone)
            is_midnight = not (local.hour or local.minute)
            label = f"{local:%a} {local.day}" if is_midnight else f"{local:%H:%M}"
            yield Tick(self.x(moment), label, is_midnight)


@dataclass(frozen=True, slots=True)
class DrawnRow:
    row: Row
    scale: Scale

    @property
    def group(self) -> tuple[str, str]:
        """A heading, and what follows it."""
        key, host = self.row.task.key, self.row.host
        return key[:2] if host is None else (host, "")

    @property
    def next_slot(self) -> Slot | None:
        return next((slot for slot in self.row.slots if slot.is_ahead), None)

    @property
    def next_clock(self) -> str:
        return self.scale.clock(slot.start) if (slot := self.next_slot) else ""

    @property
    def overlaps(self) -> str:
        """Names a few of the tasks that it overlaps."""
        others = {other.id: other for slot in self.row.slots for other in slot.overlaps or ()}
        names = [_name_from(self.row.task, other) for other in others.values()]
        return ", ".join(names[:MOST_NAMED]) + " and more" * (len(names) > MOST_NAMED)

    @property
    def summary(self) -> str:
        """What the bars show, for those who cannot see them."""
        states = [slot.state for slot in self.row.slots]
        counts = ((states.count(state), state) for state in SlotState)
        first = self.scale.clock(self.row.slots[0].start)
        return f"From {first}: " + ", ".join(f"{n:,} {state}" for n, state in counts if n)

    @property
    def cut_x(self) -> float | None:
        return self.row.cut_at and self.scale.x(self.row.cut_at)

    def bars(self) -> SafeString:
        layers: dict[str, list[_Bar]] = {look: [] for look in _LAYERS}
        for slot in self.row.slots:
            bars = layers["overlap" if slot.overlaps else slot.state]
            left = min(self.scale.x(slot.start), 100 - _NARROWEST)
            right = max(self.scale.x(slot.end or slot.start), left + _NARROWEST)
            if bars and left < bars[-1].right + _NARROWEST / 2:
                last = bars[-1]
                last.last, last.right, last.count = slot, max(last.right, right), last.count + 1
            else:
                bars.append(_Bar(slot, slot, left, right))
        cells = (self._cells(look, bar) for look, bars in layers.items() for bar in bars)
        return format_html_join("", _BAR, cells)

    def _cells(self, look: str, bar: _Bar) -> tuple[object, ...]:
        height, width = _HEIGHTS.get(look, _USUAL_HEIGHT), round(bar.right - bar.left, 3)
        classes = look + " estimated" * bar.first.estimated
        return classes, bar.left, width, (_ROW_HEIGHT - height) // 2, height, self._words(bar)

    def _words(self, bar: _Bar) -> str:
        slot, clock = bar.first, self.scale.clock
        when = "about " * slot.estimated + clock(slot.start)
        if bar.count > 1:
            return f"{bar.count:,} {slot.state}, from {when} to {clock(bar.last.start)}"
        parts = [f"{slot.state.capitalize()}, {when}"]
        if slot.run and slot.end and slot.end > slot.start and not slot.is_ahead:
            parts.append(f"took {duration(slot.end - slot.start)}")
        if slot.host:
            parts.append(f"on {slot.host}")
        if slot.overlaps:
            parts.append(f"overlaps {_rivals(slot)}")
        return ", ".join(parts)


def _rivals(slot: Slot) -> str:
    return ", ".join(_name_from(slot.task, other) for other in slot.overlaps or ())


def _name_from(task: TaskPlan, other: TaskPlan) -> str:
    return "itself" if other.id == task.id else reference_to(other.key, task.key)
