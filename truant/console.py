"""The base of every command: a message instead of a traceback, JSON output and tables."""

import getpass
import json
import os
import re
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import Error, connection

from truant.actors import Actor, Via
from truant.db.creation import require_ledger
from truant.db.leases import LeaseLost

_MAX_NAME = 150
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Escape control characters, so that users' text cannot send commands to a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def add_by_option(parser: ArgumentParser) -> None:
    parser.add_argument("--by", metavar="NAME", help="who did it (default: your login name)")


def actor(given: str | None = None, via: Via = Via.COMMAND, detail: str = "") -> Actor:
    """Who ran the command. `given` is the value of `--by`."""
    name = printable(given or _login_name()).strip()
    if not 0 < len(name) <= _MAX_NAME:
        raise CommandError(f"--by takes a name of 1 to {_MAX_NAME} characters.")
    return Actor(name, via, printable(detail))


def require_range(option: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise CommandError(f"{option} must be from {least} to {most}.")


def _login_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "command line"


def _awaits_migration() -> bool:
    """Asked only after a failure, because loading the migrations would slow every command."""
    from truant.db.migrating import has_pending_migrations

    try:
        # With no connection, asking would only wait for the database a second time.
        return connection.connection is not None and has_pending_migrations()
    except Error:
        return False


class Command(BaseCommand):
    # System checks import every view and admin page, which doubles the start-up time.
    requires_system_checks: list[str] = []
    uses_database = True
    """Whether the command fails, before it does anything, if there is no ledger."""

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.uses_database:
                require_ledger()
            return super().execute(*args, **options)
        except LeaseLost as error:
            raise CommandError(f"Stopped, because {error}.") from error
        except Error as error:
            if self.uses_database and _awaits_migration():
                raise CommandError(
                    "The ledger is from an earlier version of Truant. Back it up, then run "
                    f"`truant migrate`. The database said: {error}"
                ) from error
            raise CommandError(f"The database failed: {error}") from error

    def print_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value))

    def print_table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [list(headings), *([printable(cell) for cell in row] for row in rows)]
        widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
        self.stdout.write(
            "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        )


class CommandWithVerbs(Command):
    """Runs `truant NOUN VERB` by calling the method named VERB, with the options as keywords."""

    def handle(self, *args: Any, verb: str, **options: Any) -> None:
        getattr(self, verb.replace("-", "_"))(**options)
