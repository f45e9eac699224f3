"""A chart for each of a task's metrics: a bar for each run, in front of the usual range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.html import format_html, format_html_join

from dashboard.templatetags.formats import exact, metric
from truant.catalog.models import Task
from truant.judge.lanes import place_among, place_in_words
from truant.judge.metrics import names
from truant.judge.metrics.assertions import Assertion, parse_assertion
from truant.judge.metrics.ranges import UsualRange, is_learned
from truant.judge.past_runs import PastRun
from truant.judge.policy import TaskPolicy
from truant.judge.times import DAY, as_datetime, day_of
from truant.runs.evidence.usual import SeriesOnDay, UsualRanges
from truant.runs.models import DailyMetric
from truant.runs.totals.metrics import POLLED, MetricSeries, stored_lanes

BARS = 60
_MOST_RANGES = 200
_BASE, _HEIGHT = 100, 96
_ONLY_IF_ANY = (names.ITEMS_FAILED, names.FAILED_RATIO)
_BAR = '<rect class="{}" x="{}%" y="{}" width="{}%" height="{}"><title>{}</title></rect>'


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    top: str
    latest: str
    count: int
    counted: str
    """What a bar stands for."""
    failures: int
    unusual: int
    broken: int
    """How many bars break an assertion."""
    usual: str
    """The range of the latest bar, in words. Blank if none has been learned."""
    shapes: str


class _Bar(NamedTuple):
    value: float
    state: str
    when: str
    lane: str = ""
    usual: UsualRange | None = None
    is_judged: bool = False
    broke: Sequence[str] = ()
    """The assertions that its value does not keep."""

    @property
    def is_unusual(self) -> bool:
        is_judged = self.is_judged and not self.broke
        return is_judged and self.usual is not None and self.usual.is_unusual(self.value)


def charts_of(task: Task, policy: TaskPolicy, runs: Sequence[PastRun], now: float) -> list[Chart]:
    """`runs` are the newest first. Those from gauges have no id, and no range."""
    runs = [run for run in runs if run.state != "skipped"]
    lanes = stored_lanes([task.pk]) if any(run.labels for run in runs) else {}
    shown: dict[str, list[tuple[PastRun, float, SeriesOnDay]]] = {}
    for run in runs:
        lane = place_in_words(place_among(run.labels, lanes.get(task.pk, ())))
        for name, value in _metrics(run).items():
            if len(bars := shown.setdefault(name, [])) < BARS:
                bars.append(
                    (run, value, SeriesOnDay(MetricSeries(task.pk, lane, name), day_of(now)))
                )
    wanted = dict.fromkeys(
        series
        for name, bars in shown.items()
        if is_learned(name)
        for run, _, series in bars
        if run.id
    )
    ranges = UsualRanges(
        list(wanted)[:_MOST_RANGES] if policy.thresholds.learn_ranges else [], lanes
    )
    assertions = [parse_assertion(text) for text in policy.thresholds.expect or ()]
    charts = []
    for name in sorted(
        shown, key=lambda one: (one in names.BUILT_IN and names.BUILT_IN.index(one) + 1, one)
    ):
        drawn = [
            _Bar(
                *(value, run.state, f"{run.state.capitalize()} · {exact(run.start)}"),
                *(one.series.lane, ranges.get(one), run.state == "succeeded" and run.scheduled),
                broke=_broken(assertions, name, value) if run.state == "succeeded" else (),
            )
            for run, value, one in reversed(shown[name])
        ]
        if name not in _ONLY_IF_ANY or any(bar.value or bar.broke for bar in drawn):
            charts.append(_chart(name, drawn, "run"))
    return charts


def polled_charts(task: Task, policy: TaskPolicy, now: float) -> list[Chart]:
    """A CronJob's runs are not stored, so its chart has a bar for each day's longest."""
    series = SeriesOnDay(MetricSeries(task.pk, POLLED, names.DURATION), day_of(now))
    stored = DailyMetric.objects.filter(**series.series._asdict()).order_by("-day")
    if not (days := list(stored.values_list("day", "high")[:BARS])):
        return []
    usual = UsualRanges([series] if policy.thresholds.learn_ranges else [], {}).get(series)
    bars = [
        _Bar(high, "succeeded", f"Longest on {as_datetime(day * DAY):%-d %b} UTC", "", usual, True)
        for day, high in reversed(days)
    ]
    return [_chart(names.DURATION, bars, "day")]


def _metrics(run: PastRun) -> Mapping[str, float]:
    return {**({} if run.duration is None else {names.DURATION: run.duration}), **run.metrics}


def _broken(assertions: Sequence[Assertion], name: str, value: float) -> list[str]:
    return [one.text for one in assertions if one.metric == name and not one.is_kept_by(value)]


def _chart(name: str, bars: Sequence[_Bar], counted: str) -> Chart:
    values = [bar.value for bar in bars]
    scale = [0, *values, *(bar.usual.high for bar in bars if bar.usual)]
    bottom, span, slot = min(scale), max(scale) - min(scale), 100 / max(len(bars), 20)

    def shape(style: str, x: float, width: float, ends: tuple[float, float], title: str) -> str:
        low, high = (_HEIGHT * (end - bottom) / (span or 1) for end in sorted(ends))
        height = max(3, high - low)
        box = (f"{x:.3f}", f"{max(0, _BASE - low - height):.1f}", f"{width:.3f}", f"{height:.1f}")
        return format_html(_BAR, style, *box, title)

    bands: list[str] = []
    columns = []
    # Where lanes differ, each bar has the range of its own behind it.
    has_one_range = len({bar.lane for bar in bars}) == 1
    for number, bar in enumerate(bars):
        if bar.usual and not (has_one_range and bands):
            x, width = (0, 100) if has_one_range else (number * slot, slot)
            bands.append(
                shape("usual", x, width, (bar.usual.low, bar.usual.high), _usual(name, bar))
            )
        style = "unexpected" if bar.broke else "unusual" if bar.is_unusual else bar.state
        title = f"{metric(bar.value, name)} {bar.lane}".rstrip() + ", unusual" * bar.is_unusual
        title += f", breaks {' and '.join(bar.broke)}" * bool(bar.broke)
        # A value that has collapsed leaves too little of a bar to notice.
        if bar.is_unusual or bar.broke:
            columns.append(shape("spotlight", number * slot, slot, (bottom, bottom + span), title))
        x = (number + 0.15) * slot
        columns.append(shape(style, x, slot * 0.7, (0, bar.value), f"{title} · {bar.when}"))
    return Chart(
        title=name.replace("_", " ").capitalize() if name in names.BUILT_IN else name,
        top=metric(max(values), name),
        latest=metric(values[-1], name),
        count=len(bars),
        counted=counted,
        failures=sum(bar.state == "failed" for bar in bars),
        unusual=sum(bar.is_unusual for bar in bars),
        broken=sum(bool(bar.broke) for bar in bars),
        usual=_usual(name, bars[-1]),
        shapes=format_html_join("", "{}", zip([*bands, *columns])),
    )


def _usual(name: str, bar: _Bar) -> str:
    if bar.usual is None:
        return ""
    bounds = dict.fromkeys(metric(bound, name) for bound in bar.usual.rounded)
    return f"usually {' to '.join(bounds)} {bar.lane}".rstrip()
