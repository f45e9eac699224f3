"""The Kubernetes source: each namespace is a service, and each CronJob a task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scanner.models import Connection
from scanner.sources.frame.services import ServiceView
from scanner.sources.frame.snapshot import ServiceSample
from scanner.sources.frame.source import MetricSource
from scanner.sources.frame.state import all_service_memories
from scanner.sources.kubernetes.cronjobs import CronJobMemory, CronJobView, facts_of_absent
from scanner.sources.kubernetes.placement import Exporters
from scanner.sources.kubernetes.store import KubernetesStore
from truant.judge.facts import ServiceFacts, ServiceKey, TaskKey, nothing_seen
from truant.judge.needs import Fact

_MOST_STEPS = 120


class KubernetesSource(MetricSource[KubernetesStore, CronJobMemory]):
    name = "kubernetes"
    task_memory = CronJobMemory
    supplies = (Fact.DUE_TIMES, Fact.STARTS, Fact.RUN_DUE_TIMES, Fact.FAILURES, Fact.DURATIONS)
    times_runs_exactly = True

    def open_stores(self, connections: Sequence[Connection]) -> list[KubernetesStore]:
        mine = [one for one in connections if one.profile == Connection.Profile.KUBERNETES]
        known = all_service_memories(self.name) if mine else {}
        return [KubernetesStore(one, self.catalog.now, known) for one in mine]

    def add_facts(self) -> None:
        catalog, reading = self.catalog, self.reading
        self._add_emptied_namespaces()
        services = self.view_services()
        self._remember_clusters()
        # Where two connections show a CronJob, use the one with the newest sample.
        freshest: dict[TaskKey, KubernetesStore] = {}
        for store, listing in self.snapshots.items():
            for key, cronjob in listing.tasks.items():
                other = self.snapshots[freshest.setdefault(key, store)]
                if cronjob.as_of > other.tasks[key].as_of:
                    freshest[key] = store
        for store in self.snapshots:
            views = {
                key: self._view(store, key, services[key.service_key])
                for key, chosen in freshest.items()
                if chosen is store and services[key.service_key].present
            }
            _read_history(store, views)
            reading.tasks |= {key: view.facts() for key, view in views.items()}
            schedules = {key: view.confirmed_schedule() for key, view in views.items()}
            reading.schedules |= {key: known for key, known in schedules.items() if known}
        self._account_for_absent(services)
        inhabited = {key[:2] for key in self.task_memories}
        for service, seen in services.items():
            if service in inhabited:
                reading.services[service] = replace(seen.facts(catalog.now), last_tick=None)
            else:
                reading.services[service] = ServiceFacts(seen.as_of)
                del self.service_memories[service]

    def _add_emptied_namespaces(self) -> None:
        """A namespace whose CronJobs were all deleted is not silent while its exporter is up."""
        for store, listing in self.snapshots.items():
            for key, memory in self.service_memories.items():
                exporters = listing.exporters.get(key)
                if exporters and store.connection.pk in memory.samples:
                    listing.services[key] = ServiceSample(exporters.as_of)

    def _remember_clusters(self) -> None:
        for listing in self.snapshots.values():
            for key in listing.services.keys() & self.service_memories.keys():
                self.service_memories[key].cluster = listing.exporters[key].memory

    def _view(self, store: KubernetesStore, key: TaskKey, service: ServiceView) -> CronJobView:
        listing, memory = self.snapshots[store], self.task_memories.get(key)
        seen_until = (memory.absent_since or service.seen_until) if memory else None
        memory = memory or self.task_memories.setdefault(key, CronJobMemory())
        memory.exporters = len(listing.exporters[key.service_key].with_cronjobs)
        memory.excused_until = max(memory.excused_until, self.catalog.back_at(key))
        limits = self.catalog.policy_for(key).thresholds
        view = CronJobView(listing.tasks[key], memory, limits, seen_until)
        view.follow()
        return view

    def _account_for_absent(self, services: Mapping[ServiceKey, ServiceView]) -> None:
        now, reading = self.catalog.now, self.reading
        for key, known, service in self.absent_tasks(services):
            if service.out_of_sight:
                reading.tasks[key] = nothing_seen(now, service.out_of_sight)
            else:
                exporters = self._exporters(key.service_key, service)
                memory, limits = self.task_memories[key], known.policy.thresholds
                reading.tasks[key] = facts_of_absent(memory, exporters, limits, now)

    def _exporters(self, key: ServiceKey, service: ServiceView) -> Exporters | None:
        found = [
            listing.exporters.get(key)
            for store, listing in self.snapshots.items()
            if store.connection.pk in service.memory.samples
        ]
        # Another cluster's exporter says nothing of this one's CronJobs.
        if not found or None in found:
            return None
        return min(filter(None, found), key=lambda exporters: exporters.as_of)


def _read_history(store: KubernetesStore, views: Mapping[TaskKey, CronJobView]) -> None:
    """Before a CronJob is called failing or missed, look for what would clear it."""
    suspects = {
        key: view
        for key, view in views.items()
        if view.may_be_failing or view.overdue_since or view.has_untimed_success
    }
    if not suspects:
        return
    for key, success in store.last_successes(suspects).items():
        if key in suspects:
            suspects[key].note_successful_job(*success)
    for view in suspects.values():
        view.memory.asked_success = view.memory.last_success
    unchecked = {
        key: max(due, store.now - view.limits.streak_lookback)
        for key, view in suspects.items()
        if (due := view.overdue_since) and due != view.memory.checked_due
    }
    if unchecked:
        since = min(unchecked.values())
        step = max(15, (store.now - since) // _MOST_STEPS)
        moments = store.last_owed_nothing(unchecked, since, step)
        for key in unchecked:
            views[key].excuse(moments.get(key, 0), step)
