"""`truant import`: brings jobs over from where they are defined today."""

import shutil
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from console import command
from provisioning.crontab import CrontabError, wrap_crontab

MAX_CRONTAB_BYTES = 4 * 1024 * 1024


class Command(command.Command):
    help = "Bring jobs over from a crontab."

    def add_arguments(self, parser: ArgumentParser) -> None:
        sources = parser.add_subparsers(dest="source", required=True)
        about = "Print a crontab with each job wrapped in truant-run. Changes nothing."
        crontab = sources.add_parser("crontab", help=about, description=about)
        crontab.add_argument("file", metavar="FILE", help="the crontab, or - for standard input")
        kind = crontab.add_mutually_exclusive_group()
        kind.add_argument("--system", action="store_true", help="each line names a user")
        kind.add_argument("--user", action="store_true", help="no line names a user")
        crontab.add_argument(
            "--runner", metavar="PATH", help="where truant-run is on the crontab's host"
        )
        crontab.add_argument(
            "--ignore-cron-tz", action="store_true", help="as Debian's and Ubuntu's cron does"
        )

    def execute(self, *args: Any, **options: Any) -> Any:
        self.uses_database = options["source"] != "crontab"
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        getattr(self, f"import_{options['source']}")(**options)

    def import_crontab(self, file: str, runner: str | None, **options: Any) -> None:
        runner = runner or _installed_runner()
        try:
            wrapped = wrap_crontab(
                _read(file),
                now=time.time(),
                system=_is_system(file, options["system"], options["user"]),
                runner=runner,
                use_cron_tz=not options["ignore_cron_tz"],
            )
        except CrontabError as error:
            raise CommandError(f"{file}: {error}") from error
        if hasattr(sys.stdout, "reconfigure"):
            # Cron runs bytes, so a Latin-1 file name has to come out as it went in.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        self.stdout.write(wrapped.text, ending="")
        summary = (
            f"Wrapped {wrapped.jobs} job{'s' * (wrapped.jobs != 1)}. The crontab's host needs "
            f"{runner} (see --runner), and TRUANT_URL and TRUANT_KEY in its client.conf."
        )
        for note in (*wrapped.notes, summary):
            self.stderr.write(command.printable(note), style_func=str)


def _read(file: str) -> str:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            data = source.read(MAX_CRONTAB_BYTES + 1)
    except OSError as error:
        raise CrontabError(f"It cannot be read: {error.strerror}.") from error
    if len(data) > MAX_CRONTAB_BYTES:
        raise CrontabError("It is larger than 4 MiB, which no crontab is.")
    return data.decode(errors="surrogateescape")


def _is_system(file: str, system: bool, user: bool) -> bool | None:
    if system or user:
        return system
    path = Path(file).absolute()
    return True if path.parent.name == "cron.d" or path.parts[-2:] == ("etc", "crontab") else None


def _installed_runner() -> str:
    """A full path, because cron's PATH is little more than /usr/bin and /bin."""
    found = shutil.which("truant-run") or shutil.which(
        "truant-run", path=Path(sys.executable).parent
    )
    return str(Path(found).absolute()) if found else "/usr/local/bin/truant-run"
