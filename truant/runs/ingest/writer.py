"""The one thread of a server that writes reports.

A commit costs about the same for one report as for a thousand. So the writer takes every waiting
request, stores them in one transaction, and only then answers them.
"""

import asyncio
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from django.db import InterfaceError, OperationalError, connection

from truant.runs import uptime
from truant.runs.events import Refusal
from truant.runs.ingest import beats
from truant.runs.ingest.refusals import RefusalLog
from truant.runs.ingest.storing import Submission, store
from truant.runs.tuning import discard_plans, tune_for_small_batches

T = TypeVar("T")
MendSetback = Callable[[float, float], None]
"""Given the time and a tolerance, it moves back whatever is stored as later than that."""

MAX_WAITING = 20_000
MAX_WAITING_BYTES = 64 * 2**20
STUCK_AFTER = 10.0
"""Seconds of one call to the database, after which new requests are refused."""
GIVE_UP_AFTER = 30.0
"""The same, after which the requests that are already waiting are refused too."""
_PER_TRANSACTION = 2000
_LONGEST_GATHERING = 0.005
_SMALLEST_SETBACK = 1.0
_CONNECTION_ERRORS = (OperationalError, InterfaceError)
logger = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    work: Submission | Callable[[], Any]
    answer: asyncio.Future[Any]
    reports: int
    size: int


def _unavailable(cause: str) -> Refusal:
    return Refusal(f"{cause} Nothing was stored; send it again shortly.", status=503)


def _connect() -> None:
    if connection.connection is None:
        tune_for_small_batches()


def _database_answers() -> bool:
    try:
        _connect()
    except _CONNECTION_ERRORS:
        return False
    return True


