"""The page of what ran and what will run."""

import math
from datetime import datetime
from urllib.parse import urlencode

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.server.gate import access_of, gated
from dashboard.templatetags.formats import zone_abbreviation
from dashboard.views.lists.paging import paginate
from dashboard.views.runs.forms import TaskFilterForm
from dashboard.views.schedule.drawing import DrawnRow, Scale
from dashboard.views.schedule.rows import Rows
from scanner.upcoming.timeline import Timeline
from scanner.upcoming.window import Window, read_window
from truant.catalog.models import Task
from truant.judge.times import DAY, HOUR, iso
from truant.runs.models import MAX_LABEL
from truant.runs.totals.counting import try_to_bring_up_to_date

_SPANS = {"1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY}


class ScheduleForm(TaskFilterForm):
    at = forms.CharField(
        label="What runs at",
        required=False,
        max_length=40,
        widget=forms.TextInput(attrs={"placeholder": "02:00"}),
    )
    host = forms.CharField(required=False, max_length=MAX_LABEL)
    field_order = ["at"]

    def window(self, now: float) -> Window | None:
        """None if a field has an error. `from` and `to` come from the page's links."""
        start, end = (self.data.get(name, "") for name in ("from", "to"))
        if not self.is_valid():
            return None
        if at := self.cleaned_data["at"]:
            start = end = ""
        elif not (start or end):
            return _around(now, DAY)
        try:
            return read_window(start, end, at, timezone.get_current_timezone(), now)
        except ValueError as error:
            self.add_error("at", f"{error}.")
            return None


@gated
@require_safe
def schedule_page(request: HttpRequest) -> HttpResponse:
    now, access = timezone.now().timestamp(), access_of(request)
    form, by_host = ScheduleForm(request.GET, access), request.GET.get("by") == "host"
    if (window := form.window(now)) is None:
        return render(request, "schedule/page.html", {"form": form, "by_host": by_host})
    caught_up: list[bool] = []

    def try_to_catch_up(now: float, tasks: QuerySet[Task]) -> None:
        caught_up.append(try_to_bring_up_to_date(now, tasks))

    timeline = Timeline(access, form.cleaned_data, window, now, try_to_catch_up)
    page = paginate(request, Rows(timeline, by_host))
    slots = [slot for row in page for slot in row.slots]
    compared_until = timeline.mark_overlaps(slots, {row.task.id: row.task for row in page})
    is_moment = bool(form.cleaned_data["at"])
    drawn = Window(window.start - HOUR, window.start + 2 * HOUR) if is_moment else window
    scale = Scale(drawn, timezone.get_current_timezone())
    marked = window.start if is_moment else now
    context = {
        "form": form,
        "by_host": by_host,
        "page": page,
        "is_behind": not all(caught_up),
        "rows": [DrawnRow(row, scale) for row in page],
        "ticks": list(scale.ticks()),
        "is_moment": is_moment,
        "marker": scale.x(marked) if drawn.start <= marked < drawn.end else None,
        "period": _in_words(window, scale, is_moment),
        "earlier": _link(request, Window(drawn.start - drawn.length, drawn.start)),
        "later": _link(request, Window(drawn.end, drawn.end + drawn.length)),
        "spans": [
            (label, _link(request, _zoomed(drawn, marked, length)), length == drawn.length)
            for label, length in _SPANS.items()
        ],
        "unscheduled": timeline.unscheduled(),
        "compared_until": scale.clock(compared_until) if compared_until < math.inf else "",
    }
    return render(request, "schedule/page.html", context)


def _around(moment: float, length: float) -> Window:
    """A quarter of it comes before the moment. It begins at a round time."""
    step = min(length / 12, HOUR)
    start = (moment - length / 4) // step * step
    return Window(start, start + length)


def _zoomed(window: Window, marked: float, length: float) -> Window:
    if window.start <= marked < window.end:
        return _around(marked, length)
    return Window(window.start, window.start + length)


def _link(request: HttpRequest, window: Window) -> str:
    """The first page of another window, with the same filters."""
    kept = {name: value for name, value in request.GET.items() if name not in ("at", "page")}
    return "?" + urlencode(kept | {"from": iso(window.start), "to": iso(window.end)})


def _in_words(window: Window, scale: Scale, is_moment: bool) -> str:
    """The start names its zone too if the clocks change before the end."""
    start, end = map(scale.clock, window)
    first, last = (
        zone_abbreviation(datetime.fromtimestamp(moment, scale.zone)) for moment in window
    )
    if is_moment:
        return f"Under way at {start} {first}"
    return f"{start}{f' {first}' * (first != last)} to {end} {last}"
