"""How a server records that it is up, and notices that its clock has stepped."""

import time
from dataclasses import dataclass

from django.db import connection

from truant.catalog.judgement_requests import request_sweep
from truant.runs.models import Uptime
from truant.runs.uptime import STALL

# On Linux the monotonic clock stands still while the machine is suspended, which is no step.
_STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady_time() -> float:
    """Seconds on a clock that nobody can set. The system's clock gains on it only by stepping."""
    return time.clock_gettime(_STEADY_CLOCK)


@dataclass(frozen=True, slots=True)
class ClockReading:
    """The system's clock beside one that nobody can set. Two readings show a step between them."""

    steady: float
    base: float
    """The system's time less the steady time. Only a step of the system's clock changes it."""

    @classmethod
    def take(cls, steady: float) -> "ClockReading":
        return cls(steady, time.time() - steady)

    def step_since(self, earlier: "ClockReading") -> float:
        """Seconds. Negative if the clock was set back."""
        return self.base - earlier.base

    def has_jumped_since(self, earlier: "ClockReading") -> bool:
        """Whether it stepped so far, either way, that a server's next beat begins a new stretch."""
        return abs(self.step_since(earlier)) > STALL


class Recorder:
    """Keeps one server's current stretch up to date."""

    def __init__(self) -> None:
        self._id = 0
        self._until = self._steady_until = 0.0

    def beat(self, now: float) -> None:
        steady = steady_time()
        passed = steady - self._steady_until
        unbroken = self._id and 0 <= now - self._until <= STALL
        if not (unbroken and self._extend(now)):
            step = now - self._until - passed if self._until else 0.0
            # If only the clock has stepped, the server has been up ever since its last beat.
            began = now - passed if self._id and passed <= STALL and not unbroken else now
            # A setback is recorded by whoever mends it.
            stretch = Uptime(began=began, until=now, clock_step=step if step > STALL else 0)
            stretch.save()
            self._id = stretch.pk
            # A gap has ended, or the clock has stepped.
            request_sweep()
        self._until, self._steady_until = now, steady

    def _extend(self, now: float) -> bool:
        # Plain SQL, because the ORM would double the work of an idle server.
        with connection.cursor() as cursor:
            cursor.execute("UPDATE runs_uptime SET until = %s WHERE id = %s", (now, self._id))
            return bool(cursor.rowcount)

    def interrupt(self) -> None:
        """A report was turned away, so the next beat begins a new stretch."""
        self._id = 0
