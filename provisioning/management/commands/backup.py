from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.core.management import CommandError

from truant import console
from truant.accounts.models import Submission
from truant.db.backup import BackupError, back_up

# A session's id signs in by itself, and a failed sign-in may have a password as its user name.
# The answer to a form may hold a secret, although encrypted.
_LEFT_OUT = [Session, AccessAttempt, Submission]


class Command(console.Command):
    help = "Writes a consistent copy of a live SQLite ledger."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            back_up(file, without=[model._meta.db_table for model in _LEFT_OUT])
        except BackupError as error:
            raise CommandError(error) from error
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from error
        self.stdout.write(f"Wrote {file} ({file.stat().st_size:,} bytes).")
