"""The name of the host's time zone."""

from __future__ import annotations

import os
import time

LOCALTIME = "/etc/localtime"
ZONE_NAME_FILE = "/etc/timezone"


def zone_name(given: object) -> str:
    """The zone given, else TZ, else the system's. "system" skips TZ."""
    name = str(given or os.environ.get("TZ", "")).lstrip(":")
    if name in ("", "system", LOCALTIME):
        return _system_zone()
    return "UTC" if name == "UTC0" else _zone_at(name)


def _system_zone() -> str:
    if os.path.islink(LOCALTIME) and "zoneinfo/" in (target := os.readlink(LOCALTIME)):
        return _zone_at(target)
    try:
        with open(ZONE_NAME_FILE) as file:
            return file.read().strip()
    except OSError:
        if time.tzname == ("UTC", "UTC"):
            return "UTC"
    raise ValueError("this host does not name its time zone; give one, such as Europe/Berlin")


def _zone_at(path: str) -> str:
    return path.rpartition("zoneinfo/")[2].removeprefix("posix/")
