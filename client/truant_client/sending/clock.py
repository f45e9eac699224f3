"""Tells how far the system's clock has been set since an event was made.

Truant corrects an event by the difference between `sent_at` and its own clock. That works only if
`sent_at` and `occurred_at` are read from the same clock. So we note beside each event the time
since the machine booted, which nobody can set, and take any step since then out of `sent_at`.
"""

from __future__ import annotations

import time

_BOOT_ID = "/proc/sys/kernel/random/boot_id"
# Smaller differences come from reading the two clocks one after the other.
_SMALLEST_STEP = 1.0


def boot_id() -> str:
    """Tells this boot of the machine from the others. Blank where the system does not say."""
    try:
        with open(_BOOT_ID, "rb") as file:
            return file.read(8).decode()
    except (OSError, ValueError):
        return ""


class BootClock:
    """Only Linux names its boots. Elsewhere, and after a reboot, no step can be seen."""

    def __init__(self) -> None:
        self._boot = boot_id()
        try:
            self._booted_at()
        except (OSError, AttributeError, ValueError):
            self._boot = ""

    def mark(self) -> str:
        """Text to keep with an event that is made now. It is safe in a file's name."""
        return f"{self._boot}_{max(0, int(self._booted_at() * 1000))}" if self._boot else ""

    def now_as_at(self, mark: str) -> float:
        """What the clock would read now, had nobody set it since the mark was made."""
        boot, _, then = mark.partition("_")
        if not (self._boot and boot == self._boot and then.isdecimal()):
            return time.time()
        step = self._booted_at() - int(then) / 1000
        return time.time() - (step if abs(step) > _SMALLEST_STEP else 0)

    def _booted_at(self) -> float:
        """By the system's clock, so it moves whenever that is set."""
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
