"""The PromQL that turns the series of kube-state-metrics into CronJobs with their Jobs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

from scanner.clients.promql import LONGEST_MATCHERS, Series, one_of, span, tagged
from scanner.clients.service_store import ServiceStore
from scanner.matchers import Labels
from scanner.models import Connection
from scanner.sources.frame.services import Cluster, ServiceMemory, newest_sample
from scanner.sources.frame.snapshot import MOST_AHEAD, STALENESS, ServiceSample, Snapshot
from scanner.sources.kubernetes.clusters import INSTANCE, Clusters, Pair, Target, target_of
from scanner.sources.kubernetes.placement import Exporters, place
from truant.judge.facts import ServiceKey, TaskKey

INFO = "kube_cronjob_info"
NEXT = "kube_cronjob_next_schedule_time"
SUSPEND = "kube_cronjob_spec_suspend"
ACTIVE = "kube_cronjob_status_active"
SCHEDULED = "kube_cronjob_status_last_schedule_time"
SUCCEEDED = "kube_cronjob_status_last_successful_time"
_TRUE = 'condition="true"'
# Scraped without honor_labels, `namespace` is the exporter's own.
_NAMESPACE_LABELS = ("namespace", "exported_namespace")
_NO_SERVICE = ServiceKey("", "")
# Any replica that was scraped in the last `_FRESH` seconds shows all that was shown `_EARLIER`.
_FRESH, _EARLIER = 90, 120
_CronJobName = tuple[str, str]
"""Its namespace and its name."""


@dataclass(slots=True)
class CronJob:
    """Jobs are given by their starts. A moment of 0 means none."""

    as_of: float = 0
    schedule: str = ""
    timezone: str = ""
    forbids_overlap: bool = False
    gauges: dict[str, float] = field(default_factory=dict)
    running: set[float] = field(default_factory=set)
    failed: set[float] = field(default_factory=set)
    has_suspended_job: bool = False

    @property
    def hides_a_job(self) -> bool:
        """It has an active Job whose own series are not there."""
        return self.gauges.get(ACTIVE, 0) > 0 and not (self.running or self.has_suspended_job)


@dataclass
class Listing(Snapshot[CronJob]):
    exporters: dict[ServiceKey, Exporters] = field(default_factory=dict)
    """Also of the known namespaces that have no CronJob left."""


class KubernetesStore(ServiceStore):
    """Each question relies on the clusters that `snapshot` found, so that must come first."""

    def __init__(
        self, connection: Connection, now: float, known: Mapping[ServiceKey, ServiceMemory]
    ) -> None:
        super().__init__(connection, now, newest_sample(known, connection))
        self._remembered = {service: memory.cluster for service, memory in known.items()}
        own = [m.cluster for m in known.values() if m.cluster and connection.pk in m.samples]
        self._clusters = Clusters(connection.environment_label, own)
        self._services: dict[tuple[str, Cluster], ServiceKey] = {}
        self._shown: set[ServiceKey] = set()

    @property
    def _place(self) -> str:
        """The labels that identify a namespace."""
        return ",".join(dict.fromkeys([*_NAMESPACE_LABELS, *self._clusters.label_names]))

    @property
    def _job(self) -> str:
        return f"{self._place},job_name"

    def service_of(self, labels: Labels) -> ServiceKey:
        namespace, cluster = self._namespace_of(labels), self._clusters.of(labels)
        if service := self._services.get((namespace, cluster)):
            return service
        # The cluster is not shown now. A service that remembers no cluster may have been its own.
        service = ServiceKey(namespace, cluster.environment)
        return _NO_SERVICE if self._remembered.get(service) or service in self._shown else service

    def snapshot(self, window: float) -> Listing:
        """`window` is how far back to look for failed Jobs that have since been erased."""
        listing = self._list()
        if not listing.tasks:
            self.check_clock()
            return listing
        gauges, by = (
            [NEXT, SUSPEND, ACTIVE, SCHEDULED, SUCCEEDED],
            f"__name__,{self._place},cronjob",
        )
        for row in self.query_metrics(gauges, lambda selector: f"max by ({by}) ({selector})"):
            if cronjob := listing.tasks.get(self._task_of(row.metric)):
                name, value = row.metric["__name__"], float(row.value[1])
                cronjob.gauges[name] = max(value, cronjob.gauges.get(name, value))
        unseen_for = self.now - (self.connection.answered or 0) + STALENESS
        for row in self.query(self._unsuccessful_jobs(min(window, unseen_for))):
            cronjob = listing.tasks.get(self._task_of(row.metric, "owner_name"))
            start = float(row.value[1])
            if cronjob and start < 0:
                cronjob.has_suspended_job = True
            elif cronjob and 0 < start < self.now + MOST_AHEAD:
                (cronjob.failed if "truant" in row.metric else cronjob.running).add(start)
        return listing

    def list_services(self) -> set[ServiceKey]:
        return set(self._list().services)

    def last_successes(self, tasks: Collection[TaskKey]) -> dict[TaskKey, tuple[float, float]]:
        """The start and end of the latest successful Jobs, those that people started among them."""
        done = f"and on ({self._job}) ({self.select('kube_job_complete', _TRUE)} == 1)"
        owner = self.select("kube_job_owner", 'owner_kind="CronJob"', *_only("owner_name", tasks))
        starts, ends = (
            f"max by ({self._place},owner_name) "
            f"({self._owned(owner, f'{self.select(name)} {done}')} < {self.now + MOST_AHEAD:.0f})"
            for name in ("kube_job_status_start_time", "kube_job_status_completion_time")
        )
        found: dict[TaskKey, list[float]] = defaultdict(lambda: [0, 0])
        for row in self.query(f"{starts} or {tagged(ends, 'end')}"):
            moments, is_end = found[self._task_of(row.metric, "owner_name")], "truant" in row.metric
            moments[is_end] = max(moments[is_end], float(row.value[1]))
        return {key: (start, max(start, end)) for key, (start, end) in found.items()}

    def last_owed_nothing(
        self, tasks: Collection[TaskKey], since: float, step: float
    ) -> dict[TaskKey, float]:
        """The last step at which each was not yet due, was suspended or was held by its own Job."""
        only, by = _only("cronjob", tasks), f"{self._place},cronjob"
        forbids = self.select(INFO, 'concurrency_policy="Forbid"', *only)
        states = (
            f"{self.select(NEXT, *only)} > time()",
            f"{self.select(SUSPEND, *only)} == 1",
            f"{self.select(ACTIVE, *only)} > 0 and on ({by}) {forbids}",
        )
        any_state = " or ".join(f"max by ({by}) ({state})" for state in states)
        moments = f"(({any_state}) * 0 + time())[{span(self.now - since)}:{span(step)}]"
        # Replicas may each have a row, and the last of those is kept.
        rows = sorted(self.query(f"max_over_time({moments})"), key=lambda row: float(row.value[1]))
        return {self._task_of(row.metric): float(row.value[1]) for row in rows}

    def sample_times(
        self, services: Collection[ServiceKey], since: float, step: float
    ) -> tuple[dict[ServiceKey, float], list[float]]:
        info = self.select(INFO)
        return self.newest_samples(f"max by ({self._place}) (timestamp({info}))", info, since, step)

    def _list(self) -> Listing:
        rows: dict[str, list[Series]] = defaultdict(list)
        for row in self.query(self._cronjobs_and_exporters()):
            rows[row.metric.pop("truant", "cronjobs")].append(row)
        founded = self._tell_clusters_apart(rows)

        clusters: dict[Cluster, Exporters] = {}
        cronjobs: dict[tuple[str, Cluster, str], CronJob] = {}
        for row in rows["cronjobs"] + rows["alive"]:
            labels, cluster, at = row.metric, self._clusters.of(row.metric), float(row.value[1])
            if (exporters := clusters.get(cluster)) is None:
                exporters = clusters[cluster] = Exporters(cluster)
            exporters.as_of = max(exporters.as_of, at)
            if name := labels.get("cronjob"):
                key = (self._namespace_of(labels), cluster, name)
                exporters.with_cronjobs.add(labels.get(INSTANCE, ""))
                exporters.namespaces.add(key[0])
                if key not in cronjobs or at > cronjobs[key].as_of:
                    forbids = labels.get("concurrency_policy") == "Forbid"
                    schedule = labels.get("schedule", ""), labels.get("timezone", "")
                    cronjobs[key] = CronJob(at, *schedule, forbids)
        for target, at in founded.items():
            if exporters := clusters.get(self._clusters.of(dict(target))):
                exporters.founded = max(exporters.founded, at)

        listing = Listing(exporters=place(clusters.values(), self._remembered))
        self._note_services(listing.exporters)
        for service, exporters in listing.exporters.items():
            if service.name in exporters.namespaces:
                listing.services[service] = ServiceSample(exporters.as_of)
        for (namespace, cluster, name), cronjob in cronjobs.items():
            if (home := self._services.get((namespace, cluster))) and home in listing.services:
                listing.tasks[TaskKey(*home, name)] = cronjob
        return listing

    def _tell_clusters_apart(self, rows: Mapping[str, list[Series]]) -> dict[Target, float]:
        """Returns every exporter, with when its cluster was created or 0 if that is not shown."""
        founded = {target_of(row.metric): 0.0 for row in rows["alive"]}
        fresh: dict[Target, set[_CronJobName]] = defaultdict(set)
        for row in rows["cronjobs"]:
            founded[target := target_of(row.metric)] = 0
            if float(row.value[1]) > self.now - _FRESH:
                fresh[target].add(self._name_of(row.metric))
        founded |= {target_of(row.metric): float(row.value[1]) for row in rows["founded"]}
        self._clusters.learn(founded, partial(self._contradicting, fresh))
        return founded

    def _contradicting(
        self, fresh: Mapping[Target, set[_CronJobName]], pairs: list[Pair]
    ) -> list[Pair]:
        """The pairs in which one exporter has for a while shown a run that the other lacks."""
        if not (pairs := [pair for pair in pairs if fresh[pair[0]] & fresh[pair[1]]]):
            return []
        now, earlier = self._last_runs(), self._last_runs(f" offset {span(_EARLIER)}")
        settled = {series: min(moment, now.get(series, 0)) for series, moment in earlier.items()}

        def is_ahead(one: Target, other: Target) -> bool:
            return any(
                settled.get((one, name, metric), 0) > now.get((other, name, metric), 0)
                for name in fresh[one] & fresh[other]
                for metric in (SCHEDULED, SUCCEEDED)
            )

        return [pair for pair in pairs if is_ahead(*pair) or is_ahead(*reversed(pair))]

    def _last_runs(self, offset: str = "") -> dict[tuple[Target, _CronJobName, str], float]:
        return {
            (target_of(r.metric), self._name_of(r.metric), r.metric["__name__"]): float(r.value[1])
            for r in self.query_metrics([SCHEDULED, SUCCEEDED], lambda selector: selector + offset)
        }

    def _cronjobs_and_exporters(self) -> str:
        """Keeps every label that may name a cluster, because which ones do is not known yet."""
        name, per_exporter = (
            "kube_namespace_created",
            f"max without ({','.join(_NAMESPACE_LABELS)})",
        )
        # These tell a cluster with no CronJob left from an exporter that is gone.
        alive = tagged(f"{per_exporter} (timestamp({self.select(name)}))", "alive")
        # This namespace cannot be deleted, so it is as old as its cluster.
        system = " or ".join(
            self.select(name, *matchers)
            for matchers in (
                ['exported_namespace="kube-system"'],
                ['exported_namespace=""', 'namespace="kube-system"'],
            )
        )
        founded = tagged(f"{per_exporter} ({system})", "founded")
        return f"timestamp({self.select(INFO)}) or {alive} or {founded}"

    def _note_services(self, placed: Mapping[ServiceKey, Exporters]) -> None:
        """History may hold the series of clusters that are not shown now, so those count too."""
        self._shown = set(placed)
        self._services = {
            (service.name, memory.cluster): service
            for service, memory in self._remembered.items()
            if memory and service not in placed
        } | {(service.name, one.cluster): service for service, one in placed.items()}

    def _namespace_of(self, labels: Labels) -> str:
        return labels.get("exported_namespace") or labels.get("namespace") or self.connection.name

    def _name_of(self, labels: Labels) -> _CronJobName:
        return self._namespace_of(labels), labels.get("cronjob", "")

    def _unsuccessful_jobs(self, window: float) -> str:
        """The start of each running Job, -1 for a suspended one, and tagged, each failed one's."""
        start = self.select("kube_job_status_start_time")
        owner = self.select("kube_job_owner", 'owner_kind="CronJob"')
        failed = self.select("kube_job_failed", _TRUE)
        complete = self.select("kube_job_complete", _TRUE)
        on, by = f"on ({self._job})", f"by ({self._job})"
        suspended = f"-(max {by} ({self.select('kube_job_status_suspended')}) == 1)"
        ended = f"{complete} == 1 or {failed} == 1"
        unfinished = f"({suspended} or {on} {start}) unless {on} ({ended})"
        running = self._owned(owner, unfinished)
        # A new Job may reuse the name of a deleted one that failed. It must not count as failed.
        renewed = f"{start} unless {on} ({failed} == 1)"
        owner, start, failed = (
            f"last_over_time({series}[{span(window)}])" for series in (owner, start, failed)
        )
        failures = self._owned(owner, f"({start} and {on} ({failed} == 1)) unless {on} ({renewed})")
        return f"{running} or {tagged(failures, 'failed')}"

    def _owned(self, owner: str, values: str) -> str:
        """`values` of Jobs, each with its CronJob's name as `owner_name`."""
        return (
            f"(max by ({self._job},owner_name) ({owner}) "
            f"* on ({self._job}) group_left () max by ({self._job}) ({values}))"
        )

    def _task_of(self, labels: Labels, name: str = "cronjob") -> TaskKey:
        return TaskKey(*self.service_of(labels), labels.get(name, ""))


def _only(label: str, tasks: Collection[TaskKey]) -> list[str]:
    """A matcher for these tasks' names, if it is short enough to stand four times in a query."""
    matcher = one_of(label, {key.name for key in tasks})
    return [matcher] if len(matcher.encode()) < LONGEST_MATCHERS / 5 else []
