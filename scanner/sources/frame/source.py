"""The base class of metric sources. `scanner.sources.metrics` drives them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from issues.spots import Spot
from scanner.models import Connection
from scanner.sources.catalog import CatalogSnapshot, KnownTask
from scanner.sources.frame.services import DownConnections, ServiceView, view_services
from scanner.sources.frame.snapshot import Snapshot
from scanner.sources.frame.state import M, SourceStateTable
from scanner.sources.reading import Reading
from truant.db.leases import HeldLease
from truant.judge.facts import ServiceKey, TaskKey
from truant.judge.needs import Fact


class Store(Protocol):
    """One connection, as one source asks it. Any question may raise `ConnectionFailure`."""

    connection: Connection
    queries: int

    def snapshot(self, window: float) -> Snapshot[Any]:
        """Runs in a thread, so it must not use the database. It may look `window` seconds back."""

    def list_services(self) -> Collection[ServiceKey]:
        """The services that a snapshot would show, found cheaply. It too runs in a thread."""


S = TypeVar("S", bound=Store)


class MetricSource(ABC, Generic[S, M]):
    """Turns snapshots into facts. An instance serves one poll."""

    name: str
    task_memory: type[M]
    """A `msgspec.Struct` of what the source remembers about a task between polls."""
    supplies: Collection[Fact]
    """What its series can tell. A threshold that needs anything else makes a task unknown."""
    times_runs_exactly = False
    """Whether its durations are exact enough to learn a usual range from."""

    def __init__(self, catalog: CatalogSnapshot, connections: Sequence[Connection]) -> None:
        self.catalog = catalog
        self.stores = self.open_stores(connections)

    @abstractmethod
    def open_stores(self, connections: Sequence[Connection]) -> list[S]:
        """A store for each of these connections that this source reads."""

    @abstractmethod
    def add_facts(self) -> None:
        """Fills `reading` from `snapshots`, and updates the memories. It may query the stores."""

    def read(
        self,
        snapshots: dict[S, Any],
        down: DownConnections,
        covered: Collection[ServiceKey] | None,
        listed_at: float,
    ) -> Reading:
        """Starts from the stored memories each time, so an attempt that fails leaves no trace.

        Snapshots and memories hold only the `covered` services. None stands for all. `listed_at`
        is the oldest of the other connections' lists of services.
        """
        self.snapshots, self.down, self.covered = snapshots, down, covered
        self._listed_at = listed_at
        self._state = SourceStateTable(self.name, self.task_memory, self.catalog, covered)
        self.service_memories, self.task_memories = self._state.load()
        self.blind_spots: list[tuple[ServiceKey, Spot]] = []
        self.reading = Reading(self.name)
        self.add_facts()
        return self.reading

    def view_services(self) -> dict[ServiceKey, ServiceView]:
        """For sources whose stores can tell the times of samples."""
        snapshots: Any = self.snapshots
        memories = self.service_memories
        return view_services(memories, snapshots, self.down, self._listed_at, self.catalog)

    def absent_tasks(
        self, services: Mapping[ServiceKey, ServiceView]
    ) -> Iterator[tuple[TaskKey, KnownTask, ServiceView]]:
        """The remembered tasks that have no facts yet. It forgets those that nobody awaits."""
        for key in self.task_memories.keys() - self.reading.tasks.keys():
            service, known = services.get(key.service_key), self.catalog.tasks[key]
            if service is None or known.retired:
                del self.task_memories[key]
            else:
                yield key, known, service

    def remember(self, handed_over: Collection[ServiceKey], lease: HeldLease) -> None:
        """Saves facts and memories, but not for services that have passed to another poll."""
        memories = self.service_memories, self.task_memories
        self._state.save(self.reading, *memories, handed_over, lease)
