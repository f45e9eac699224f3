"""Facts about services: when their schedulers last ticked, and whether their series went silent."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from scanner.models import Connection
from scanner.sources.catalog import CatalogSnapshot
from scanner.sources.frame.snapshot import STALENESS, Snapshot
from truant.judge import reasons
from truant.judge.facts import UNSEEN, ServiceFacts, ServiceKey
from truant.judge.thresholds import Thresholds


class StoreWithSampleTimes(Protocol):
    """A store that can show whether a service was silent, or the store itself was down."""

    connection: Connection
    now: float
    """The moment at which it is asked, by the clock that dates its samples."""

    def sample_times(
        self, services: Collection[ServiceKey], since: float, step: float
    ) -> tuple[dict[ServiceKey, float], list[float]]:
        """The time of each service's newest sample, and times at which the store took in any."""


S = TypeVar("S", bound=StoreWithSampleTimes)
DownConnections = Mapping[Connection, Collection[ServiceKey]]
"""Each connection that failed, with the services that it showed when it last answered."""


class Cluster(NamedTuple):
    """The labels that set one Kubernetes cluster's series apart from another's."""

    environment: str
    """From the connection's environment label."""
    labels: tuple[tuple[str, str], ...]
    """Names and values, in order of name."""


class ClusterMemory(NamedTuple):
    cluster: Cluster
    founded: float
    """When the cluster was created, or 0 if that was not shown."""


class ServiceMemory(msgspec.Struct, omit_defaults=True):
    samples: dict[int, float] = {}
    """The time of its newest sample, by the id of each connection that shows it."""
    tick: float | None = None
    back_since: float | None = None
    back_after_gap: bool = False
    silent_for: float = 0
    absent: bool = False
    """Its stores answered, and showed none of its series."""
    unconfirmed_since: float = 0
    """When it was first seen. Kept until every connection has listed its services since then."""
    cluster: ClusterMemory | None = None
    """Where it is, if it is a Kubernetes namespace."""


def newest_sample(memories: Mapping[ServiceKey, ServiceMemory], connection: Connection) -> float:
    return max((memory.samples.get(connection.pk, 0) for memory in memories.values()), default=0)


@dataclass(slots=True)
class ServiceView:
    """One service during one poll: what the stores show now, beside what was remembered."""

    memory: ServiceMemory
    limits: Thresholds
    seen_until: float | None
    """Earlier polls had seen its samples up to this time. None when it is first seen."""
    tick_before: float | None
    as_of: float = 0
    present: bool = False
    tick: float | None = None
    out_of_sight: str = ""
    """Why Truant cannot see some or all of its hosts, such as a connection being down."""
    lists_tasks: bool = False

    @property
    def stopped(self) -> bool:
        """For reading the stores. The verdict, by the same limit, is `kinds.scheduler_stopped`."""
        allowed = self.limits.scheduler_stopped_after
        return self.tick is not None and self.as_of - self.tick > allowed

    def facts(self, now: float) -> ServiceFacts:
        # An old tick proves no stop while the scheduler may be on a host that cannot be seen.
        tick_known = self.tick is not None and not (self.out_of_sight and self.stopped)
        quiet_for = now - self.as_of if self.out_of_sight else self.memory.silent_for
        heard = self.present and quiet_for < self.limits.silent_after
        silent_for = UNSEEN if self.out_of_sight else self.memory.silent_for or UNSEEN
        return ServiceFacts(
            as_of=self.as_of,
            last_tick=self.tick if tick_known else UNSEEN,
            back_since=self.memory.back_since,
            back_after_gap=self.memory.back_after_gap,
            silent_for=None if heard else silent_for,
        )


def view_services(
    memories: dict[ServiceKey, ServiceMemory],
    snapshots: Mapping[S, Snapshot[Any]],
    down: DownConnections,
    listed_at: float,
    catalog: CatalogSnapshot,
) -> dict[ServiceKey, ServiceView]:
    """Brings `memories` up to date, and forgets retired services that are gone.

    Every other connection that is not down has listed its services at `listed_at` or later.
    """
    views = {}
    for key in {*memories, *(key for seen in snapshots.values() for key in seen.services)}:
        memory = memories.setdefault(key, ServiceMemory(unconfirmed_since=catalog.now))
        seen_until = min(memory.samples.values(), default=None)
        view = ServiceView(memory, catalog.policy.for_service(key), seen_until, memory.tick)
        own = (store.now for store in snapshots if store.connection.pk in memory.samples)
        _note_samples(key, view, snapshots, down, max([catalog.now, *own]))
        if min(memory.unconfirmed_since, catalog.now) > listed_at:
            view.out_of_sight = view.out_of_sight or reasons.LISTS_AWAITED
        else:
            memory.unconfirmed_since = 0
        known = catalog.services.get(key)
        if known and known.retired and not view.present:
            del memories[key]
        else:
            views[key] = view
    for store in snapshots:
        _confirm_silences(store, views, store.now)
    return views