class Writer(threading.Thread):
    """Its public methods are called from the server's one event loop."""

    def __init__(self, mend_setback: MendSetback = lambda now, tolerance: None) -> None:
        super().__init__(daemon=True, name="writer")
        self._mend_setback = mend_setback
        # The first reading will look like a setback, since one may have come while no server ran.
        self._clock = beats.ClockReading(time.monotonic(), base=math.inf)
        self.refusals = RefusalLog()
        self._queue: deque[_Waiting] = deque()
        self._batch: list[_Waiting] = []
        self._wake = threading.Event()
        self._wake_at_length = 1
        self._reports = self._bytes = 0
        self._uptime = beats.Recorder()
        self._beat_is_due = self._worked_since_beat = self._database_down = False
        self._busy_since: float | None = None

    def submit(self, submission: Submission, size: int = 0) -> asyncio.Future[None]:
        """The future ends with the commit, or raises a Refusal. `size` is the body's, in bytes."""
        return self._enqueue(submission, len(submission.reports) or 1, size)

    def ask(self, query: Callable[[], T]) -> asyncio.Future[T]:
        """Run a quick look-up on the writer's connection, since the loop must not block."""
        return self._enqueue(query, 1, 0)

    def beat(self) -> None:
        """Record that reports can be taken. Call it every `uptime.BEAT` seconds.

        The record is how Truant tells a silent job from a report that could not get through. A
        beat takes a report's way from the loop to a commit, so it stops if any part of that does.
        """
        self._beat_is_due = True
        self._wake.set()
        if self._has_been_busy_for(GIVE_UP_AFTER):
            self._give_up()

    def note_lost_report(self) -> None:
        """A report may have been turned away, which makes this moment a gap in the record."""
        self._uptime.interrupt()

    def _has_been_busy_for(self, seconds: float) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > seconds

    def _give_up(self) -> None:
        while batch := self._take():
            self._answer([(w, _unavailable("The database does not answer.")) for w in batch])
        unknown = "The database does not answer. This may yet be stored; send it again shortly."
        for waiting in self._batch:
            if not waiting.answer.done():
                waiting.answer.set_exception(Refusal(unknown, status=503))

    def _enqueue(
        self, work: Submission | Callable[[], Any], reports: int, size: int
    ) -> asyncio.Future[Any]:
        # A database that hangs raises no error. Refuse at once, so that clients keep their
        # reports on disk and retry, instead of waiting.
        if self._has_been_busy_for(STUCK_AFTER):
            raise _unavailable("The database does not answer.")
        if self._reports + reports > MAX_WAITING or self._bytes + size > MAX_WAITING_BYTES:
            self.note_lost_report()
            raise _unavailable("Too many reports are waiting.")
        self._reports += reports
        self._bytes += size
        answer = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(work, answer, reports, size))
        if len(self._queue) >= self._wake_at_length and not self._wake.is_set():
            self._wake.set()
        return answer

    def run(self) -> None:
        while True:
            self._wake.clear()
            if not (self._queue or self._beat_is_due):
                self._busy_since = None
                self._wake.wait()
            self._busy_since = began = time.monotonic()
            self._watch_clock()
            if self._beat_is_due:
                self._beat_is_due = False
                self._guarded(self._record_beat)
            self._batch = batch = self._take()
            if batch:
                outcomes, self._worked_since_beat = self._work(batch), True
                senders = len(batch) + len(self._queue)
                with suppress(RuntimeError):  # The loop is closed, as the server is stopping.
                    batch[0].answer.get_loop().call_soon_threadsafe(self._answer, outcomes)
                self._batch = []
                self._gather(senders, min(time.monotonic() - began, _LONGEST_GATHERING))

    def _watch_clock(self) -> None:
        """Have a setback mended before a report from after it is stored, and so outranked."""
        before, clock = self._clock, beats.ClockReading.take(time.monotonic())
        if clock.step_since(before) < -_SMALLEST_SETBACK:
            # The step came after the last check, so no waiting report is older than this.
            stepped_at = clock.base + before.steady
            tolerance = _SMALLEST_SETBACK + clock.steady - before.steady
            if self._guarded(lambda: self._mend_setback(stepped_at, tolerance)):
                return  # It failed, and is tried again at the next turn.
        elif clock.has_jumped_since(before):
            self._beat_is_due = True  # The beat records a step forward.
        self._clock = clock

    def _record_beat(self) -> None:
        self._uptime.beat(time.time())
        self.refusals.save()
        if self._worked_since_beat:
            self._worked_since_beat = False
            discard_plans()

    def _gather(self, expected: int, seconds: float) -> None:
        """Wait a moment for the queue to hold `expected` requests.

        Busy senders come back as soon as they have their answer. Starting on the next batch at
        once would split them into small batches, and contend for the interpreter's lock with
        the loop, which is answering them. A lone sender's next request ends the wait at once.
        """
        if self._reports < _PER_TRANSACTION:
            self._wake.clear()
            self._wake_at_length = expected
            if len(self._queue) < self._wake_at_length:
                self._wake.wait(seconds)
            self._wake_at_length = 1

    def _take(self) -> list[_Waiting]:
        batch, reports = [], 0
        with suppress(IndexError):
            while reports < _PER_TRANSACTION:
                batch.append(self._queue.popleft())
                reports += batch[-1].reports
        return batch

    def _work(self, batch: list[_Waiting]) -> list[tuple[_Waiting, Any]]:
        outcomes: list[tuple[_Waiting, Any]] = []
        writes, submissions = [], []
        for waiting in batch:
            if isinstance(waiting.work, Submission):
                writes.append(waiting)
                submissions.append(waiting.work)
            elif self._database_down and outcomes:
                outcomes.append((waiting, _unavailable("The database is away.")))
            else:
                outcomes.append((waiting, self._guarded(waiting.work)))
        return outcomes + list(zip(writes, self._store(submissions), strict=True))

    def _store(self, submissions: Sequence[Submission]) -> list[Any]:
        began = time.monotonic()
        outcome = self._guarded(lambda: store(submissions)) if submissions else []
        if isinstance(outcome, list):
            return outcome
        slow = time.monotonic() - began > uptime.STALL
        if len(submissions) == 1 or (self._database_down and (slow or not _database_answers())):
            return [outcome] * len(submissions)
        # One bad submission must not fail the others, so halve the batch until it is alone.
        middle = len(submissions) // 2
        return self._store(submissions[:middle]) + self._store(submissions[middle:])

    def _guarded(self, work: Callable[[], T], again: bool = True) -> T | Refusal:
        """The result of `work`, or the refusal to answer with if it raises."""
        began = time.monotonic()
        try:
            _connect()
            result = work()
        except _CONNECTION_ERRORS as error:
            connection.close()
            # Retry once: a connection that was dropped while idle, or a deadlock, is no outage.
            if again and not self._database_down and time.monotonic() - began < uptime.STALL:
                return self._guarded(work, again=False)
            if not self._database_down:
                logger.error("Reports cannot be stored: %s", error)
            self._database_down = True
            self._uptime.interrupt()
            return _unavailable("The database is away.")
        except Exception:
            logger.exception("Storing reports failed")
            self._database_down = False
            return Refusal("Truant could not store this; its log has the details.", status=500)
        self._database_down = False
        return result

    def _answer(self, outcomes: list[tuple[_Waiting, Any]]) -> None:
        for waiting, outcome in outcomes:
            self._reports -= waiting.reports
            self._bytes -= waiting.size
            if waiting.answer.done():
                continue
            if isinstance(outcome, Refusal):
                waiting.answer.set_exception(outcome)
            else:
                waiting.answer.set_result(outcome)
