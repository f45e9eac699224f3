"""The PromQL behind each question that the gauge source asks."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import nan

from judge.facts import ServiceKey, TaskKey
from scanner.gauges.series import (
    EXIT_CODE_LABEL,
    FAILED,
    FAILURES,
    GAUGES,
    LISTED,
    STARTED,
    SUCCEEDED,
    TICK,
    Gauges,
    Pulse,
    Snapshot,
    Trace,
    Traces,
    makes_sense,
    ticks_of,
)
from scanner.models import Connection
from scanner.promql import Labels, Series, Store, one_of, span

# VictoriaMetrics refuses a query past 16 KiB.
LONGEST_MATCHERS = 12_000


class PrometheusGauges(Store):
    def __init__(self, connection: Connection, now: float) -> None:
        super().__init__(connection, now)
        self._task_labels = f"{self.service_labels},{connection.task_label}"
        self._named_by_job_alone = False

    def snapshot(self, window: float) -> Snapshot:
        rows = self.query(f"max by (__name__,{self._task_labels}) ({self.select(GAUGES)})")
        if not rows:
            self.check_clock()
            return Snapshot()
        label = self.connection.service_label
        self._named_by_job_alone = not any(label in row.metric for row in rows)
        tasks = self._gauges(rows)
        counters = f"sum by ({self._task_labels}) ({self.select(FAILURES)} > 0 < 1e15)"
        for row in self.query(counters):
            if (gauges := tasks.get(self._task_of(row.metric))) is not None:
                gauges[FAILED] = gauges.get(FAILED, 0) + float(row.value[1])
        services = self._pulses({ServiceKey(*pair) for pair in {k[:2] for k in tasks}}, window)
        return Snapshot(services, {key: gauges for key, gauges in tasks.items() if key.name})

    def latest(self, tasks: Collection[TaskKey], since: float) -> dict[TaskKey, Gauges]:
        series = self._over(self.select([STARTED, SUCCEEDED], *self._matchers(tasks)), since)
        query = f"max by (__name__,{self._task_labels}) (last_over_time({series}))"
        return self._gauges(self.query(query))

    def traces(self, names: Sequence[str], tasks: Collection[TaskKey], since: float) -> Traces:
        wanted = {*tasks, *(ticks_of(key.service_key) for key in tasks if TICK in names)}
        not_of_host = ("__name__", self.connection.task_label, EXIT_CODE_LABEL)
        traces: Traces = defaultdict(list)
        for row in self.query(self._over(self.select(names, *self._matchers(wanted)), since)):
            if (key := self._task_of(row.metric)) in wanted:
                name = row.metric["__name__"]
                labels = (v for k, v in sorted(row.metric.items()) if k not in not_of_host)
                samples = _sensible(name, row.values, self.now)
                traces[key].append(Trace(name, f"{self.connection.pk}:{','.join(labels)}", samples))
        return traces

    def sample_counts(self, tasks: Collection[TaskKey], since: float) -> dict[ServiceKey, float]:
        matchers = self._matchers({ticks_of(key.service_key) for key in tasks})
        ticks = self._over(self.select([TICK], *matchers), since)
        counts: dict[ServiceKey, float] = defaultdict(float)
        for row in self.query(f"sum by ({self.service_labels}) (count_over_time({ticks}))"):
            counts[self.service_of(row.metric)] += float(row.value[1])
        return dict(counts)

    def signs_of_life(
        self, services: Collection[ServiceKey], since: float, step: float
    ) -> tuple[dict[ServiceKey, float], list[float]]:
        ticks = self.select([TICK], *self._matchers([ticks_of(key) for key in services]))
        anything = f"max(timestamp(up) or timestamp({self.select([TICK])}))"
        both = (
            f"max by ({self.service_labels}) (timestamp({ticks})) or {_tagged(anything, 'store')}"
        )
        newest: dict[ServiceKey, float] = {}
        moments = []
        for row in self.query(f"({both})[{span(self.now - since)}:{span(step)}]"):
            times = [float(value) for _, value in row.values]
            if "truant" in row.metric:
                moments += times
            else:
                service = self.service_of(row.metric)
                newest[service] = max(newest.get(service, 0), *times)
        return newest, moments

    def _pulses(self, services: set[ServiceKey], window: float) -> dict[ServiceKey, Pulse]:
        by, ticks = f"by ({self.service_labels})", self.select([TICK])
        recent = f"{ticks}[{span(window)}]"
        parts = {
            "sample": f"max {by} (timestamp({ticks}))",
            # Over the window, so that a host whose scrape just failed still counts.
            "tick": f"max {by} (last_over_time({recent}) < {self.now + 3600:.0f})",
            "count": f"sum {by} (count_over_time({recent}))",
        }
        found: dict[ServiceKey, dict[str, float]] = defaultdict(dict)
        rows = self.query(" or ".join(_tagged(part, tag) for tag, part in parts.items()))
        if services - {self.service_of(r.metric) for r in rows if r.metric["truant"] == "sample"}:
            others = " or ".join(f"timestamp({self.select([n])})" for n in (LISTED, STARTED))
            rows += self.query(_tagged(f"max {by} ({others})", "sample"))
        for row in rows:
            values, tag = found[self.service_of(row.metric)], row.metric["truant"]
            values[tag] = max(values.get(tag, 0), float(row.value[1]))
        return {
            key: Pulse(
                sample=found[key].get("sample", self.now),
                tick=found[key].get("tick") or None,
                rate=found[key].get("count", window / 15) / window,
            )
            for key in services
        }

    def _gauges(self, rows: list[Series]) -> dict[TaskKey, Gauges]:
        # The hot loop of a pass: it builds one key for each task, not for each series.
        service, environment = self.connection.service_label, self.connection.environment_label
        task, now = self.connection.task_label, self.now
        tasks: dict[TaskKey, Gauges] = {}
        by_labels: dict[tuple[object, ...], Gauges] = {}
        for row in rows:
            label = row.metric.get
            name, value = row.metric["__name__"], float(row.value[1])
            labels = (
                label(service),
                label("job"),
                label(environment),
                name != TICK and label(task),
            )
            if (gauges := by_labels.get(labels)) is None:
                gauges = by_labels[labels] = tasks.setdefault(self._task_of(row.metric), {})
            if not makes_sense(name, value, now):
                gauges.setdefault(name, nan)
            elif not gauges.get(name, -1) >= value:
                gauges[name] = value
        return tasks

    def _task_of(self, labels: Labels) -> TaskKey:
        name = "" if labels.get("__name__") == TICK else labels.get(self.connection.task_label, "")
        return TaskKey(*self.service_of(labels), name)

    def _matchers(self, tasks: Collection[TaskKey]) -> list[str]:
        """They may let more through than was asked for, never less."""
        services = {key.service for key in tasks}
        by_job = self._named_by_job_alone
        matchers = [
            one_of("job" if by_job else self.connection.service_label, {*services, ""}),
            one_of(self.connection.task_label, {key.name for key in tasks}),
        ]
        while len("".join(matchers).encode()) > LONGEST_MATCHERS:
            matchers.remove(max(matchers, key=len))
        return matchers

    def _over(self, selector: str, since: float) -> str:
        return f"{selector}[{span(self.now - since)}]"


def _tagged(expression: str, tag: str) -> str:
    """Tells apart the results of expressions that share one query."""
    return f'label_replace({expression}, "truant", "{tag}", "", "")'


def _sensible(name: str, samples: list[tuple[float, str]], now: float) -> list[tuple[float, float]]:
    # A gauge holds few distinct values, so each is read and checked once.
    values = {text: float(text) for text in {text for _, text in samples}}
    values = {text: value for text, value in values.items() if makes_sense(name, value, now)}
    return [(at, values[text]) for at, text in samples if text in values]
