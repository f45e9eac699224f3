"""The SVG shapes of the timeline. Horizontal positions are percentages, to fit any width."""

from django.utils import timezone
from django.utils.html import format_html, format_html_join

from dashboard.templatetags.drawing import BAR_HEIGHTS
from dashboard.templatetags.formats import duration, exact, number
from dashboard.views.tasks.timeline import Timeline
from dashboard.views.time_axis import round_moments
from truant.judge.past_runs import PastRun
from truant.judge.times import as_datetime

_NARROWEST_BAR = 0.4
_STEPS = [60 * minutes for minutes in (1, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10_080, 43_200)]


def timeline_shapes(timeline: Timeline) -> str:
    """Due times in the upper row, runs in the lower, and an axis in the viewer's time zone."""
    span = timeline.end - timeline.start

    def x(moment: float) -> str:
        return f"{max(0, moment - timeline.start) / span * 100:.3f}%"

    tick = '<line class="grid" x1="{0}" x2="{0}" y2="76"/><text x="{0}" y="92">{1}</text>'
    axis = format_html_join("", tick, ((x(at), label) for at, label in _ticks(timeline)))
    unfilled = set(timeline.unfilled)
    due = '<line class="{0}" x1="{1}" x2="{1}" y1="{2}" y2="{3}"><title>{4} {5}</title></line>'
    dues = format_html_join(
        "",
        due,
        (
            ("unfilled", x(at), 6, 70, "No run filled", exact(at))
            if at in unfilled
            else ("due", x(at), 10, 22, "Due", exact(at))
            for at in timeline.dues
        ),
    )
    bars = []
    for run in reversed(timeline.runs):
        lasted = timeline.end - run.start if run.state == "running" else run.duration or 0
        shown = min(lasted, timeline.end - max(run.start, timeline.start))
        width = max(_NARROWEST_BAR, shown / span * 100)
        # A run that has just begun must not be pushed over the edge by its least width.
        left = x(min(run.start, timeline.end - width * span / 100))
        bars.append(_bar(run, left, width, 70, BAR_HEIGHTS.get(run.state, 10)))
    return format_html("{}{}{}", axis, dues, format_html_join("", "{}", zip(bars)))


def _ticks(timeline: Timeline) -> list[tuple[float, str]]:
    span = timeline.end - timeline.start
    step = next((step for step in _STEPS if span / step <= 5), _STEPS[-1])
    moments = round_moments(timeline.start, timeline.end, step, timezone.get_current_timezone())
    label = "%H:%M" if step < 86_400 else "%-d %b"
    return [
        (at, timezone.localtime(as_datetime(at)).strftime(label))
        for at in moments
        if 0.05 < (at - timeline.start) / span < 0.95
    ]


def _bar(run: PastRun, x: str, percent: float, floor: float, height: float) -> str:
    facts = [run.state.capitalize(), exact(run.start)]
    facts += [] if run.duration is None else [duration(run.duration)]
    facts += [] if run.items is None else [f"{number(run.items)} items"]
    return format_html(
        '<rect class="{}" x="{}" y="{}" width="{}%" height="{}" rx="1"><title>{}</title></rect>',
        *(run.state, x, f"{floor - height:.1f}", f"{percent:.3f}", f"{height:.1f}"),
        " · ".join(facts),
    )
