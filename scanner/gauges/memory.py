"""What the gauge source remembers between passes, stored as JSON. Times are Unix seconds."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import msgspec

from scanner import models
from store.bulk import chunks, upsert_rows
from store.leases import Holder


class Tally(msgspec.Struct, array_like=True):
    """One host's share of a streak."""

    count: int
    first: float
    latest: float
    run: float
    """The start of the run behind the latest, which tells two hosts' views of it from two runs."""


class Count(msgspec.Struct, omit_defaults=True):
    """A streak of failures or of skips."""

    total: float = 0
    """The counters as last seen. Only a change in them costs a read of their history."""
    after: float = 0
    """When the streak before this one ended."""
    hosts: dict[str, Tally] = {}
    unread_since: float | None = None
    """Set while history from this moment on has yet to be read."""
    waiting_since: float | None = None


class TaskMemory(msgspec.Struct, omit_defaults=True):
    last_start: float = 0
    last_success: float = 0
    running_since: float = 0
    due: float | None = None
    """The earliest unfilled due time, once history has confirmed it."""
    unfilled_since: float | None = None
    """No unfilled due time is earlier than this. Set until history has been read."""
    void_due: float = 0
    """Due times up to this one came from a change of schedule."""
    absent_since: float | None = None
    unlisted_since: float | None = None
    failures: Count = msgspec.field(default_factory=Count)
    skip_total: float = 0
    skips: Count | None = None


class ServiceMemory(msgspec.Struct, omit_defaults=True):
    samples: dict[int, float] = {}
    """Its newest sample, by connection."""
    tick: float | None = None
    back_since: float | None = None
    silent_for: float = 0


K = TypeVar("K")
M = TypeVar("M", TaskMemory, ServiceMemory)


class Shelf(Generic[K, M]):
    """One table of memories, of which only the rows that changed are written back."""

    def __init__(
        self,
        model: type[models.TaskMemory] | type[models.ServiceMemory],
        shape: type[M],
        keys: Mapping[int, K],
    ) -> None:
        self._model = model
        self._decoder: msgspec.json.Decoder[M] = msgspec.json.Decoder(shape)
        self._keys = keys
        self._stored: dict[int, str] = dict(model.objects.values_list("pk", "memory"))

    def load(self) -> dict[K, M]:
        decode = self._decoder.decode
        return {self._keys[pk]: decode(text) for pk, text in self._stored.items()}

    def save(self, memories: Mapping[K, M], holder: Holder) -> None:
        """Forgets what is not among `memories`."""
        rows, forgotten = [], []
        for pk, key in self._keys.items():
            if (memory := memories.get(key)) is not None:
                if (text := msgspec.json.encode(memory).decode()) != self._stored.get(pk):
                    rows.append((pk, text))
            elif pk in self._stored:
                forgotten.append(pk)
        for part in chunks(rows, 2000):
            with holder.transaction():
                upsert_rows(self._model, [self._model._meta.pk.attname, "memory"], part)
        for ids in chunks(forgotten, 500):
            with holder.transaction():
                self._model.objects.filter(pk__in=ids).delete()
