"""The gauge source: a snapshot of every store, then history for the few tasks that need it."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from math import inf
from typing import Any

from issues.spots import Spot, topic_of
from scanner.models import Connection
from scanner.sources.catalog import CatalogSnapshot
from scanner.sources.frame.services import ServiceView, newest_sample
from scanner.sources.frame.snapshot import STALENESS, Snapshot
from scanner.sources.frame.source import MetricSource
from scanner.sources.frame.state import all_service_memories
from scanner.sources.gauges.evidence import last_restart, run_has_ended
from scanner.sources.gauges.facts import facts_of, facts_of_absent, facts_of_unread
from scanner.sources.gauges.history import HistoryReader
from scanner.sources.gauges.memory import SOURCE, StreakMemory, TaskMemory
from scanner.sources.gauges.series import (
    DUE,
    FAILED,
    FAILURES,
    LISTED,
    RUNNING,
    SKIPPED,
    STARTED,
    SUCCEEDED,
    TICK,
    Gauges,
    GaugeStore,
    keep_highest,
    ticks_of,
)
from scanner.sources.gauges.stores.prometheus import PrometheusGauges
from scanner.sources.gauges.stores.scrape import ScrapedGauges
from scanner.sources.gauges.stores.scrape_history import save_history
from scanner.sources.gauges.tasks import TaskView
from truant.db.leases import HeldLease
from truant.judge.facts import ServiceKey, TaskKey
from truant.judge.needs import Fact

logger = logging.getLogger(__name__)


def open_store(connection: Connection, now: float, newest_seen: float = 0) -> GaugeStore:
    if connection.kind == Connection.Kind.SCRAPE:
        return ScrapedGauges(connection, now)
    return PrometheusGauges(connection, now, newest_seen)


class GaugeSource(MetricSource[GaugeStore, TaskMemory]):
    name = SOURCE
    task_memory = TaskMemory
    supplies = (
        Fact.DUE_TIMES,
        Fact.STARTS,
        Fact.RUN_DUE_TIMES,
        Fact.FAILURES,
        Fact.SKIPS,
        Fact.DURATIONS,
    )

    def open_stores(self, connections: Sequence[Connection]) -> list[GaugeStore]:
        mine = [one for one in connections if one.profile == Connection.Profile.GAUGES]
        known = all_service_memories(self.name) if mine else {}
        return [open_store(one, self.catalog.now, newest_sample(known, one)) for one in mine]

    def remember(self, handed_over: Collection[ServiceKey], lease: HeldLease) -> None:
        mine = None if self.covered is None else set(self.covered).difference(handed_over)
        # Samples first: if only the streaks were saved, the next poll would count a failure twice.
        for store in self.snapshots:
            if isinstance(store, ScrapedGauges):
                save_history(store.connection, store.history, mine, lease)
        super().remember(handed_over, lease)

    def add_facts(self) -> None:
        catalog, reading = self.catalog, self.reading
        self._history = HistoryReader(self.snapshots)
        self._tasks: dict[TaskKey, TaskView] = {}
        services = self.view_services()
        _find_restarts(services, self._history, catalog)
        self._view_tasks(services)
        self._recall_dropped_hosts()
        self._read_history()
        for key, view in self._tasks.items():
            reading.tasks[key] = facts_of(view)
        for key, known, its_service in self.absent_tasks(services):
            reading.tasks[key] = facts_of_absent(self.task_memories[key], its_service, known.policy)
        for service, seen in services.items():
            reading.services[service] = seen.facts(catalog.now)
        self.blind_spots += _listing_nothing(services, catalog).items()

    def _view_tasks(self, services: Mapping[Any, ServiceView]) -> None:
        for key, gauges in _merged(self.snapshots.values()).items():
            service = services.get(key[:2])
            if service is None or not service.present:
                continue
            memory = self.task_memories.get(key)
            seen_until = (memory.absent_since or service.seen_until) if memory else None
            memory = memory or self.task_memories.setdefault(key, TaskMemory())
            memory.void_due = max(memory.void_due, self.catalog.back_at(key))
            policy = self.catalog.policy_for(key)
            view = self._tasks[key] = TaskView(
                gauges, memory, service, policy, seen_until, memory.last_start, memory.running_since
            )
            view.remember_runs(gauges)
            view.suspect()
            service.lists_tasks = service.lists_tasks or view.listed

    def _recall_dropped_hosts(self) -> None:
        """Looks in history for runs on hosts that have disappeared since Truant last looked."""
        wanted = {}
        for key, view in self._tasks.items():
            memory, seen_until = view.memory, view.seen_until or 0
            if (
                view.service.as_of - seen_until > STALENESS
                or memory.failures.unread_since is not None
                or (memory.unfilled_since and view.due_times_since())
            ) and view.policy.enabled:
                since = min(seen_until, memory.unfilled_since or seen_until)
                known = min(memory.last_start, memory.last_success)
                wanted[key] = view.within_lookback(max(since, known) - 60)
        for key, found in self._history.latest(_cheapest_first(wanted)):
            del wanted[key]
            for gauges in found:
                self._tasks[key].remember_runs(gauges)
            self._tasks[key].suspect()
        for key in wanted:
            view = self._tasks.pop(key)
            self.reading.tasks[key] = facts_of_unread(view.service)
            if view.seen_until is None:
                del self.task_memories[key]

    def _read_history(self) -> None:
        tasks = {key: view for key, view in self._tasks.items() if view.policy.enabled}
        late = {k: since for k, v in tasks.items() if (since := v.due_times_since()) is not None}
        for key, traces in self._history.traces([DUE, LISTED], _cheapest_first(late)):
            self._guarded(key, tasks[key].settle_due_times, traces)

        vanished = {
            key: view.service.as_of - view.policy.thresholds.window
            for key, view in tasks.items()
            if view.end_in_doubt and RUNNING in view.gauges and not view.service.out_of_sight
        }
        for key, traces in self._history.traces([RUNNING], vanished):
            if run_has_ended(tasks[key].running_before, traces):
                tasks[key].end_run()

        self._count({key: view.memory.failures for key, view in tasks.items()}, FAILURES)
        skippable = {k: v for k, v in tasks.items() if "skip_threshold" in v.policy.explicit}
        self._count({key: view.follow_skips() for key, view in skippable.items()})

    def _count(self, counts: Mapping[TaskKey, StreakMemory], failures: Iterable[str] = ()) -> None:
        names = [*failures, SKIPPED, TICK, STARTED, RUNNING, SUCCEEDED]
        reads = dict.fromkeys(self.snapshots, self.catalog.policy.defaults.max_failure_probes)
        # The second round is for those whose first read showed that more history is needed.
        for _ in range(2):
            counts = {key: count for key, count in counts.items() if count.unread_since is not None}
            order = []
            for key, count in counts.items():
                count.waiting_since = count.waiting_since or self.catalog.now
                # Tasks that earlier polls had no queries left for go first.
                order.append((count.waiting_since, -self._tasks[key].counters_since(count), key))
            suspects = {key: -since for _, since, key in sorted(order)}
            read = {}
            for key, traces in self._history.traces(names, suspects, reads):
                read[key] = counts[key]
                self._guarded(key, self._tasks[key].settle_count, counts[key], traces)
            counts = read

    def _guarded(self, key: TaskKey, settle: Callable[..., None], *evidence: object) -> None:
        try:
            settle(*evidence)
        except Exception:
            # Its history stays unread, which makes this task unknown and no other.
            logger.exception("Reading the history of %r failed", key)


def _find_restarts(
    views: Mapping[ServiceKey, ServiceView], history: HistoryReader, catalog: CatalogSnapshot
) -> None:
    """Where a tick jumped ahead, asks history whether the scheduler or only the polls paused."""
    jumped = {
        key: view
        for key, view in views.items()
        if view.tick
        and not view.stopped
        and view.tick - (view.tick_before or 0) > view.limits.scheduler_stopped_after
    }
    if not jumped:
        return
    allowances = [catalog.policy.defaults.missed_after]
    for rule in catalog.policy.overrides:
        if isinstance(allowed := rule.thresholds.get("missed_after"), int | float):
            allowances.append(allowed)
    longest = max(allowances) + STALENESS
    reach = {
        ticks_of(key): view.as_of - longest - view.limits.scheduler_stopped_after
        for key, view in jumped.items()
    }
    for key, traces in history.traces([TICK], reach):
        view = jumped[key.service_key]
        known = filter(None, [view.tick_before, view.tick])
        if restart := last_restart(traces, known, view.limits.scheduler_stopped_after):
            view.memory.back_since, view.memory.back_after_gap = restart


def _merged(snapshots: Iterable[Snapshot[Gauges]]) -> dict[TaskKey, Gauges]:
    merged: dict[TaskKey, Gauges] = {}
    for snapshot in snapshots:
        shared = {
            key: _merge(merged[key], snapshot.tasks[key]) for key in merged.keys() & snapshot.tasks
        }
        merged |= snapshot.tasks | shared
    return merged


def _merge(one: Gauges, other: Gauges) -> Gauges:
    merged = dict(one)
    for name, value in other.items():
        keep_highest(merged, name, value, now=inf)
    return merged | {FAILED: one.get(FAILED, 0) + other.get(FAILED, 0)}


def _cheapest_first(suspects: Mapping[TaskKey, float]) -> dict[TaskKey, float]:
    return dict(sorted(suspects.items(), key=lambda item: -item[1]))


def _listing_nothing(
    services: Mapping[ServiceKey, ServiceView], catalog: CatalogSnapshot
) -> dict[ServiceKey, Spot]:
    return {
        key: Spot(
            topic_of("listing-nothing", key),
            f"The scheduler of {key.name} ({key.environment}) ticks but lists no task, "
            "as in maintenance mode.",
            service_id=known.id if (known := catalog.services.get(key)) else None,
            summary=f"the scheduler of {key.name} ({key.environment}) lists no task",
        )
        for key, view in services.items()
        if view.tick and not (view.stopped or view.lists_tasks or view.out_of_sight)
    }
