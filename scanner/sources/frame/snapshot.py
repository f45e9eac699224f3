"""What one connection shows of its services and tasks at one moment."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from scanner.sources.catalog import CatalogSnapshot
from scanner.sources.reading import can_be_stored
from truant.judge.facts import ServiceKey, TaskKey

# Prometheus shows a sample for this many seconds, so it is the longest usable scrape interval.
STALENESS = 300.0
# A published time may be this many seconds ahead, from a fast clock. A later one is nonsense.
MOST_AHEAD = 3600
T = TypeVar("T")


@dataclass
class ServiceSample:
    """A service as one store shows it."""

    sample: float
    """The time of its newest sample."""
    tick: float | None = None
    """When its scheduler last woke to look for due tasks."""
    rate: float = 1 / 15
    """Samples a second of any one series, summed over its hosts."""


@dataclass
class Snapshot(Generic[T]):
    """`T` is the form in which a source holds the series of one task."""

    services: dict[ServiceKey, ServiceSample] = field(default_factory=dict)
    tasks: dict[TaskKey, T] = field(default_factory=dict)
    unstorable: str = ""
    """One of the names that were removed because the catalog cannot hold them, if any were."""
    tasks_left_out: int = 0
    """How many more tasks the connection shows, in services that other polls cover."""

    def drop_unstorable(self, catalog: CatalogSnapshot) -> None:
        groups: Any = (self.tasks, catalog.tasks), (self.services, catalog.services)
        for group, known in groups:
            for key in [key for key in group if key not in known and not can_be_stored(*key[:3])]:
                self.unstorable = self.unstorable or "/".join(key[:3])[:60]
                del group[key]

    def keep_only(self, services: Collection[ServiceKey]) -> None:
        self.services = {key: seen for key, seen in self.services.items() if key in services}
        for key in [key for key in self.tasks if key[:2] not in services]:
            del self.tasks[key]
            self.tasks_left_out += 1
