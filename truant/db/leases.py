"""Leases: one holder at a time for a named job, across processes and machines.

A lease is short and renewed in the background, so a holder that is killed frees it within
seconds. Renewal stops at the job's time limit, so one that hangs frees it too.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import Error, connection, transaction
from django.db.models import Q, QuerySet

from truant.db.models import Lease

TERM = 15.0
# An expiry further ahead than this was written before the clock stepped back.
_FURTHEST_EXPIRY = 4 * TERM
logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Someone else took over while this holder was stalled."""


@dataclass(frozen=True, slots=True)
class HeldLease:
    name: str
    token: str

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A transaction that cannot commit once the lease has passed to someone else."""
        with transaction.atomic():
            # An update locks the row; a plain check would let a stale write win on PostgreSQL.
            if not self.renew():
                raise LeaseLost(f"another process took over the {self.name} job")
            yield

    def renew(self) -> bool:
        return bool(self._row().update(expires=time.time() + TERM))

    def release(self, **outcome: object) -> None:
        self._row().update(token="", expires=0, **outcome)

    def _row(self) -> QuerySet[Lease]:
        return Lease.objects.filter(name=self.name, token=self.token)


def _held(now: float) -> Q:
    """`is_held` asks the same of a row that has been read."""
    return Q(expires__gt=now, expires__lte=now + _FURTHEST_EXPIRY)


def held_leases() -> QuerySet[Lease]:
    return Lease.objects.filter(_held(time.time()))


def is_held(lease: Lease, now: float) -> bool:
    """What `_held` asks of the database, for a row that has been read."""
    return now < lease.expires <= now + _FURTHEST_EXPIRY


def is_due(lease: Lease | None, every: float, now: float) -> bool:
    return lease is None or lease.started is None or not 0 <= now - lease.started < every


def take(name: str, every: float = 0, force: bool = False) -> HeldLease | None:
    """Take the lease, as `hold` does, for a caller that renews and releases it itself.

    With `force` it is taken from any holder, whose next transaction then fails.
    Inside a transaction this costs no commit of its own.
    """
    holder = HeldLease(name, secrets.token_hex(16))
    started = time.time()
    free = Lease.objects.filter(name=name)
    if not force:
        free = free.exclude(_held(started))
    if every:
        free = free.exclude(started__gt=started - every, started__lte=started)
    with transaction.atomic(savepoint=False):
        Lease.objects.bulk_create([Lease(name=name)], ignore_conflicts=True)
        taken = free.update(token=holder.token, expires=started + TERM, started=started)
    return holder if taken else None


def keep_renewing(holder: HeldLease, limit: float) -> threading.Event:
    """Renew the lease in the background for `limit` seconds, or until the returned event is set."""
    done = threading.Event()
    threading.Thread(target=_keep, args=(holder, limit, done), daemon=True).start()
    return done


@contextmanager
def hold(name: str, limit: float, every: float = 0) -> Iterator[HeldLease | None]:
    """Hold the lease for at most `limit` seconds.

    Yields None if someone else has it, or if its last turn began less than `every` seconds ago.
    """
    started = time.time()
    if not (holder := take(name, every)):
        yield None
        return
    done = keep_renewing(holder, limit)
    outcome: dict[str, object] = {}
    try:
        yield holder
        outcome = {"succeeded": time.time(), "took": time.time() - started, "error": ""}
    except Exception as error:
        outcome = {"error": str(error) or type(error).__name__}
        raise
    finally:
        done.set()
        holder.release(**outcome)


@contextmanager
def wait_for(name: str, limit: float) -> Iterator[HeldLease]:
    """Hold the lease, once any other holder has finished."""
    while True:
        with hold(name, limit) as holder:
            if holder:
                yield holder
                return
        time.sleep(0.1)


def _keep(holder: HeldLease, limit: float, done: threading.Event) -> None:
    end = time.monotonic() + limit
    while not done.wait(TERM / 3) and time.monotonic() < end:
        try:
            holder.renew()
        except Error as error:
            logger.warning("Could not renew the %s lease: %s", holder.name, error)
        finally:
            connection.close()


@contextmanager
def surviving_the_database() -> Iterator[None]:
    """For a process that carries on: a lost lease or a failed database is logged, not raised."""
    try:
        yield
    except LeaseLost as error:
        logger.warning("Stopped, because %s", error)
    except Error as error:
        logger.error("The database failed: %s", error)
        connection.close()
