"""How fast the cleanup deletes: a few rows at a time, so that reports never wait long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from truant.db.leases import HeldLease

BATCH = 200
# After each batch, sleep this many times as long as it took, so that reports can be written.
REST = 3.0


@contextmanager
def transaction_then_rest(lease: HeldLease) -> Iterator[None]:
    began = time.monotonic()
    with lease.transaction():
        yield
    time.sleep(REST * (time.monotonic() - began))