def _note_samples(
    key: ServiceKey,
    view: ServiceView,
    snapshots: Mapping[S, Snapshot[Any]],
    down: DownConnections,
    now: float,
) -> None:
    memory = view.memory
    newest = max(memory.samples.values(), default=0)
    up = {store.connection.pk: store.connection for store in snapshots}
    shown = {
        store.connection.pk: seen.services[key]
        for store, seen in snapshots.items()
        if key in seen.services
    }
    missing = [one for one in down if one.pk in memory.samples or key in down[one]]
    if missing:
        view.out_of_sight = reasons.connection_down(missing[0].name)
    elif not shown and not up.keys() & memory.samples.keys():
        view.out_of_sight = reasons.CONNECTION_REMOVED
    view.as_of = max((one.sample for one in shown.values()), default=newest)
    if now < newest - STALENESS:
        view.as_of, view.out_of_sight = newest, "Truant's clock was set back"
        return
    if shown:
        view.present = True
        view.tick = max((p.tick for p in shown.values() if p.tick), default=None)
        memory.tick = view.tick or memory.tick
        # Forget a connection that has stopped showing the service while another does.
        recent = now - view.limits.window
        awaited = {connection.pk for connection in missing}
        kept = {pk: at for pk, at in memory.samples.items() if at > recent or pk in awaited}
        memory.samples = kept | {pk: one.sample for pk, one in shown.items()}
    _follow_silence(view, newest, [up[pk].answered for pk in memory.samples if pk in up], now)


def _follow_silence(
    view: ServiceView, newest: float, answered: list[float | None], now: float
) -> None:
    """Adds the time since the last poll to the service's silence, if its stores were up.

    `answered` holds, for each store, the time of the last poll, or None if that poll failed.
    """
    memory, allowed = view.memory, view.limits.silent_after
    if view.as_of > newest or (view.present and memory.absent):
        memory.silent_for = 0
    elif not view.out_of_sight and memory.silent_for < allowed and answered and all(answered):
        since = min(now, max(newest, *filter(None, answered)))
        memory.silent_for += time_watched([since, now], allowed)
        if view.present:
            # While its series are still shown, only the store's later samples can prove a silence.
            memory.silent_for = min(memory.silent_for, allowed - 0.001)
    memory.absent = not view.present and (memory.absent or not view.out_of_sight)


def _confirm_silences(
    store: StoreWithSampleTimes, views: Mapping[ServiceKey, ServiceView], now: float
) -> None:
    """Asks the store how long it was up during each silence, which rare polls cannot tell."""
    suspects = {
        key: view
        for key, view in views.items()
        if store.connection.pk in view.memory.samples
        and not view.out_of_sight
        and view.memory.silent_for < view.limits.silent_after <= now - view.as_of
    }
    if not suspects:
        return
    allowances = [view.limits.silent_after for view in suspects.values()]
    since = max(min(view.as_of for view in suspects.values()), now - 4 * max(allowances))
    step = max(min(allowances) / 10, (now - since) / 200)
    newest, moments = store.sample_times(suspects, since, step)
    for key, view in suspects.items():
        memory = view.memory
        if newest.get(key, 0) > view.as_of + 0.01:
            view.as_of = memory.samples[store.connection.pk] = newest[key]
            memory.silent_for = 0
        watched = [view.as_of, *(moment for moment in moments if moment > view.as_of)]
        memory.silent_for = max(memory.silent_for, time_watched(watched, view.limits.silent_after))


def time_watched(moments: Iterable[float], silent_after: float) -> float:
    """How long a store was up, given moments at which it was.

    It may have been down between two moments, so each gap counts for at most half of
    `silent_after`: one long gap is never enough to call a service silent.
    """
    return sum(min(after - before, silent_after / 2) for before, after in pairwise(sorted(moments)))
