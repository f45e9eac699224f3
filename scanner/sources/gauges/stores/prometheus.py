"""The PromQL behind each question that the gauge source asks."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from scanner.clients.promql import LONGEST_MATCHERS, Series, one_of, span, tagged
from scanner.clients.service_store import ServiceStore
from scanner.matchers import Labels
from scanner.models import Connection
from scanner.sources.frame.snapshot import MOST_AHEAD, ServiceSample, Snapshot
from scanner.sources.gauges import series
from scanner.sources.gauges.series import Gauges, Trace, Traces, host_of, task_of, ticks_of
from truant.judge.facts import ServiceKey, TaskKey


class PrometheusGauges(ServiceStore):
    def __init__(self, connection: Connection, now: float, newest_seen: float = 0) -> None:
        super().__init__(connection, now, newest_seen)
        self.service_labels = ",".join(
            dict.fromkeys([connection.service_label, "job", connection.environment_label])
        )
        self._task_labels = f"{self.service_labels},{connection.task_label}"
        self._named_by_job_alone = False

    def snapshot(self, window: float) -> Snapshot[Gauges]:
        rows = self.query_metrics(series.GAUGES, self._highest)
        if not rows:
            self.check_clock()
            return Snapshot()
        label = self.connection.service_label
        self._named_by_job_alone = not any(label in row.metric for row in rows)
        tasks = self._gauges(rows)
        by = f"by ({self._task_labels})"
        for row in self.query_metrics(series.FAILURES, lambda n: f"sum {by} ({n} > 0 < 1e15)"):
            if (gauges := tasks.get(task_of(self.connection, row.metric))) is not None:
                gauges[series.FAILED] = gauges.get(series.FAILED, 0) + float(row.value[1])
        services = self._service_samples(
            {ServiceKey(*pair) for pair in {k[:2] for k in tasks}}, window
        )
        return Snapshot(services, {key: gauges for key, gauges in tasks.items() if key.name})

    def list_services(self) -> set[ServiceKey]:
        names, by = [series.TICK, series.STARTED], f"by ({self.service_labels})"
        rows = self.query_metrics(names, lambda selector: f"count {by} ({selector})")
        return {self.service_of(row.metric) for row in rows}

    def latest(self, tasks: Collection[TaskKey], since: float) -> dict[TaskKey, Gauges]:
        def last(selector: str) -> str:
            return self._highest(f"last_over_time({self._over(selector, since)})")

        names = [series.STARTED, series.SUCCEEDED]
        return self._gauges(self.query_metrics(names, last, *self._matchers(tasks)))

    def traces(self, names: Sequence[str], tasks: Collection[TaskKey], since: float) -> Traces:
        wanted = {*tasks, *(ticks_of(key.service_key) for key in tasks if series.TICK in names)}
        traces: Traces = defaultdict(list)
        matchers = self._matchers(wanted)
        for row in self.query_metrics(names, partial(self._over, since=since), *matchers):
            if (key := task_of(self.connection, row.metric)) in wanted:
                name = row.metric["__name__"]
                samples = _sensible(name, row.values, self.now)
                traces[key].append(Trace(name, host_of(self.connection, row.metric), samples))
        return traces

    def sample_counts(self, tasks: Collection[TaskKey], since: float) -> dict[ServiceKey, float]:
        matchers = self._matchers({ticks_of(key.service_key) for key in tasks})
        ticks = self._over(self.select(series.TICK, *matchers), since)
        counts: dict[ServiceKey, float] = defaultdict(float)
        for row in self.query(f"sum by ({self.service_labels}) (count_over_time({ticks}))"):
            counts[self.service_of(row.metric)] += float(row.value[1])
        return dict(counts)

    def sample_times(
        self, services: Collection[ServiceKey], since: float, step: float
    ) -> tuple[dict[ServiceKey, float], list[float]]:
        ticks = self.select(series.TICK, *self._matchers([ticks_of(key) for key in services]))
        newest = f"max by ({self.service_labels}) (timestamp({ticks}))"
        return self.newest_samples(newest, self.select(series.TICK), since, step)

    def service_of(self, labels: Labels) -> ServiceKey:
        return series.service_of(self.connection, labels)

    def _service_samples(
        self, services: set[ServiceKey], window: float
    ) -> dict[ServiceKey, ServiceSample]:
        by, ticks = f"by ({self.service_labels})", self.select(series.TICK)
        recent = f"{ticks}[{span(window)}]"
        parts = {
            "sample": f"max {by} (timestamp({ticks}))",
            # Looks back over the window, so that a host whose scrape just failed still counts.
            "tick": f"max {by} (last_over_time({recent}) < {self.now + MOST_AHEAD:.0f})",
            "count": f"sum {by} (count_over_time({recent}))",
        }
        found: dict[ServiceKey, dict[str, float]] = defaultdict(dict)
        rows = self.query(" or ".join(tagged(part, tag) for tag, part in parts.items()))
        ticking = {self.service_of(r.metric) for r in rows if r.metric["truant"] == "sample"}
        if services - ticking:
            names = (series.LISTED, series.STARTED)
            others = " or ".join(f"timestamp({self.select(name)})" for name in names)
            rows += self.query(tagged(f"max {by} ({others})", "sample"))
        for row in rows:
            values, tag = found[self.service_of(row.metric)], row.metric["truant"]
            values[tag] = max(values.get(tag, 0), float(row.value[1]))
        return {
            key: ServiceSample(
                sample=found[key].get("sample", self.now),
                tick=(found[key].get("tick") or None) if key in ticking else None,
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
                name != series.TICK and label(task),
            )
            if (gauges := by_labels.get(labels)) is None:
                gauges = by_labels[labels] = tasks.setdefault(
                    task_of(self.connection, row.metric), {}
                )
            series.keep_highest(gauges, name, value, now)
        return tasks

    def _matchers(self, tasks: Collection[TaskKey]) -> list[str]:
        """Label matchers for these tasks. To stay short enough, they may match others too."""
        services = {key.service for key in tasks}
        by_job = self._named_by_job_alone
        matchers = [
            one_of("job" if by_job else self.connection.service_label, {*services, ""}),
            one_of(self.connection.task_label, {key.name for key in tasks}),
        ]
        while len("".join(matchers).encode()) > LONGEST_MATCHERS:
            matchers.remove(max(matchers, key=len))
        return matchers

    def _highest(self, expression: str) -> str:
        return f"max by (__name__,{self._task_labels}) ({expression})"

    def _over(self, selector: str, since: float) -> str:
        return f"{selector}[{span(self.now - since)}]"


def _sensible(name: str, samples: list[tuple[float, str]], now: float) -> list[tuple[float, float]]:
    # A gauge holds few distinct values, so each is read and checked once.
    values = {text: float(text) for text in {text for _, text in samples}}
    values = {text: value for text, value in values.items() if series.makes_sense(name, value, now)}
    return [(at, values[text]) for at, text in samples if text in values]
