"""Tells the job's owner about a reporting problem, without disturbing the job."""

from __future__ import annotations

import os

_said: set[str] = set()


def warn(message: str) -> None:
    """Write one line to standard error, once per process."""
    if message in _said or len(_said) > 1000:
        return
    _said.add(message)
    try:
        os.write(2, f"truant: {message}\n".encode(errors="replace"))
    except OSError:
        pass
