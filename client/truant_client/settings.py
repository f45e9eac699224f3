"""Where to report and with which key: the environment, then a config file."""

from __future__ import annotations

import os

from truant_client.warning import warn

SYSTEM_FILE = "/etc/truant/client.conf"
USER_FILE = "~/.config/truant/client.conf"
NOT_SET = f"set TRUANT_URL and TRUANT_KEY in the environment, {USER_FILE} or {SYSTEM_FILE}"


class Settings:
    def __init__(self) -> None:
        named = os.environ.get("TRUANT_CONFIG")
        if named and not os.path.exists(named):
            warn(f"TRUANT_CONFIG names {named}, which does not exist")
        values: dict[str, str] = {}
        for path in [named] if named else [SYSTEM_FILE, os.path.expanduser(USER_FILE)]:
            values.update(_read(path))

        def setting(name: str) -> str:
            return os.environ.get(name, "").strip() or values.get(name, "")

        self.url = setting("TRUANT_URL").rstrip("/")
        self.key = setting("TRUANT_KEY")
        self.environment = setting("TRUANT_ENVIRONMENT") or None
        self.state_dir = os.path.expanduser(setting("TRUANT_STATE_DIR"))

    @property
    def complete(self) -> bool:
        return bool(self.url and self.key)


def _read(path: str) -> dict[str, str]:
    """Read NAME=value lines, as a shell or a systemd EnvironmentFile would hold them."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = file.read().splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        warn(f"cannot read {path}: {error.strerror}")
        return {}
    values = {}
    for line in lines:
        name, _, value = line.strip().removeprefix("export ").partition("=")
        values[name.strip()] = value.partition(" #")[0].strip().strip("\"'")
    return values
